"""Figures over many cases: spend, savings, a model that is going live, and a training table."""

from datetime import date
from typing import Annotated, Literal

from fastapi import APIRouter, Query
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, ConfigDict, Field

from probewise.api.call import Call
from probewise.api.guard import READERS, GuardedRoute, may
from probewise.api.paging import Page
from probewise.api.shapes import MissRateEvidence
from probewise.deciding.baseline import Estimate
from probewise.deciding.miss_rate.monitor import MissRate
from probewise.errors import NotFoundError
from probewise.learn.comparison.roll_out import RollOut
from probewise.learn.shadow.shapes import Shadow
from probewise.tables.spreadsheet import csv_lines
from probewise.terms.fields import Name
from probewise.terms.money import money_text
from probewise.usecases import reports, totals
from probewise.usecases.job_requests import ReportRollOut, ReportShadow
from probewise.usecases.subgroups import LiveSubgroup

router = APIRouter(prefix="/v1", tags=["reports"], route_class=GuardedRoute)
_CSV = {"200": {"content": {"text/csv": {"schema": {"type": "string"}}}}}
Version = Annotated[
    int | None,
    Query(ge=1, le=2**31 - 1, description="By default, the one beside the active model, or that."),
]


class Spend(BaseModel):
    day: date = Field(description="In the problem's time zone, or else in UTC.")
    problem: str
    kind: Literal["test", "retest", "fee"]
    name: str = Field(description="Of the test or the fee.")
    amount: str
    charges: int


class Misses(BaseModel):
    outcome: str
    cases: int
    missed_by_policy: int
    missed_with_every_test: int


class AgainstToday(BaseModel):
    """The baseline from the model's training table, and the model's labelled cases beside it."""

    spend: Estimate = Field(description="Per case, in that table, at the prices of that time.")
    error_cost: Estimate | None = Field(description="If that table had the labels then given.")
    cases: int
    spend_saved: float | None = Field(description="Per case, at the prices in force for each.")


class Savings(BaseModel):
    model_version: int
    cases: int
    cases_with_outcome: int
    policy_spend: Estimate | None
    full_spend: Estimate | None
    spend_saved: Estimate | None
    policy_error_cost: Estimate | None
    full_error_cost: Estimate | None
    net_saving: Estimate | None
    by_outcome: list[Misses]
    misses: list[MissRate] = Field(description="From all of the model's cases with an outcome.")
    subgroups: list[LiveSubgroup] = Field(description="The same, for the problem's subgroups.")
    miss_limit: MissRateEvidence
    today: AgainstToday | None = Field(description="Null for a model from the first release.")


class ShadowReport(BaseModel):
    model_config = ConfigDict(extra="allow")

    shadow: Shadow


@router.get("/spend", **may(*READERS))
def get_spend(
    call: Call,
    problem: str | None = None,
    first_day: date | None = None,
    last_day: date | None = None,
) -> Page[Spend]:
    """List the charges, added up by day, problem and test."""
    with call.read() as work:
        rows = totals.spend_by_day(work, problem, first_day, last_day)
    return Page(items=[Spend(**row._asdict() | {"amount": money_text(row.amount)}) for row in rows])


@router.get("/problems/{name}/savings", **may(*READERS))
def get_savings(call: Call, name: str) -> Page[Savings]:
    """Get each model's savings and miss rate.

    On the fully tested cases, the policy's own answer is compared with that of every test. On all
    the model's cases, the spend is compared with the baseline, and the miss rate is given.
    """
    return Page(items=[Savings(**each) for each in reports.savings_by_model(call.read, name)])


@router.get("/problems/{name}/shadow", **may(*READERS))
def get_shadow_report(
    call: Call,
    name: str,
    version: Version = None,
    rehearsal: Annotated[
        Name | None, Query(description="Take the rehearsal whose references hold this text.")
    ] = None,
) -> ShadowReport:
    """Get what a model would have done with the cases that followed today's practice.

    It has the members of `probewise evaluate --json`, and `shadow` besides.
    """
    return ShadowReport(
        **call.report(ReportShadow(problem=name, version=version, rehearsal=rehearsal))
    )


@router.get("/problems/{name}/roll-out", **may(*READERS))
def get_roll_out(call: Call, name: str, version: Version = None) -> RollOut:
    """Get the measured difference between the cases that followed a model, and the others."""
    if found := call.report(ReportRollOut(problem=name, version=version)):
        return RollOut(**found)
    raise NotFoundError("no case has been drawn for this model's live share")


@router.get(
    "/problems/{name}/training-table",
    response_class=StreamingResponse,
    **may(*READERS, responses=_CSV),
)
def get_training_table(
    call: Call,
    name: str,
    fully_tested: bool | None = None,
    with_outcome: bool = False,
) -> StreamingResponse:
    """Export labelled, referred and shadow cases as CSV.

    Train on `outcome`: `given_label` is the model's own, or that of today's practice.

    A test that failed or expired says `unobtainable`. One that was not ordered is empty.
    """
    rows = reports.training_table(
        call.read,
        name,
        fully_tested=fully_tested,
        with_outcome=with_outcome,
    )
    headers = {"Content-Disposition": f'attachment; filename="{name}.csv"'}
    return StreamingResponse(csv_lines(rows), media_type="text/csv", headers=headers)
