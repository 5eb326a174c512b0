"""What is known about cases, as arrays. A policy sees a `Batch` and nothing else."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from decimal import Decimal
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from probewise.deciding.arrays import Flags, Floats, Indices, Rows
from probewise.deciding.incidence import Incidence
from probewise.errors import InputError
from probewise.terms.attribute import Attribute
from probewise.terms.blanks import means_unobtainable
from probewise.terms.problem import Problem
from probewise.terms.values import number_and_side
from probewise.wording import unknown

_CHUNK = 1024  # cases per array operation: bounds memory, and keeps the arrays in cache


@dataclass(slots=True)
class Known:
    """What is known of one case, by attribute and test name.

    `values` are in order of arrival; None could not be obtained.

    If `ordered` is None, a test counts as run when its values are there and no other yields them.
    `free_blanks` are attributes whose None came without a test, and so shows no fee's set-up.
    `confirmed` are attributes whose value a person has vouched for. `held` are those for which
    a result has come that could not be used.

    The case waits for the problem's values in hand, and for those that are `expected` of tests that
    someone else has ordered. If it `may_wait` no longer, it is referred for lack of the former.
    A case that `has_ended` is labelled or referred, so no test can delay its measured label.

    Under a program, a case that `is_drawn` gets every test from its start, since they must keep
    their order. So does one with a reason in `all_tests_because`. The tests `out_of_turn` were
    ordered by a person, and do not move the program on.
    """

    values: Mapping[str, Any]
    ordered: Collection[str] | None = None
    pending: Collection[str] = ()
    unavailable: Collection[str] = ()
    spent: Decimal | float = 0.0
    rounds: int = 0
    fees_paid: Collection[str] = ()
    wants_everything: bool = False
    free_blanks: Collection[str] = ()
    confirmed: Collection[str] = ()
    held: Collection[str] = ()
    expected: Collection[str] = ()
    may_wait: bool = True
    has_ended: bool = False
    is_drawn: bool = False
    all_tests_because: str | None = None
    out_of_turn: Collection[str] = ()


class Stage(NamedTuple):
    """An earlier state of a `Known`, in which it had only the first so many of each."""

    values: int
    ordered: int
    fees_paid: int
    spent: float
    rounds: int


@dataclass(slots=True)
class Batch:
    """A batch of n cases of a problem with A attributes, T tests and F fees."""

    values: Floats  # (n, A) numbers and category codes; NaN where there is no usable value
    sides: NDArray[np.int8]  # (n, A) -1 or 1 where the value is only a bound
    arrival: Indices  # (n, A) 0 while an attribute is open, then higher for later results
    free_blanks: Flags  # (n, A) closed without a value, and without a test
    ordered: Flags  # (n, T) tests that have been run
    pending: Flags  # (n, T) tests whose order is open
    unavailable: Flags  # (n, T)
    fees_paid: Flags  # (n, F) besides those that the results and `ordered` imply
    spent: Floats  # (n,) counted against the budget, open orders included
    rounds: Indices  # (n,)
    wants_everything: Flags  # (n,)
    memo: Floats  # (n, any) from the policy's last decision in a simulation; it only saves time
    refused: Flags  # (n, A) closed with a value that the problem does not allow
    confirmed: Flags  # (n, A) a person has vouched for the value
    held: Flags  # (n, A) a result has come, and could not be used
    awaited: Flags  # (n, A) should come without an order, and has not
    may_wait: Flags  # (n,) for those
    has_ended: Flags  # (n,)
    is_drawn: Flags  # (n,) gets every test of a program, and the policy has not answered yet
    all_tests_because: NDArray[np.object_]  # (n,) a sentence, or None
    out_of_turn: Flags  # (n, T)
    never_run: Flags  # (n, A) blanks of a past unit that only show that it did not get the test

    @classmethod
    def of_values(cls, problem: Problem, values: Floats, sides: NDArray[np.int8]) -> Self:
        """Build cases that have just these values, and have ordered nothing."""
        cases = cls.blank(problem, len(values))
        cases.values, cases.sides = values, sides
        cases.arrival = (~np.isnan(values)).astype(np.intp)
        return cases

    @classmethod
    def blank(cls, problem: Problem, size: int) -> Self:
        by_attribute, by_test = (size, len(problem.attributes)), (size, len(problem.tests))
        return cls(
            values=np.full(by_attribute, np.nan),
            sides=np.zeros(by_attribute, np.int8),
            arrival=np.zeros(by_attribute, np.intp),
            free_blanks=np.zeros(by_attribute, bool),
            ordered=np.zeros(by_test, bool),
            pending=np.zeros(by_test, bool),
            unavailable=np.zeros(by_test, bool),
            fees_paid=np.zeros((size, len(problem.fees)), bool),
            spent=np.zeros(size),
            rounds=np.zeros(size, np.intp),
            wants_everything=np.zeros(size, bool),
            memo=np.zeros((size, 0)),
            refused=np.zeros(by_attribute, bool),
            confirmed=np.zeros(by_attribute, bool),
            held=np.zeros(by_attribute, bool),
            awaited=np.zeros(by_attribute, bool),
            may_wait=np.ones(size, bool),
            has_ended=np.zeros(size, bool),
            is_drawn=np.zeros(size, bool),
            all_tests_because=np.empty(size, object),
            out_of_turn=np.zeros(by_test, bool),
            never_run=np.zeros(by_attribute, bool),
        )

    def __len__(self) -> int:
        return len(self.values)

    @property
    def closed(self) -> Flags:
        """The (n, A) flags of the attributes that have a result, usable or not."""
        return self.arrival > 0

    @property
    def may_order(self) -> Flags:
        """The (n,) flags of the cases that have all the values which come without an order."""
        may_order: Flags = ~np.any(self.awaited, axis=1)
        return may_order

    @property
    def waiting(self) -> Flags:
        """The (n,) flags of the cases that wait for an order's result, or for an awaited value.

        A value that has come but is held needs a person, so its case does not wait for it.
        """
        awaits = np.any(self.awaited & ~self.held, axis=1) & self.may_wait
        waiting: Flags = np.any(self.pending, axis=1) | awaits
        return waiting

    def buy(self, rows: Indices, order: Flags, bill: Floats) -> None:
        """Note a round of orders for these rows."""
        self.ordered[rows] |= order
        self.spent[rows] += bill
        self.rounds[rows] += order.any(axis=1)

    def reveal(self, rows: Indices, attributes: Flags, values: Floats) -> Flags:
        """Give these rows their true `values` of `attributes`. Returns those that were new."""
        new: Flags = attributes & ~self.closed[rows]
        self.values[rows] = np.where(new, values[rows], self.values[rows])
        self.arrival[rows] += new * (self.arrival[rows].max(axis=1)[:, None] + new.cumsum(axis=1))
        return new

    def without_waiting_for(self, attributes: Flags) -> Self:
        """Return these cases with the (n, A) `attributes` closed, as if they were unobtainable."""
        return replace(
            self,
            arrival=np.where(attributes, self.arrival.max(axis=1)[:, None] + 1, self.arrival),
            free_blanks=self.free_blanks | attributes,
            awaited=self.awaited & ~attributes,
        )

    def take(self, rows: Rows) -> Self:
        return type(self)(*(getattr(self, part.name)[rows] for part in fields(self)))


def encode_value(attribute: Attribute, raw: object) -> tuple[float, int]:
    """Encode a value as (number or category code, side).

    An unknown category is NaN, like no value.
    """
    if _is_blank(attribute, raw):
        return math.nan, 0
    if attribute.kind == "category":
        code = attribute.category_code(raw)
        return math.nan if code is None else code, 0
    return number_and_side(raw, titre=attribute.titre)


def _is_blank(attribute: Attribute, raw: object) -> bool:
    is_nan = isinstance(raw, float | np.floating) and math.isnan(raw)
    return raw is None or is_nan or means_unobtainable(attribute, raw)


class Encoder:
    """A converter of cases that are given by name into a `Batch`."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._columns = {
            name: (column, attribute, attribute.kind == "number")
            for column, (name, attribute) in enumerate(problem.attributes.items())
        }
        self._tests = {name: column for column, name in enumerate(problem.tests)}
        self._fees = {name: column for column, name in enumerate(problem.fees)}
        self._in_hand = [problem.columns[name] for name in problem.known]
        self._yields = Incidence.of([t.attributes for t in problem.tests.values()], self._columns)
        is_shared = np.ones(len(self._tests)) @ self._yields > 1
        self._sole_source = is_shared @ self._yields.T == 0

    def batch(self, cases: Sequence[Known]) -> Batch:
        batch = Batch.blank(self._problem, len(cases))
        for row, case in enumerate(cases):
            self._fill_values(batch, row, case.values)
            for flags, names, columns, kind in (
                (batch.ordered, case.ordered or (), self._tests, "test"),
                (batch.pending, case.pending, self._tests, "test"),
                (batch.unavailable, case.unavailable, self._tests, "test"),
                (batch.free_blanks, case.free_blanks, self._problem.columns, "attribute"),
                (batch.confirmed, case.confirmed, self._problem.columns, "attribute"),
                (batch.held, case.held, self._problem.columns, "attribute"),
                (batch.awaited, case.expected, self._problem.columns, "attribute"),
                (batch.fees_paid, case.fees_paid, self._fees, "fee"),
            ):
                try:
                    if chosen := [columns[name] for name in names]:
                        flags[row, chosen] = True
                except KeyError as error:
                    raise unknown(kind, error.args[0], columns) from None
        presumed = np.array([case.ordered is None for case in cases])[:, None]
        batch.ordered |= presumed & self._sole_source & (~batch.closed @ self._yields.T == 0)
        batch.spent[:] = [case.spent for case in cases]
        batch.rounds[:] = [case.rounds for case in cases]
        batch.wants_everything[:] = [case.wants_everything for case in cases]
        if self._problem.program:
            self._fill_for_program(batch, cases)
        if self._problem.defining_rules:
            batch.has_ended[:] = [case.has_ended for case in cases]
        if self._in_hand or batch.awaited.any():
            batch.may_wait[:] = [case.may_wait for case in cases]
            batch.awaited &= batch.may_wait[:, None]
            batch.awaited[:, self._in_hand] = True
            batch.awaited &= ~batch.closed
        return batch

    def stages(self, case: Known, stages: Sequence[Stage]) -> Batch:
        """Encode one case at each of its earlier `stages`."""
        batch = self.batch([case]).take(np.zeros(len(stages), np.intp))
        values, ordered, fees_paid, batch.spent[:], batch.rounds[:] = np.array(stages, float).T
        is_later = batch.arrival > values[:, None]
        batch.values[is_later] = np.nan
        for part in (batch.sides, batch.arrival, batch.free_blanks, batch.refused):
            part[is_later] = 0
        for flags, names, columns, counts in (
            (batch.ordered, case.ordered or (), self._tests, ordered),
            (batch.fees_paid, case.fees_paid, self._fees, fees_paid),
        ):
            flags[:, [columns[name] for name in names]] = np.arange(len(names)) < counts[:, None]
        return batch

    def _fill_for_program(self, batch: Batch, cases: Sequence[Known]) -> None:
        for row, case in enumerate(cases):
            batch.is_drawn[row], batch.all_tests_because[row] = (
                case.is_drawn,
                case.all_tests_because,
            )
            batch.wants_everything[row] |= bool(case.is_drawn or case.all_tests_because)
            batch.out_of_turn[row, [self._tests[name] for name in case.out_of_turn]] = True

    def _fill_values(self, batch: Batch, row: int, values: Mapping[str, Any]) -> None:
        arrival, numbers = batch.arrival[row].data, batch.values[row].data  # faster than indexing
        for position, (name, raw) in enumerate(values.items(), start=1):
            if name not in self._columns:
                raise unknown("attribute", name, self._columns)
            column, attribute, is_number = self._columns[name]
            arrival[column] = position
            if is_number and isinstance(raw, float) and not math.isinf(raw):
                numbers[column] = raw
                continue
            try:
                batch.values[row, column], batch.sides[row, column] = encode_value(attribute, raw)
            except InputError as error:
                raise InputError(error.message, field=name) from None
            is_unusable = math.isnan(numbers[column])
            batch.refused[row, column] = is_unusable and not _is_blank(attribute, raw)


def incidence(members: Sequence[Collection[str]], names: Collection[str]) -> Floats:
    """Build a matrix with a 1 where a row's members include the column's name.

    It holds floats, so that products run in BLAS.
    """
    return Incidence.of(members, names).dense


def chunks(size: int) -> list[slice]:
    return [slice(start, start + _CHUNK) for start in range(0, size, _CHUNK)]
