"""What each test could reveal, and how far ahead it is affordable to look."""

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from probewise.deciding.arrays import Arrays, Flags, Floats
from probewise.deciding.tariff import Tariff
from probewise.policies.auto import constants
from probewise.policies.auto.lookahead.tree import OutcomeTables, Tree
from probewise.policies.auto.mixture.belief import Mixture
from probewise.policies.auto.possible_results import PossibleResults


class Prospects:
    """The outcomes of each test alone, for cases that know the same parts of panels."""

    def __init__(self, mixture: Mixture, tariff: Tariff, known: Flags) -> None:
        self.reveals = [np.flatnonzero((yields > 0) & ~known).tolist() for yields in tariff.yields]
        self.tables = [
            mixture.outcomes(attributes, constants.PANEL_OUTCOMES) for attributes in self.reveals
        ]
        sizes = np.array([table.shape[1] for table in self.tables])
        self.outcomes = PossibleResults.whole(np.hstack(self.tables), sizes, mixture.label_sizes)


def partly_known_panels(tariff: Tariff, closed: Flags) -> Flags:
    """Find the (n, A) known attributes that a test would repeat while revealing others."""
    partly: Flags = closed & ((~closed @ tariff.yields.T > 0) @ tariff.yields > 0)
    return partly


def plan_tree(
    mixture: Mixture, arrays: Arrays, tariff: Tariff, prospects: Prospects
) -> tuple[Tree | None, bool]:
    """Plan the largest tree that is affordable, and tell whether it covers every way to test."""
    most, tests = _most_states(arrays), _by_promise(arrays["information"], tariff, prospects)
    if not tests:
        return None, True
    if len(tests) <= constants.FEW_TESTS:
        for coarse in (False, True):
            outcomes = _outcome_tables(mixture, prospects, tests, coarse)
            depth = outcomes.deepest(most)
            if depth == len(tests) or (coarse and depth >= 3):
                return Tree(outcomes, depth, tariff), depth == len(tests)
    for size in range(constants.SHORTLIST, 1, -1):
        outcomes = _outcome_tables(mixture, prospects, tests[:size], coarse=True)
        if (depth := outcomes.deepest(most)) >= 2:
            return Tree(outcomes, depth, tariff), False
    return None, False


def may_cover_every_way(mixture: Mixture, arrays: Arrays, tariff: Tariff) -> bool:
    """Tell quickly whether a whole tree might be affordable, by counting its last states alone."""
    yields = tariff.yields[~np.isin(tariff.tests, list(tariff.problem.unavailable))] > 0
    sources, part = np.unique(yields, axis=1, return_inverse=True)
    parts = (np.flatnonzero(part == at).tolist() for at in np.flatnonzero(sources.any(axis=0)))
    return math.prod(map(mixture.least_outcomes, parts)) <= _most_states(arrays)


def _most_states(arrays: Arrays) -> int:
    return int(np.clip(constants.STATES_PER_ROW * arrays["rows"], *constants.STATES))


def _by_promise(information: Floats, tariff: Tariff, prospects: Prospects) -> list[int]:
    """Tests by information for the money, with fees shared out, each after those it requires."""
    sharing = np.clip(tariff.incurs.sum(axis=0), 1, constants.MOST_SHARING_A_FEE)
    price = tariff.prices + tariff.incurs @ (tariff.fees / sharing) + tariff.small_price
    promise = np.array([information[reveals].sum() for reveals in prospects.reveals]) / price
    ordered: dict[int, None] = {}

    def add(test: int) -> None:
        for first in tariff.requires.get(test, ()):
            add(first)
        if prospects.reveals[test] and tariff.tests[test] not in tariff.problem.unavailable:
            ordered[test] = None

    for test in tariff.by_name[np.argsort(-promise[tariff.by_name].round(12), kind="stable")]:
        add(int(test))
    return list(ordered)


def _outcome_tables(
    mixture: Mixture, prospects: Prospects, tests: Sequence[int], coarse: bool
) -> OutcomeTables:
    """Build the outcome tables of these tests.

    Attributes that the same tests reveal form one part.
    """
    sources: dict[int, list[int]] = defaultdict(list)
    for test in tests:
        for attribute in prospects.reveals[test]:
            sources[attribute].append(test)
    parts: dict[tuple[int, ...], list[int]] = defaultdict(list)
    for attribute, by in sorted(sources.items()):
        parts[tuple(by)].append(attribute)
    most = constants.COARSE_PANEL_OUTCOMES if coarse else constants.PANEL_OUTCOMES
    return OutcomeTables(
        {test: frozenset(n for n, by in enumerate(parts) if test in by) for test in tests},
        [mixture.outcomes(attributes, most, coarse=coarse) for attributes in parts.values()],
    )
