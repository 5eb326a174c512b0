"""Reads a record's columns as the steps and the rounds that they stand for."""

from collections.abc import Iterator
from datetime import timedelta
from itertools import accumulate, islice, repeat
from typing import NamedTuple

from probewise.cases import inputs
from probewise.cases.events import UnitRecord
from probewise.cases.history.chain import instant, moment_of
from probewise.terms.problem import Problem
from probewise.terms.values import Value


class Reading(NamedTuple):
    """One test that a station has run, with its values."""

    test: str
    values: dict[str, Value]
    shared_by: int | None


def given_in(record: UnitRecord) -> dict[str, Value]:
    return dict(zip(record.given, record.values, strict=False))


def readings_in(record: UnitRecord, problem: Problem) -> Iterator[Reading]:
    values = iter(record.values[len(record.given) :])
    for test, shared_by in zip(record.tests, record.shared_by or repeat(0), strict=False):
        of_test = dict(zip(problem.tests[test].attributes, values, strict=False))
        yield Reading(test, of_test, shared_by or None)


def rounds_in(record: UnitRecord) -> Iterator[tuple[list[str], str]]:
    """Yield the tests that each decision ordered, with who or what chose them."""
    ordered, by = iter([*record.tests, *record.not_run]), dict(record.by)
    for position, size in enumerate(record.rounds):
        yield list(islice(ordered, size)), by.get(position, "policy")


def time_of(tested_at: str, microseconds: int) -> str:
    return instant(moment_of(tested_at) + timedelta(microseconds=microseconds))


def in_steps(report: inputs.Report, problem: Problem, deciding: set[int]) -> inputs.Report:
    """Turn a report's record into results and steps, as the state machine takes them.

    A decision may follow only so many steps as are among the numbers in `deciding`.
    """
    record = report.record
    assert record
    as_sent, positions = dict(record.as_sent), iter(range(len(record.values)))

    def results(values: dict[str, Value], observed_at: str | None = None) -> list[inputs.Result]:
        return [
            inputs.Result(
                attribute=name,
                value=value,
                status="unobtainable" if value is None else "final",
                observed_at=observed_at,
                instrument=observed_at and report.station,
                original={"value": as_sent[at], "unit": None} if at in as_sent else None,
            )
            for (name, value), at in zip(values.items(), positions, strict=False)
        ]

    given = results(given_in(record))
    timed = zip(readings_in(record, problem), record.times, strict=True)
    steps = [
        inputs.Step(
            test=reading.test,
            results=results(reading.values, time_of(report.tested_at, time)),
            shared_by=reading.shared_by,
            decides=number in deciding,
        )
        for number, (reading, time) in enumerate(timed, start=1)
    ]
    return report.model_copy(update={"results": given, "steps": steps, "record": None})


def steps_that_decide(record: UnitRecord) -> set[int]:
    """Count the steps after which a record's model decided: the last of each round, and of all."""
    return {*accumulate(record.rounds), len(record.tests)}
