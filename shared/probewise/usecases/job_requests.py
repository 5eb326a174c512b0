"""The kinds of jobs: what each is asked, who may ask it, and which queue it takes."""

from datetime import datetime
from typing import Annotated, ClassVar, Literal, get_args

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, TypeAdapter

from probewise.broker.tasks import LONG_WORK, REPORTS
from probewise.errors import InputError
from probewise.store.access import Role
from probewise.terms.fields import Name

_Version = Annotated[int, Field(ge=1, le=2**31 - 1)]
_BESIDE = Field(None, description="By default, the one beside the active model, or else that.")


class _Request(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    roles: ClassVar[tuple[Role, ...]] = ("admin", "operator", "auditor")
    queue: ClassVar[str] = LONG_WORK

    def versions(self) -> list[int | None]:
        """List the versions of the problem's model that are named, and so must exist."""
        return []

    def check(self) -> None:
        """Refuse fields that do not go together."""


def _check_period(start: datetime | None, end: datetime | None, field: str) -> None:
    if start and end and start >= end:
        raise InputError("the period must begin before it ends", field=field)


class Compare(_Request):
    """Compare two models on the cases that have an outcome, and that neither trained on."""

    queue = REPORTS
    kind: Literal["compare"] = "compare"
    problem: str = Field(min_length=1)
    version: _Version
    against: _Version | None = Field(None, description="By default, the active version.")
    keep_terms: bool = True

    def versions(self) -> list[int | None]:
        return [self.version, self.against]


class ReportShadow(_Request):
    """Work out what a model would have done with the cases that followed today's practice."""

    queue = REPORTS
    kind: Literal["shadow-report"] = "shadow-report"
    problem: str = Field(min_length=1)
    version: _Version | None = _BESIDE
    rehearsal: Name | None = None

    def versions(self) -> list[int | None]:
        return [self.version]


class ReportRollOut(_Request):
    """Measure the difference between the cases that followed a model, and the others."""

    queue = REPORTS
    kind: Literal["roll-out-report"] = "roll-out-report"
    problem: str = Field(min_length=1)
    version: _Version | None = _BESIDE

    def versions(self) -> list[int | None]:
        return [self.version]


class Retrain(_Request):
    """Train on the cases that have an outcome. The job's file is the model, not yet published."""

    roles = ("admin", "auditor")
    kind: Literal["retrain"] = "retrain"
    problem: str = Field(min_length=1)
    policy: Name | None = Field(None, description="By default, that of the active model.")
    opened_from: AwareDatetime | None = None
    opened_before: AwareDatetime | None = None
    all_outcomes: bool = False
    keep_stale: bool = False
    max_miss: dict[Name, float | Name] = {}
    confidence: float | Name | None = None
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    with_history: bool = Field(False, description="Wait until `probewise retrain` has sent one.")

    def check(self) -> None:
        _check_period(self.opened_from, self.opened_before, "opened_from")


class ExportTable(_Request):
    """Write a training table. The job's file is the CSV."""

    kind: Literal["training-table"] = "training-table"
    problem: str = Field(min_length=1)
    fully_tested: bool | None = None
    with_outcome: bool = False


class ExportBundle(_Request):
    """Write an audit bundle, of everything or of a period. The job's file is a ZIP of it."""

    roles = ("admin", "auditor")
    problem: ClassVar[None] = None
    kind: Literal["export"] = "export"
    start: AwareDatetime | None = Field(None, description="Cases with an event from this time on.")
    end: AwareDatetime | None = Field(None, description="Cases with an event before this time.")
    csv: bool = False

    def check(self) -> None:
        _check_period(self.start, self.end, "start")


class Archive(_Request):
    """Move the finished cases of a period to the archive."""

    roles = ("admin",)
    kind: Literal["archive"] = "archive"
    problem: str | None = Field(None, min_length=1)
    opened_from: AwareDatetime | None = None
    opened_before: AwareDatetime

    def check(self) -> None:
        _check_period(self.opened_from, self.opened_before, "opened_from")


class BringBack(_Request):
    """Store archived cases in the database again."""

    roles = ("admin",)
    kind: Literal["bring-back"] = "bring-back"
    problem: str | None = Field(None, min_length=1)
    opened_from: AwareDatetime | None = None
    opened_before: AwareDatetime | None = None
    case_id: str | None = Field(None, min_length=1)

    def check(self) -> None:
        _check_period(self.opened_from, self.opened_before, "opened_from")
        if self == BringBack():
            raise InputError("name a case, a problem or a period to bring back")


class ScoreFold(_Request):
    """One step of a retraining: fit from the row `start` on, and score one fold."""

    roles = ()
    kind: Literal["score-fold"] = "score-fold"
    problem: str = Field(min_length=1)
    start: int
    fold: int


Asked = (
    Compare
    | ReportShadow
    | ReportRollOut
    | Retrain
    | ExportTable
    | ExportBundle
    | Archive
    | BringBack
)
"""What a caller may ask for."""

Request = Asked | ScoreFold
KINDS: dict[str, type[Request]] = {
    each.model_fields["kind"].default: each for each in get_args(Request)
}
REQUESTS: TypeAdapter[Request] = TypeAdapter(Annotated[Request, Field(discriminator="kind")])
