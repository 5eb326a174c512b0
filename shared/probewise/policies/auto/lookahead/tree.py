"""Looks ahead: the least expected cost over every way of running a few tests, one after another.

A state is a set of tests that have been run, with their results. Its cost is worked out for all
cases at once, weighted by the chance of reaching it, from the last states back to the first. That
is Equation 7 multiplied through by the chance, with the prices so far moved into the state's cost.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import combinations

import numpy as np

from probewise.deciding.arrays import Flags, Floats, Indices, Rows
from probewise.deciding.tariff import Offer, Tariff
from probewise.policies.auto.mixture.belief import crossed

NEVER = 1e30  # the cost of what cannot be done; infinity would give NaN where the chance is zero
Subset = tuple[int, ...]


@dataclass
class OutcomeTables:
    """Tests as sets of independent parts, each with a (K, outcomes) table. Panels share parts."""

    parts_of: Mapping[int, frozenset[int]]
    tables: Sequence[Floats]

    def parts(self, subset: Subset) -> list[int]:
        return sorted(frozenset().union(*(self.parts_of[test] for test in subset)))

    def shape(self, subset: Subset) -> list[int]:
        return [self.tables[part].shape[1] for part in self.parts(subset)]

    def deepest(self, most_states: int) -> int:
        """Find how many tests deep a tree of at most this many states goes."""
        states = 0
        for depth in range(1, len(self.parts_of) + 1):
            states += sum(math.prod(self.shape(s)) for s in combinations(self.parts_of, depth))
            if states > most_states:
                return depth - 1
        return len(self.parts_of)


class Tree:
    def __init__(self, outcomes: OutcomeTables, depth: int, tariff: Tariff) -> None:
        self._tariff, self._depth = tariff, depth
        self.tests: Indices = np.array(sorted(outcomes.parts_of))  # also the first of `first_moves`
        subsets = [
            s for size in range(1, depth + 1) for s in combinations(sorted(outcomes.parts_of), size)
        ]
        blank = np.ones((len(outcomes.tables[0]), 1))
        tables = [
            reduce(crossed, (outcomes.tables[p] for p in outcomes.parts(s)), blank) for s in subsets
        ]
        self.table = np.concatenate(tables, axis=1)  # (K, states)
        self._sizes = np.array([table.shape[1] for table in tables])
        self._first_states = self._sizes.cumsum() - self._sizes
        self._members = np.array([np.isin(np.arange(len(tariff.tests)), s) for s in subsets], float)
        self._prices = self._members @ tariff.prices
        self._incurs = (self._members @ tariff.incurs > 0) * tariff.fees
        # Only if rounds have a cost or a cap can it pay to run several tests at once.
        self._reach = depth if tariff.rounds_matter else 1
        self._openings = sum(len(subset) <= self._reach for subset in subsets)
        self.first_moves: Flags = self._members[: self._openings] > 0
        self._opening_needs = np.array([self._needs((), s) for s in subsets[: self._openings]])
        self._link(outcomes, subsets)

    def _link(self, outcomes: OutcomeTables, subsets: list[Subset]) -> None:
        """List the moves, each from a state to the states that more tests lead to."""
        number = {subset: index for index, subset in enumerate(subsets)}
        children, widths, move_counts, needs, need_of_move = [], [], [], [], []
        for subset in (s for s in subsets if len(s) < self._depth):
            rest, blocks = [test for test in sorted(outcomes.parts_of) if test not in subset], []
            for count in range(1, min(self._reach, self._depth - len(subset)) + 1):
                for more in combinations(rest, count):
                    target = tuple(sorted(subset + more))
                    parts, known = outcomes.parts(target), outcomes.parts(subset)
                    states = np.arange(self._sizes[number[target]]).reshape(outcomes.shape(target))
                    states = np.moveaxis(states, [parts.index(p) for p in known], range(len(known)))
                    first = self._first_states[number[target]]
                    blocks.append(first + states.reshape(self._sizes[number[subset]], -1))
                    needs.append(self._needs(subset, more))
            size = len(blocks[0])
            children.append(np.concatenate(blocks, axis=1).ravel())
            widths += [block.shape[1] for block in blocks] * size
            need_of_move += list(range(len(needs) - len(blocks), len(needs))) * size
            move_counts += [len(blocks)] * size
        self._children: Indices = np.concatenate([np.zeros(0, np.intp), *children])
        self._first_children, self._first_moves = (
            np.cumsum([0, *n]) for n in (widths, move_counts)
        )
        self._move_needs, self._need_of_move = np.array(needs), np.array(need_of_move, np.intp)
        levels = np.repeat([len(subset) for subset in subsets], self._sizes)
        self._states_up_to = [int((levels <= level).sum()) for level in range(self._depth)]

    def _needs(self, before: Subset, added: Subset) -> Floats:
        """(T,) the tests that must have been run earlier for this move to be allowed."""
        needs = np.zeros(len(self._tariff.tests))
        needs[
            [t for test in added for t in self._tariff.requires.get(test, ()) if t not in before]
        ] = 1
        return needs

    def costs(self, chance: Floats, stopping: Floats, offer: Offer, rows: Rows) -> Floats:
        """Return the (n, first moves) expected cost of each first move, going on in the best way.

        This is Equation 8.

        `chance` and `stopping` are (n, states); the cost of stopping is weighted by the chance.
        """
        tariff = self._tariff
        bills = self._prices + offer.fees_due[rows] @ self._incurs.T
        barred = ~offer.open[rows] @ self._members.T > 0
        if tariff.budget < np.inf:
            barred |= bills.round(6) > offer.budget_left[rows, None]
        # A move to a barred set is never taken, since every set that contains it is barred too.
        value = stopping + chance * np.repeat(np.where(barred, NEVER, bills), self._sizes, axis=1)
        undone = ~offer.done[rows]
        for rounds in range(1, self._depth):  # after this, `value` allows that many more rounds
            states = self._states_up_to[self._depth - rounds]
            moves = self._first_moves[states]
            reached = value[:, self._children[: self._first_children[moves]]]
            onward = np.add.reduceat(reached, self._first_children[:moves], axis=1)
            if tariff.requires:
                onward += NEVER * (undone @ self._move_needs.T)[:, self._need_of_move[:moves]]
            best = np.minimum.reduceat(onward, self._first_moves[:states], axis=1)
            if tariff.rounds_matter:
                best += tariff.round_cost * chance[:, :states]
                best[offer.rounds_left[rows] <= rounds] = NEVER
            np.minimum(value[:, :states], best, out=value[:, :states])
        last = self._first_states[self._openings - 1] + self._sizes[self._openings - 1]
        costs: Floats = np.add.reduceat(
            value[:, :last], self._first_states[: self._openings], axis=1
        )
        if tariff.requires:
            costs += NEVER * (undone @ self._opening_needs.T)
        return costs + tariff.round_cost
