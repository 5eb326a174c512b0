"""The chance that past practice ran the tests that a case would need.

Blanks that depend on the label and on results already seen are missing at random. A case whose
tests are all in the table can then stand for similar cases that lack them, in inverse proportion to
this chance. See H. von Kleist, A. Zamanian, I. Shpitser and N. Ahmidi, "Evaluation of Active
Feature Acquisition Methods for Static Feature Settings".

The chance is a product over a case's needs, in turn. For each, a small tree finds the groups of
cases that were more or less likely to have it, from the label and from what was known by then.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from probewise.deciding.arrays import Flags, Floats, Indices

_NESTED = 0.1  # one test follows another if that one is this much less often blank beside it
_MOST_ROWS = 20_000  # for one tree
_MOST_GROUPS = 32
_EVIDENCE = 3.0  # nats that a split must explain, beyond the best that chance would find
_LEAST_FOR_A_PATTERN = 2
_SELDOM = 0.02  # a lower chance may be no chance at all, but the tree's error at a boundary,
_ENOUGH_CASES = 10  # unless this many cases bear it out
_NEARLY_ALL = 0.05  # the share of blanks up to which nearly all cases have an attribute
_MOST_DRIVERS = 4
_STRATA = (0.2, 0.6)  # chances of being tested that part the strata
_LEAST_TESTED = 40  # in the stratum of a label that is seldom tested


@dataclass(frozen=True)
class Chances:
    """For n cases. A case's needs count up to the first that the table does not meet."""

    of_all: Floats  # (n,) that routine practice met all of them; for a blocked case, those before
    least: Floats  # (n,) the lowest chance of any one need
    are_met: Flags  # (n,) the table meets all of them
    is_unheard_of: Flags  # (n,) blocked by a test that no similar case had


@dataclass(frozen=True)
class Testing:
    """How the n cases of a training table came by their A attributes."""

    __test__ = False  # not a pytest class

    weights: Floats  # (n, A) how many cases of its label a cell speaks for; 0 if not ordered
    strata: Indices  # (n,) the same for cases that were about as likely to be tested
    drivers: Flags  # (A,) the attributes by which tests were mainly chosen

    @classmethod
    def complete(cls, size: int, attributes: int) -> Self:
        weights = np.broadcast_to(1.0, (size, attributes))
        return cls(weights, np.zeros(size, np.intp), np.zeros(attributes, bool))


