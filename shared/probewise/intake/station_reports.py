"""What a station reports of a unit that it has decided itself, and the check that it replays."""

import sys
from datetime import timedelta
from typing import Annotated, Any, ClassVar

from pydantic import Field

from probewise.cases import inputs
from probewise.cases.events import StationMode, UnitRecord
from probewise.cases.history.chain import instant
from probewise.cases.releases import SECOND_RELEASE, as_run_by
from probewise.cases.sampling import drawn_arm, is_drawn_by
from probewise.cases.unit_records import recording
from probewise.config.caps import enforce
from probewise.deciding.model import Model
from probewise.errors import InputError
from probewise.intake.messages import Message, Moment, Reason, Reference, ResultMessage, Sent
from probewise.progress import Progress, unreported
from probewise.terms.fields import Category, Name
from probewise.terms.problem import Problem
from probewise.terms.values import Value
from probewise.wording import listed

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

    def replayed(self, model: Model, progress: Progress = unreported) -> inputs.Report:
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
            record=self._readings(problem),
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
        return recording.replayed(report, model, progress, fully_tested=is_drawn)

    def _readings(self, problem: Problem) -> UnitRecord:
        """Check the values and the steps, and put them into a record."""
        sent, times, latest = list(self.values.items()), [], self.tested_at
        for number, step in enumerate(self.steps):
            attributes = problem.test(step.test, f"steps.{number}.test").attributes
            if step.values.keys() != set(attributes):
                raise InputError(f"must be {listed(attributes)}", field=f"steps.{number}.values")
            if (step.shared_by or 1) > problem.sites:
                why = f"is more than the problem's {problem.sites} sites"
                raise InputError(why, field=f"steps.{number}.shared_by")
            sent += ((name, step.values[name]) for name in attributes)
            latest = max(latest, step.observed_at)  # the order counts, even if the clock was reset
            times.append((latest - self.tested_at) // timedelta(microseconds=1))
        read = [_read(problem, name, raw) for name, raw in sent]
        shared_by = tuple(step.shared_by or 0 for step in self.steps)
        return UnitRecord(
            revision=self.revision,
            software=self.software,
            mode=self.mode,
            given=tuple(self.values),
            tests=tuple(step.test for step in self.steps),
            values=tuple(value for value, _ in read),
            as_sent=tuple((at, raw["value"]) for at, (_, raw) in enumerate(read) if raw),
            times=tuple(times),
            shared_by=shared_by if any(shared_by) else (),
        )


def _read(problem: Problem, name: str, raw: object) -> tuple[Value, dict[str, Any] | None]:
    """Read a value as a result's is read. Return it with that result's `original`."""
    attribute = problem.attributes.get(name)
    if isinstance(raw, float) and attribute and attribute.kind == "number":  # most are
        low, high = attribute.range or (-sys.float_info.max, sys.float_info.max)
        if raw and low <= raw <= high:  # zero may have a sign
            return raw, None
    [result] = ResultMessage(values={name: raw}).results(problem)
    return result.value, result.original
