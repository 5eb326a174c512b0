"""Completes a test program from the table: its set-up steps, its branches and its order."""

from typing import NamedTuple

import numpy as np

from probewise.deciding.arrays import Flags, Floats
from probewise.deciding.rules import broken_spec_limits
from probewise.deciding.training_set import varying
from probewise.policies.limits.branches import fit_branches, spans_of
from probewise.policies.limits.failures import UNSEEN
from probewise.policies.limits.record import seldom_blank
from probewise.terms.problem import Problem
from probewise.terms.problem_checks import checked
from probewise.terms.program import Found
from probewise.training.past_table import PastTable


class _Block(NamedTuple):
    """Tests that stay together, with their failures and their price for one unit."""

    tests: list[int]
    failures: float
    price: float

    @property
    def merit(self) -> float:
        return self.failures / (self.price + 1e-12)

    def followed_by(self, later: "_Block") -> "_Block":
        tests = self.tests + later.tests
        return _Block(tests, self.failures + later.failures, self.price + later.price)


def with_program_found(table: PastTable) -> Problem:
    """Return the table's problem with what the table shows of its program.

    A retrained model keeps its predecessor's findings, since the service's own cases lack the tests
    that it has skipped.
    """
    problem, program = table.problem, table.problem.program
    if not program or program.found:
        return problem
    broken, passed = np.zeros(table.values.shape, bool), np.ones(len(table.labels), bool)
    if problem.has_spec_limits:
        broken = broken_spec_limits(problem, table.values, table.sides)
        passed = table.labels != problem.fail_position
    by_test, names = table.tariff.yielding.T, np.array(table.tariff.tests, object)
    set_up = _tells_nothing(problem, np.where(broken, np.nan, table.values)) @ by_test > 0
    # A test that units lack for no reason that the readings show may have been only sampled.
    branches = spans_of(fit_branches(table.tariff, table.values, passed))
    conditional = tuple(dict.fromkeys(names[span.test] for span in branches))
    found = Found(set_up=tuple(names[set_up]), conditional=conditional)
    if program.movable:
        failed, tested = ((each @ by_test > 0).sum(axis=0) for each in (broken, table.paid_for))
        is_routine = seldom_blank(np.where(table.paid_for[passed] @ by_test > 0, 0, np.nan))
        is_barrier = set_up | ~is_routine | table.tariff.never_skipped
        order = _order(table, (failed + UNSEEN) / (tested + 1), is_barrier)
        found = found.model_copy(update={"order": tuple(names[order])})
    return checked(problem.replaced(program=program.model_copy(update={"found": found})))


def _tells_nothing(problem: Problem, values: Floats) -> Flags:
    """Find the (A,) attributes that are no varying number with spec limits.

    Such a step is there for what it does, as to set a temperature or to write a pattern.
    """
    attributes = problem.attributes.values()
    is_judged = [bool(a.limits or not problem.has_spec_limits) for a in attributes]
    is_number = np.array([attribute.kind == "number" for attribute in attributes])
    varies = varying(values)
    tells_nothing: Flags = ~(is_number & varies & is_judged)
    return tells_nothing


def _order(table: PastTable, failures: Floats, is_barrier: Flags) -> list[int]:
    """Put the movable tests where most failures for the price come first.

    No test crosses a barrier, and none that `requires` links can move. Between two barriers, the
    tests that keep their order are joined into blocks of falling merit, so that sorting all by
    their merit cannot change that order.
    """
    tariff, problem = table.tariff, table.problem
    assert problem.program
    is_movable = tariff.marked(problem.tests_named(problem.program.movable))
    for test, firsts in tariff.requires.items():
        is_movable[[test, *firsts]] = False
    order: list[int] = []
    staying: list[_Block] = []
    moving: list[_Block] = []

    def end_stretch() -> None:
        blocks = sorted([*staying, *moving], key=lambda block: -block.merit)
        order.extend(test for block in blocks for test in block.tests)
        staying.clear()
        moving.clear()

    for test in range(len(tariff.tests)):
        block = _Block([test], failures[test], tariff.prices[test])
        if is_barrier[test]:
            end_stretch()
            order.append(test)
        elif is_movable[test]:
            moving.append(block)
        else:
            while staying and staying[-1].merit <= block.merit:
                block = staying.pop().followed_by(block)
            staying.append(block)
    end_stretch()
    return order