class Selection:
    """Models how past practice chose the tests that a table of n cases and A attributes shows.

    Attributes that are blank in the very same rows were ordered together, so they count as one
    block. There are B blocks, and the more often a block was measured, the lower is its number.
    """

    def __init__(
        self, values: Floats, not_ordered: Flags, labels: Indices, sampled: Flags | None = None
    ) -> None:
        self._labels = labels
        self._sampled = np.zeros(len(labels), bool) if sampled is None else sampled
        self._values = values.clip(-1e30, 1e30)  # trees take single precision
        patterns: dict[bytes, list[int]] = {}
        for attribute in np.argsort(not_ordered.sum(axis=0), kind="stable").tolist():
            patterns.setdefault(np.packbits(not_ordered[:, attribute]).tobytes(), []).append(
                attribute
            )
        self._blocks = list(patterns.values())
        self._block_of = np.empty(values.shape[1], np.intp)
        for block, attributes in enumerate(self._blocks):
            self._block_of[attributes] = block
        self._blank: Flags = not_ordered[:, [attributes[0] for attributes in self._blocks]]

    @cached_property
    def _follows(self) -> Flags:
        """(B, B) whether the row's block is hardly ever measured without the column's commoner one.

        That is how a reflex test looks: free T4 is measured only where TSH was.
        """
        blank, measured = self._blank.astype(float), (~self._blank).astype(float)
        blank_beside = measured.T @ blank / np.maximum(measured.sum(axis=0), 1)[:, None]
        follows: Flags = np.tril(blank_beside <= _NESTED * blank.mean(axis=0), -1)
        follows[~measured.any(axis=0)] = False
        return follows

    def chances(self, needed_in: Floats) -> Chances:
        """Find each case's chance that past practice would have run the tests that it needs.

        `needed_in` (n, A) is the round in which a model orders each attribute, or infinity.

        Take a case that needs TSH and then T4. If 90% of the cases with its label had TSH, and 40%
        of those with its label and a TSH like its own had T4, its chance is 0.36. If it has both,
        it speaks for 1 / 0.36 cases. If it lacks T4, that block is its blocker.
        """
        turn = self._turns(needed_in)
        # A case is followed up to the first block that it needs and that the table lacks.
        unmet = np.where(self._blank, turn, np.inf)
        last_turn, blocker = unmet.min(axis=1), unmet.argmin(axis=1)

        size = len(turn)
        of_all, least, unheard_of = np.ones(size), np.ones(size), np.zeros(size, bool)
        # A block that stops no case is there whenever it is needed, so its factor is 1.
        for block in np.unique(blocker[last_turn < np.inf]).tolist():
            # Compare the cases that came as far as this block, by what they knew before it.
            rows = np.flatnonzero((turn[:, block] < np.inf) & (turn[:, block] <= last_turn))
            known = (turn[rows] < turn[rows, block, None])[:, self._block_of]
            has_it = ~self._blank[rows, block]
            chance, is_heard_of = self._chance_of_having(rows, known, has_it)
            # The few exceptions in a group that is unheard of speak only for themselves.
            counts = has_it & (is_heard_of | self._sampled.any())
            of_all[rows[counts]] *= chance[counts]
            least[rows] = np.minimum(least[rows], chance)
            unheard_of[rows] |= ~is_heard_of & ~has_it
        return Chances(of_all, least, last_turn == np.inf, unheard_of)

    def _turns(self, needed_in: Floats) -> Floats:
        """Put each case's needs in a strict order: (n, B), lowest first, infinite if not needed."""
        count = len(self._blocks)
        rounds = np.column_stack([needed_in[:, block].min(axis=1) for block in self._blocks])
        # A need brings forward the blocks that it follows, since their results may be why it was
        # skipped. Going from the rarest block passes that on along a chain of reflex tests.
        for block in reversed(range(count)):
            earlier = self._follows[block]
            rounds[:, earlier] = np.minimum(rounds[:, earlier], rounds[:, [block]])
        rounds[:, ~self._blank.any(axis=0)] = -1  # every case has it, so practice always knew it
        # Within one round the commoner block goes first. Its number is below `count`, so this
        # sorts by the round and then by the block.
        turns: Floats = rounds * count + np.arange(count)
        return turns

    def _chance_of_having(self, rows: Indices, known: Flags, has_it: Flags) -> tuple[Floats, Flags]:
        """Find the share of routine cases like each of `rows` that have a block.

        Also tell whether enough such cases have it to speak for the others. Cases that were fully
        tested at random say nothing about practice, and are not counted.
        """
        routine, columns = ~self._sampled[rows], known.any(axis=0)
        values = np.where(known[:, columns], self._values[rows][:, columns], np.nan)
        groups, _ = _similar_cases(values, self._labels[rows], has_it, routine)
        having, among = (np.bincount(groups, routine & flags) for flags in (has_it, True))
        chance = having / np.maximum(among, 1)
        return chance[groups], ((chance >= _SELDOM) | (having >= _ENOUGH_CASES))[groups]

    @cached_property
    def _is_usual(self) -> Flags:
        """(A,) whether nearly all cases have the attribute."""
        is_usual: Flags = self._blank.mean(axis=0)[self._block_of] <= _NEARLY_ALL
        return is_usual

    def weights_of(self, chosen: Flags) -> Floats:
        """Find for how many cases each of the n would speak, if only the `chosen` counted."""
        chance, _ = self._chance_by(self._is_usual, chosen)
        return 1 / np.maximum(chance, _SELDOM)

    def testing(self) -> Testing:
        """Describe how each attribute came to be tested, for fitting a model.

        No policy has set an order of tests yet. So each block's chance is judged only by the
        label, and by the other attributes that nearly all cases have.
        """
        chances, influence = np.ones(self._values.shape), np.zeros(len(self._is_usual))
        for attributes, blank in zip(self._blocks, self._blank.T, strict=True):
            columns = self._is_usual.copy()
            columns[attributes] = False
            chance, used = self._chance_by(columns, ~blank)
            chances[:, attributes] = chance[:, None]
            influence[columns] += used * len(attributes)
        rank = (-influence).argsort(kind="stable").argsort()
        blank = self._blank[:, self._block_of]
        # A case's chance of being tested is a mean in which the often blank attributes weigh most.
        overall = np.average(chances, axis=1, weights=blank.mean(axis=0) + 1e-12)
        return Testing(
            weights=~blank / np.maximum(chances, _SELDOM),
            strata=self._strata(overall),
            drivers=(rank < _MOST_DRIVERS) & (influence > 0),
        )

    def _chance_by(self, columns: Flags, chosen: Flags) -> tuple[Floats, Floats]:
        """Find the (n,) share of `chosen` among cases alike in `columns`, and each column's say."""
        everyone = np.ones(len(chosen), bool)
        groups, used = _similar_cases(self._values[:, columns], self._labels, chosen, everyone)
        chance = np.bincount(groups, chosen) / np.maximum(np.bincount(groups), 1)
        return chance[groups], used

    def _strata(self, chance: Floats) -> Indices:
        """Sort the cases into strata by their chance of being tested.

        A label is left whole if its lowest stratum has too few tested cases to learn from alone.
        """
        strata = np.searchsorted(_STRATA, chance)
        cells = self._labels * (len(_STRATA) + 1) + strata  # one number for each label and stratum
        expected_tested = np.bincount(cells, chance)[cells]
        is_thin = (expected_tested < _LEAST_TESTED) & (strata == 0)
        return np.where(np.isin(self._labels, self._labels[is_thin]), 0, strata)


def _similar_cases(
    values: Floats, labels: Indices, has_it: Flags, taught: Flags
) -> tuple[Indices, Floats]:
    """Put the n cases into groups, within each of which having a test seems left to chance.

    The groups are the leaves of a tree that predicts `has_it`, grown on the cases in `taught`.
    Also return how much each column of `values` tells of it.
    """
    from sklearn.tree import DecisionTreeClassifier

    rows = np.flatnonzero(taught)
    rows = rows[:: len(rows) // _MOST_ROWS + 1]
    if min(has_it[rows].sum(), (~has_it[rows]).sum()) < _LEAST_FOR_A_PATTERN:
        return np.zeros(len(labels), np.intp), np.zeros(values.shape[1])
    features = np.column_stack([values, labels[:, None] == np.unique(labels)]).astype(np.float32)
    # The best of many splits on noise gains about this many nats. A real split must gain more.
    by_chance = np.log(features.shape[1]) + np.log(np.log(len(rows)) + 1)
    tree = DecisionTreeClassifier(
        criterion="entropy",
        max_leaf_nodes=_MOST_GROUPS,
        min_samples_leaf=_LEAST_FOR_A_PATTERN,
        min_impurity_decrease=(by_chance + _EVIDENCE) / np.log(2) / len(rows),
        random_state=0,
    ).fit(features[rows], has_it[rows])
    importances = tree.tree_.compute_feature_importances(normalize=False)
    return tree.apply(features), importances[: values.shape[1]]
