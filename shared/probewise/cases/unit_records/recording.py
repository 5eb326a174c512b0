"""Follows a station's readings with its model, and records what the model decided on the way."""

from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal
from typing import Any

from probewise.cases import inputs
from probewise.cases.charges import fees_due
from probewise.cases.events import UnitRecord
from probewise.cases.todays_flow import TodaysFlow
from probewise.cases.unit_records.readings import Reading, given_in, in_steps, readings_in
from probewise.cases.workup import Workup
from probewise.deciding.batch import Stage
from probewise.deciding.decision import Decision
from probewise.deciding.model import Model
from probewise.errors import InputError
from probewise.progress import Progress, unreported
from probewise.terms.money import money_text
from probewise.wording import listed, quoted

_FIRST_LOOK, _LATER_LOOKS = 16, 200  # steps that are decided in one batch
_LARGEST_INTEGER = 2**53  # that an event can hold


def replayed(
    report: inputs.Report, model: Model, progress: Progress = unreported, *, fully_tested: bool
) -> inputs.Report:
    """Decide a unit again from the readings in its report's record, and return the report to store.

    It has the completed record or, if no record can stand for the unit's course, steps instead.
    Raises unless `model` decides as the station did.
    """
    record, problem = report.record, model.problem
    assert record
    readings, given = list(readings_in(record, problem)), given_in(record)
    workup = (
        TodaysFlow(model, given)
        if report.arm.shadow
        else _Replay(model, record, readings, fully_tested, report.all_tests_because)
    )
    for number, reading in enumerate(readings, start=1):
        if not workup.is_on_order(reading.test):
            raise _differs(f"at step {number} the station ran {quoted(reading.test)}", workup)
        workup.record(*reading)
        progress(number / len(readings))
    if not report.interrupted and (workup.next_test or workup.decision.label != report.label):
        raise _differs(f"the station gave {_ending(report.label)}", workup)

    reads_each_value_once = len(workup.values) == len(record.values)
    is_plain = reads_each_value_once and not (report.interrupted or problem.defining_rules)
    is_plain &= max(record.times, default=0) < _LARGEST_INTEGER
    if isinstance(workup, TodaysFlow):
        if not is_plain:
            return in_steps(report, problem, deciding=set())
        return report.model_copy(update={"record": replace(record, label=report.label)})
    if not (is_plain and workup.is_plain):
        return in_steps(report, problem, workup.decided_after)
    return report.model_copy(update={"record": workup.completed(record)})


class _Replay(Workup):
    """A workup whose readings are known in advance, and which notes its decisions.

    Where each decision orders one test, it decides many steps ahead in one batch, which is far
    quicker. It keeps those decisions as far as each orders the next reading's test.
    """

    def __init__(
        self,
        model: Model,
        record: UnitRecord,
        readings: Sequence[Reading],
        fully_tested: bool,
        all_tests_because: str | None,
    ) -> None:
        self.decided_after: set[int] = set()  # so many steps
        self._readings, self._look = readings, _FIRST_LOOK
        self._ahead: deque[Decision] = deque()
        self._rounds: list[tuple[tuple[str, ...], str]] = []
        self._answer: dict[str, Any] | None = None
        self._ordered = 0  # tests, in all the rounds
        self._switched = self._orders_within_a_round = False
        given = given_in(record)
        super().__init__(
            model, given, fully_tested=fully_tested, all_tests_because=all_tests_because
        )

    @property
    def is_plain(self) -> bool:
        """Whether each round was ordered after the last had been run, in the order of its tests."""
        return self._is_in_turn and not (
            self._orders_within_a_round or self._problem.has_overlapping_tests
        )

    def completed(self, record: UnitRecord) -> UnitRecord:
        """Add the decisions to a record of readings."""
        reasons = self.decision.reasons
        return replace(
            record,
            not_run=tuple(test for tests, _ in self._rounds for test in tests)[len(self.tests) :],
            rounds=tuple(len(tests) for tests, _ in self._rounds),
            by=tuple((at, by) for at, (_, by) in enumerate(self._rounds) if by != "policy"),
            policy_answer=self._answer,
            switched=self._switched,
            label=self.decision.label,
            summary=reasons["summary"],
            probabilities=self.decision.probabilities,
            bins=self._case.bins_under(self.decision.label, reasons, self._problem) or None,
            referral=reasons.get("referral"),
        )

    def _ask(self) -> Decision:
        if self._look and not (self._ahead or self._open):
            self._look_ahead()
        decision = self._ahead.popleft() if self._ahead else super()._ask()
        if decision.order or decision.finished:
            self._note(decision)
        return decision

    def _note(self, decision: Decision) -> None:
        by = decision.reasons["by"]
        self.decided_after.add(len(self.tests))
        self._switched |= by == "switch" and self._answer is None
        if decision.order:
            self._orders_within_a_round |= self._ordered > len(self.tests)
            self._ordered += len(decision.order)
            self._rounds.append((decision.order, by))
            if len(decision.order) == 1:
                self._look = self._look or _FIRST_LOOK
        elif self._fully_tested and self._answer is None:
            own = decision.reasons.get("policy_answer", {"label": decision.label})
            spent = money_text(Decimal(own.get("spent", self.spent)))
            self._answer = {"label": own["label"], "spent": spent, "after": len(self._rounds)}

    def _look_ahead(self) -> None:
        """Decide the next steps together, as if each of their tests were a round of its own."""
        problem, now, done = self._problem, self._known(), len(self.tests)
        case = replace(self._case, values=dict(self.values), fees_paid=[*self._case.fees_paid])
        tests, stages = [*self.tests], list[Stage]()
        for test, values, shared_by in self._readings[done : done + self._look]:
            if not case.values.keys().isdisjoint(values) or problem.has_overlapping_tests:
                break
            rounds = now.rounds + len(stages)
            stages.append(
                Stage(len(case.values), len(tests), len(case.fees_paid), float(case.spent), rounds)
            )
            fees = fees_due(case, problem, test)
            case.spent += sum(fees.values(), problem.unit_price(test, shared_by))
            case.fees_paid += fees
            case.values |= values
            tests.append(test)
        if len(stages) < 2:
            return
        blanks = [name for name, value in case.values.items() if value is None]
        then = replace(
            now, values=case.values, ordered=tests, fees_paid=case.fees_paid, free_blanks=blanks
        )
        for decision, test in zip(self._model.orders_at(then, stages), tests[done:], strict=True):
            if decision.order != (test,):
                self._look = 0
                return
            self._ahead.append(decision)
        self._look = _LATER_LOOKS


def _differs(what: str, workup: Workup | TodaysFlow) -> InputError:
    instead = f"orders {listed(workup.on_order, 3)}" if workup.on_order else None
    return InputError(
        f"the report does not replay: {what}, where the model "
        + (instead or f"gives {_ending(workup.decision.label)}")
    )


def _ending(label: str | None) -> str:
    return "a referral" if label is None else f"the label {quoted(label)}"
