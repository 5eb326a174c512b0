"""Tests that apply only to some units, where another attribute's value tells which.

A test program may trim a die only if a first reading is off target, or test a radio only in the
variant that has one. Such a branch is learned only where no passed unit speaks against it.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from probewise.deciding.arrays import Arrays, Flags, Floats, Indices
from probewise.deciding.batch import Batch
from probewise.deciding.incidence import Incidence
from probewise.deciding.tariff import Tariff
from probewise.terms.problem import Problem
from probewise.wording import listed, quoted

_MOST_SPANS = 4
_LEAST_EXPLAINED = 0.8  # of the passed units that lack the test
_BY_CHANCE = 1e-4  # that blanks at random would show such a span, in any attribute
_LEAST_LACKING = 10


class Span(NamedTuple):
    """A range of an attribute, from `low` to `high`, in which a test does not apply."""

    test: int
    attribute: int
    low: float
    high: float


def fit_branches(tariff: Tariff, values: Floats, passed: Flags) -> Arrays:
    """Learn the readings under which a test does not apply.

    A failed unit may have stopped early, so only a passed one shows that a test was left out.
    """
    has_value = ~np.isnan(values)
    has_test = has_value @ tariff.yielding.T > 0
    counts = has_value.sum(axis=0)
    spans: list[Span] = []
    found: dict[bytes, list[Span]] = {}  # the tests of one branch are blank in the same rows
    for test, has_it in enumerate(has_test.T):
        if (passed & ~has_it).sum() < _LEAST_LACKING or not has_it.any():
            continue
        if (key := has_it.tobytes()) not in found:
            # An attribute that comes first is there whenever the test is, and more often.
            comes_first = has_value[has_it].all(axis=0) & (counts > has_it.sum())
            if tariff.problem.program:  # and the program must really have run it before
                comes_first &= (tariff.places < tariff.places[test]) @ tariff.yielding > 0
            rows = np.flatnonzero(passed | has_it)
            found[key] = _best_spans(values[rows], has_it[rows], np.flatnonzero(comes_first))
        spans += (span._replace(test=test) for span in found[key])
    return {"branches": np.reshape(spans, (-1, len(Span._fields))).astype(float)}


def _best_spans(values: Floats, has_it: Flags, candidates: Indices) -> list[Span]:
    lacking = int((~has_it).sum())
    least = np.log(_BY_CHANCE / values.size) / np.log(lacking / len(values))
    best: list[Span] = []
    most = _LEAST_EXPLAINED * lacking
    for attribute in candidates.tolist():
        runs = sorted(_runs_without(values[:, attribute], has_it), reverse=True)[:_MOST_SPANS]
        runs = [run for run in runs if run[0] >= least]
        if (explained := sum(run[0] for run in runs)) > most:
            most, best = explained, [Span(-1, attribute, low, high) for _, low, high in runs]
    return best


def _runs_without(column: Floats, has_it: Flags) -> Iterator[tuple[int, float, float]]:
    """(units, low, high) for the longest stretches of values at which no unit had the test."""
    with_it, without = np.sort(column[has_it]), np.sort(column[~has_it & ~np.isnan(column)])
    without = without[~np.isin(without, with_it)]
    _, starts, counts = np.unique(
        np.searchsorted(with_it, without), return_index=True, return_counts=True
    )
    for at in (-counts).argsort(kind="stable")[:_MOST_SPANS]:
        yield int(counts[at]), without[starts[at]], without[starts[at] + counts[at] - 1]


def spans_of(arrays: Arrays) -> list[Span]:
    return [Span(int(t), int(a), low, high) for t, a, low, high in arrays["branches"].tolist()]


def branch_sentences(arrays: Arrays, problem: Problem) -> list[str]:
    tests, attributes = list(problem.tests), list(problem.attributes.items())
    left_out: dict[str, list[str]] = {}
    for test, column, low, high in spans_of(arrays):
        name, attribute = attributes[column]
        categories = attribute.categories[int(low) : int(high) + 1] if attribute.categories else ()
        values = " or ".join(categories) or f"from {low:g} to {high:g}"
        left_out.setdefault(f"{quoted(name)} is {values}", []).append(tests[test])
    return [
        f"Where {when}, no past unit got {listed(names, 3)}. The model leaves "
        f"{'them' if len(names) > 1 else 'it'} out there too."
        for when, names in left_out.items()
    ]


def firsts_of(arrays: Arrays, tariff: Tariff, *, with_branches: bool = True) -> dict[int, set[int]]:
    """Map each test to those that it requires, and to the one that tells whether it applies."""
    firsts = {test: {*required} for test, required in tariff.requires.items()}
    for test, first in Branches(arrays, tariff).after.items() if with_branches else ():
        if not _waits_for(firsts, first, test):  # what is required outranks what was learned
            firsts.setdefault(test, set()).add(first)
    return firsts


def _waits_for(firsts: dict[int, set[int]], test: int, other: int) -> bool:
    """Tell whether `test` is `other`, or must come after it, directly or through other tests."""
    reached, new = set[int](), {test}
    while new:
        reached |= new
        new = {first for each in new for first in firsts.get(each, ())} - reached
    return other in reached


class Branches:
    def __init__(self, arrays: Arrays, tariff: Tariff) -> None:
        spans = spans_of(arrays)
        self._columns = np.array([span.attribute for span in spans], np.intp)
        self._low, self._high = np.reshape([span[2:] for span in spans], (-1, 2)).T
        tests = np.array([span.test for span in spans], np.intp)
        self._tests = Incidence(np.arange(len(spans)), tests, (len(spans), len(tariff.tests)))
        sources = {a: np.sort(tariff.yielding.T.row(a)) for a in set(self._columns.tolist())}
        cheapest = {a: int(some[tariff.prices[some].argmin()]) for a, some in sources.items()}
        # test -> the cheapest that tells whether it applies
        self.after: dict[int, int] = {span.test: cheapest[span.attribute] for span in spans}

    def ruled_out(self, cases: Batch) -> Flags:
        """Find the (n, T) tests that do not apply."""
        values = cases.values[:, self._columns]
        within = (self._low <= values) & (values <= self._high)
        ruled_out: Flags = (within & (cases.sides[:, self._columns] == 0)) @ self._tests > 0
        return ruled_out
