"""What a station reports of a unit that it has decided itself, and the check that it replays."""

from typing import Annotated, ClassVar

from pydantic import Field

from probewise.cases import inputs
from probewise.cases.events import StationMode
from probewise.cases.history.chain import instant
from probewise.cases.releases import SECOND_RELEASE, as_run_by
from probewise.cases.sampling import drawn_arm, is_drawn_by
from probewise.cases.todays_flow import TodaysFlow
from probewise.cases.workup import Workup
from probewise.config.caps import enforce
from probewise.deciding.model import Model
from probewise.errors import InputError
from probewise.intake.messages import Message, Moment, Reason, Reference, ResultMessage, Sent
from probewise.terms.fields import Category, Name
from probewise.terms.problem import Problem
from probewise.wording import listed, quoted

_Number = Annotated[int, Field(ge=1, le=2**31 - 1)]
_EVENTS_PER_STEP = 3  # besides its results: a decision, an order and a charge


class Step(Message):
    test: Name
    values: dict[str, Sent] = Field(min_length=1, description="null could not be obtained.")
    observed_at: Moment
    shared_by: _Number | None = Field(None, description="The units of a touchdown that got it.")


class StationReport(Message):
    kind: ClassVar[str] = "report"

    id: Name = Field(description="Unique in the problem. A second delivery is a repeat.")
    problem: Name
    reference: Reference | None = None
    station: Name
    tested_at: Moment
    model_version: _Number
    model_sha256: Name
    revision: _Number
    terms_sha256: Name | None = Field(None, description="As `in-force` gave it.")
    mode: StationMode = Field(None, description="If the station ran every test of its own accord.")
    shadow: bool = Field(False, description="It ran today's flow, and `label` is that flow's.")
    lot: Name | None = None
    all_tests_because: Reason | None = Field(None, description="As at the start of a lot.")
    touchdown: Name | None = Field(None, description="The id that its units are drawn by.")
    software: Name = Field(SECOND_RELEASE, description="The release whose rules it decided by.")
    values: dict[str, Sent] = Field({}, description="Known at the start, and free of charge.")
    steps: list[Step] = Field([], description="The tests that were run, in order.")
    label: Category | None = Field(None, description="null for a referral.")
    interrupted: Annotated[str, Field(min_length=1, max_length=2000)] | None = None

    def replayed(self, model: Model) -> inputs.Report:
        """Replay the report, and return it as an input for its case.

        Raises unless `model`, under the report's revision, decides as the station did.
        """
        model, problem = as_run_by(self.software, model.in_mode(self.mode)), model.problem
        events = sum(_EVENTS_PER_STEP + len(step.values) for step in self.steps)
        enforce("max_case_events", events + len(self.values), "events in the case")
        report = inputs.Report(
            id=self.touchdown or self.id,
            station=self.station,
            tested_at=instant(self.tested_at),
            revision=self.revision,
            mode=self.mode,
            software=self.software,
            results=ResultMessage(values=self.values).results(problem) if self.values else [],
            steps=self._steps(problem),
            label=self.label,
            interrupted=self.interrupted,
            lot=self.lot,
            all_tests_because=self.all_tests_because,
        )
        share = problem.live_share_in_force
        report.arm = drawn_arm(self.problem, report.id, self.model_version, share)
        if report.arm.shadow != self.shadow:
            raise InputError("is not what the draw for the live share gives", field="shadow")
        is_drawn = is_drawn_by(self.software, problem, self.problem, report.id, self.reference)
        given = {result.attribute: result.value for result in report.results}
        workup = (
            TodaysFlow(model, given)
            if self.shadow
            else Workup(
                model, given, fully_tested=is_drawn, all_tests_because=self.all_tests_because
            )
        )
        for number, step in enumerate(report.steps, start=1):
            if step.test not in workup.on_order:
                raise _differs(f"at step {number} the station ran {quoted(step.test)}", workup)
            values = {result.attribute: result.value for result in step.results}
            workup.record(step.test, values, step.shared_by)
        if not self.interrupted and (workup.on_order or workup.decision.label != self.label):
            raise _differs(f"the station gave {_ending(self.label)}", workup)
        return report

    def _steps(self, problem: Problem) -> list[inputs.Step]:
        steps, latest = [], self.tested_at
        for number, step in enumerate(self.steps):
            attributes = problem.test(step.test, f"steps.{number}.test").attributes
            if step.values.keys() != set(attributes):
                raise InputError(f"must be {listed(attributes)}", field=f"steps.{number}.values")
            if (step.shared_by or 1) > problem.sites:
                why = f"is more than the problem's {problem.sites} sites"
                raise InputError(why, field=f"steps.{number}.shared_by")
            latest = max(latest, step.observed_at)  # the order counts, even if the clock was reset
            message = ResultMessage(values=step.values, observed_at=latest, instrument=self.station)
            results = message.results(problem)
            steps.append(inputs.Step(test=step.test, results=results, shared_by=step.shared_by))
        return steps


def _differs(what: str, workup: Workup | TodaysFlow) -> InputError:
    instead = f"orders {listed(workup.on_order, 3)}" if workup.on_order else None
    return InputError(
        f"the report does not replay: {what}, where the model "
        + (instead or f"gives {_ending(workup.decision.label)}")
    )


def _ending(label: str | None) -> str:
    return "a referral" if label is None else f"the label {quoted(label)}"
