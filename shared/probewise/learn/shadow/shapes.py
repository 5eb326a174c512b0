"""What a shadow report is made from, and its own part of the figures."""

from collections.abc import Collection, Mapping
from typing import Literal, NamedTuple

from pydantic import BaseModel, Field

from probewise.deciding.baseline import Estimate
from probewise.deciding.miss_rate.monitor import MissRate
from probewise.learn.comparison.verdict import UNDECIDED, Comparison, Verdict
from probewise.terms.values import Value

Source = Literal["shadow", "rehearsal", "live"]


class WatchedCase(NamedTuple):
    """A case as today's practice has worked it up."""

    id: str
    reference: str | None
    opened_at: str
    values: Mapping[str, Value]  # None is a test that failed; what is absent was never run
    label: str | None  # that today's practice gave
    outcome: str | None
    free: Collection[str] = ()  # values besides those in hand, which nobody paid for


class Disagreement(BaseModel):
    case_id: str
    reference: str | None
    model: str | None = Field(description="Its label; null if it would refer the case.")
    cause: str | None = Field(description="Of that referral.")
    today: str | None = Field(description="Null if today's practice has not told its label.")
    outcome: str | None
    orders: list[str] = Field(description="What the model would have ordered, in turn.")


class Shadow(BaseModel):
    """What a shadow report has besides the figures of an evaluation."""

    model_version: int
    source: Source = Field(description="With `live`, today's practice is the active model.")
    verdict: Verdict | Literal["cannot tell"] = UNDECIDED
    reason: str = "No case has come yet."
    cases_needed: int | None = Field(None, description="About how many more a verdict takes.")
    cases: int = 0
    with_outcome: int = 0
    with_given_label: int = 0
    cannot_tell: int = Field(0, description="The model wants a test that they never got.")
    pending: int = Field(0, description="Left out, since more of their results may still come.")
    lacking_in_hand: int = Field(0, description="Left out, since they lack a value in hand.")
    orders: int = Field(0, description="That the model would have placed, as far as is known.")
    todays_orders: int = 0
    total_cost_change: Estimate | None = Field(
        None, description="Spend and errors less today's, valid however often it is read."
    )
    misses: list[MissRate] = Field([], description="A case that cannot be told raises `high`.")
    failed_skips: dict[str, int] = Field(
        {}, description="By skipped test, the units that failed it, and none that the model runs."
    )
    disagreeing_cases: int = 0
    disagreements: list[Disagreement] = Field([], description="The latest of them.")
    drift: dict[str, float] = Field({}, description="From training, for the routine attributes.")
    comparison: Comparison | None = Field(None, description="Beside a live model; it decides.")
    summary: list[str] = []
    warnings: list[str] = []
