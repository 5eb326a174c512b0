"""Derives the events of a compact case, by taking its record through the state machine."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from probewise.cases import inputs, machine
from probewise.cases.events import UnitRecord
from probewise.cases.history.chain import Event
from probewise.cases.history.journal import Journal
from probewise.cases.state import Case
from probewise.cases.unit_records.folding import folded, is_course_of, parts_of
from probewise.cases.unit_records.readings import in_steps, rounds_in, steps_that_decide
from probewise.deciding.batch import Known
from probewise.deciding.decision import Decision
from probewise.errors import ConflictError
from probewise.terms.problem import Problem


def report_in(opening: Event) -> inputs.Report:
    """Rebuild the report whose record an opening holds."""
    opened, record = parts_of(opening)
    return inputs.Report(
        id=opening.case_id,
        station=opened.station or "",
        tested_at=opened.tested_at or "",
        revision=record.revision,
        label=record.label,
        all_tests_because=opened.all_tests_because,
        arm=inputs.Arm(shadow=opened.shadow),
        record=record,
    )


def expanded(opening: Event, problem: Problem, decide: machine.Decide | None = None) -> Journal:
    """Return a journal with the events that follow `opening`, and the case that they give.

    With the model's `decide`, each decision has its probabilities and reasons. Without it, or if
    the model fails or does not bear the record out, a decision only says what the record does.
    Those events are the same on every machine.
    """
    if decide:
        with suppress(ConflictError):  # which `audit replay` reports
            return _expanded(opening, problem, decide)
    return _expanded(opening, problem, _AsRecorded(parts_of(opening)[1], problem))


def _expanded(opening: Event, problem: Problem, decide: machine.Decide) -> Journal:
    opened, record = parts_of(opening)
    case = Case.from_events([opening])
    journal = Journal(case, problem, record.revision, opening.time, record.mode, record.software)
    journal.local_day = opened.day
    steps = in_steps(report_in(opening), problem, steps_that_decide(record))
    received = machine.Received(steps, opening.actor, opened.received_at)
    try:
        machine.run([machine.Work(journal, [received], decide)])
        is_same = is_course_of(folded(opening, problem)[0], case)
    except ValueError:
        is_same = False
    if not is_same:
        raise ConflictError(
            f"the record of case {case.id} does not replay; run `probewise audit verify`"
        )
    return journal


class _AsRecorded:
    """A stand-in for the model, which gives a record's decisions in turn."""

    def __init__(self, record: UnitRecord, problem: Problem) -> None:
        self._decisions = self._in_turn(record, problem)

    def __call__(self, _: Sequence[Known]) -> list[Decision]:
        return [next(self._decisions)]

    def _in_turn(self, record: UnitRecord, problem: Problem) -> Iterator[Decision]:
        answer, by = record.policy_answer, "switch" if record.switched else "policy"
        for position, (tests, chosen_by) in enumerate([*rounds_in(record), ([], by)]):
            if answer and answer["after"] == position:
                reasons = {"summary": "The policy stops.", "by": by, "policy_answer": answer}
                # Under a program every test has run by then, and the answer is worked out beside.
                yield _decision(
                    (), record.label if problem.program else answer["label"], {}, reasons
                )
            if tests:
                summary = f"Order {', '.join(tests)}."
                yield _decision(tuple(tests), None, {}, {"summary": summary, "by": chosen_by})
        last: dict[str, Any] = {"summary": record.summary, "by": by, **(record.bins or {})}
        if record.referral:
            last["referral"] = record.referral
        yield _decision((), record.label, record.probabilities or {}, last)


def _decision(
    order: tuple[str, ...], label: str | None, chances: dict[str, float], reasons: dict[str, Any]
) -> Decision:
    is_referred = not order and label is None
    return Decision(
        order,
        label,
        is_referred,
        chances,
        _explain=lambda _: {**reasons, "candidates": [], "notes": []},
    )
