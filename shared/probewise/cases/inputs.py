"""What can happen to a case. Inputs wait in the inbox in this form, already validated."""

from collections.abc import Iterable, Iterator
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, TypeAdapter

from probewise.cases.events import ResultStatus, StationMode, UnitRecord
from probewise.cases.releases import SECOND_RELEASE
from probewise.terms.values import Value


class Result(BaseModel):
    attribute: str
    value: Value = None  # in the declared unit and spelling
    status: ResultStatus = "final"
    id: str | None = None  # of the message
    order_id: str | None = None
    observed_at: str | None = None  # in a form of `results/stated_times.py`
    issued_at: str | None = None  # when it was analysed or reported
    instrument: str | None = None
    original: dict[str, Any] | None = None  # the value and unit as sent, if they differ
    observation_id: str | None = None  # the sender's name for the attempt, kept when it corrects it
    reason: str | None = None  # a person's, as for a correction
    withdrawn_value: Value = None  # the value that a withdrawal quotes


class Results(BaseModel):
    kind: Literal["results"] = "results"
    results: list[Result]
    held: list[str] = []  # attributes for which the message had a value that could not be used
    failed: list[str] | None = None  # the tests that the tester blames, if it has failed the unit


class Early(BaseModel):
    """Results that were held until their case opened."""

    actor: str
    received_at: str
    results: list[Result]
    held: list[str] = []
    failed: list[str] | None = None


class Arm(BaseModel):
    """Whether a case follows a model or today's practice. The fields are those of its opening."""

    shadow: bool = False
    rehearsal: bool = False
    on_trial: int | None = None
    live_share: float | None = None


class _Opens(BaseModel):
    supersedes: str | None = None
    lot: str | None = None
    all_tests_because: str | None = None
    arm: Arm = Arm()


class Open(_Opens):
    kind: Literal["open"] = "open"
    results: list[Result] = []
    early: list[Early] = []
    ordered: list[str] = []  # tests that someone else has ordered
    by_result: bool = False


class Step(BaseModel):
    test: str
    results: list[Result]
    shared_by: int | None = None  # the units of its touchdown that got the test
    decides: bool = True  # or else it is known that the model would only wait for its round


class Report(_Opens):
    """A station's report of what it has done with a case that it decided itself.

    It opens the case, and has either a `record`, or `results` and `steps`.
    """

    kind: Literal["report"] = "report"
    id: str  # that the draw goes by: the report's own, or its touchdown's
    station: str
    tested_at: str
    revision: int
    mode: StationMode = None
    software: str = SECOND_RELEASE  # which did not say
    results: list[Result] = []  # known at the start
    steps: list[Step] = []
    label: str | None = None
    interrupted: str | None = None  # why the station gave no answer
    record: UnitRecord | None = None


class LoggedUnit(_Opens):
    """What a tester that follows the plan has logged of one unit. It opens the case."""

    kind: Literal["log"] = "log"
    station: str
    tested_at: str
    results: Results
    fully_tested: bool  # the tester has run tests that the plan skips
    bins: dict[str, int] = {}


class OutsideOrder(BaseModel):
    """Word that someone else has ordered tests for the sample, or has cancelled them."""

    kind: Literal["outside-order"] = "outside-order"
    tests: list[str]
    is_cancelled: bool = False


class Check(BaseModel):
    """A request to look for what is overdue, and for orders that cannot or need not be run."""

    kind: Literal["check"] = "check"


class Claim(BaseModel):
    kind: Literal["claim"] = "claim"
    order_id: str
    station: str
    until: str


class Refusal(BaseModel):
    """The lab's answer that it will not run an order."""

    kind: Literal["refusal"] = "refusal"
    order_id: str
    reason: str


class Label(BaseModel):
    kind: Literal["label"] = "label"
    label: str
    reason: str


class AddOrder(BaseModel):
    kind: Literal["order"] = "order"
    test: str
    reason: str


class Confirm(BaseModel):
    kind: Literal["confirm"] = "confirm"
    attribute: str
    value: Value  # the one that the person saw
    reason: str


class Cancel(BaseModel):
    kind: Literal["cancel"] = "cancel"
    reason: str


class Supersede(BaseModel):
    kind: Literal["supersede"] = "supersede"
    by: str


class Outcome(BaseModel):
    kind: Literal["outcome"] = "outcome"
    label: str


class GivenLabel(BaseModel):
    """The label that today's practice has given to a case in shadow, at some earlier time."""

    kind: Literal["given-label"] = "given-label"
    label: str


Request = Label | AddOrder | Confirm | Cancel
"""What only a person asks for."""
Opening = Open | Report | LoggedUnit
Input = (
    Opening
    | Results
    | OutsideOrder
    | Check
    | Claim
    | Refusal
    | Request
    | Supersede
    | Outcome
    | GivenLabel
)
INPUT: TypeAdapter[Input] = TypeAdapter(Annotated[Input, Field(discriminator="kind")])


def results_in(waiting: Iterable[Input]) -> Iterator[Result]:
    """Yield the results that some inputs bring, in turn."""
    for given in waiting:
        if isinstance(given, Open):
            yield from (result for early in given.early for result in early.results)
        if isinstance(given, Open | Results):
            yield from given.results
        if isinstance(given, LoggedUnit):
            yield from given.results.results
