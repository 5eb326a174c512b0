"""What outside systems send, and its translation into inputs under a problem's terms."""

import re
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from datetime import date, datetime
from typing import Annotated, Any, ClassVar, NamedTuple, Self

from pydantic import (
    AfterValidator,
    AwareDatetime,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    Strict,
    TypeAdapter,
    model_validator,
)

from probewise.cases.events import ResultStatus
from probewise.cases.history.chain import instant
from probewise.cases.inputs import Result
from probewise.cases.results.attempts import AnyResult
from probewise.cases.results.stated_times import as_utc, stated_text
from probewise.errors import InputError
from probewise.store.ids import digest
from probewise.store.repeats import Identity
from probewise.store.rows import CaseHeader
from probewise.terms.blanks import means_unobtainable
from probewise.terms.fields import Name
from probewise.terms.measured import read_value
from probewise.terms.problem import NameKind, Problem
from probewise.terms.values import Value
from probewise.wording import listed

_ANY_TIME = TypeAdapter(datetime)


def within_the_calendar(moment: date) -> date:
    if not 1900 <= moment.year <= 9000:
        raise ValueError("must be a time between the years 1900 and 9000")
    return moment


def read_time(raw: object) -> date:
    """Read a time as it is stated: with a zone, without one, or as only a date.

    It is in ISO 8601, or in any spelling that a table may have. A number counts the seconds or the
    milliseconds since 1970.
    """
    if isinstance(raw, date):
        return raw
    text = str(raw).strip()[:100]
    is_number = text.replace(".", "", 1).isdecimal()
    with suppress(ValueError):
        if re.fullmatch(r"\d{8}|\d{4}-\d\d-\d\d", text):
            return date.fromisoformat(text)
        if not is_number:
            return datetime.fromisoformat(text.upper())
        if len(text.partition(".")[0]) in (10, 13):
            return _ANY_TIME.validate_python(raw)
    if isinstance(raw, str) and (not is_number or len(text) in (12, 14)):
        from probewise.tables.times import one_as_iso  # which loads pandas

        with suppress(InputError, ValueError):
            iso = one_as_iso(text)
            return datetime.fromisoformat(iso) if "T" in iso else date.fromisoformat(iso)
    raise ValueError("is not a time such as 2030-01-31T09:00:00+01:00")


def not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("must not be blank")
    return text.strip()


Moment = Annotated[AwareDatetime, AfterValidator(within_the_calendar)]
StatedTime = Annotated[
    Annotated[datetime, Strict()] | Annotated[date, Strict()],
    BeforeValidator(read_time),
    AfterValidator(within_the_calendar),
]
Reference = Annotated[Name, AfterValidator(not_blank)]
Reason = Annotated[str, Field(min_length=1, max_length=2000), AfterValidator(not_blank)]
Sent = Annotated[
    Any, Field(json_schema_extra={"type": ["number", "string", "boolean", "null"]}, examples=[7.2])
]


class Message(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Opening(Message):
    kind: ClassVar[str] = "open"

    problem: Name
    reference: Reference | None = Field(
        None, description="Your name for the case, such as a barcode."
    )
    values: dict[str, Sent] = Field({}, description="Known at the start, and free of charge.")
    ordered: list[Name] = Field(
        [], description="Tests that someone else has ordered. The case waits for their results."
    )
    supersedes: Name | None = Field(None, description="The id of the case that this one reworks.")
    lot: Name | None = Field(None, description="On a line, a lot's first units get every test.")
    program: Name | None = Field(None, description="The name of the tester's program.")
    program_revision: Name | None = Field(
        None, description="Under another program or revision than the model's, every test runs."
    )

    def results(self, problem: Problem) -> list[Result]:
        return ResultMessage(values=self.values).results(problem) if self.values else []


class OpeningByResult(Opening):
    """The opening that intake makes for a result of today's practice, which has no case."""

    rehearsal: bool = False


class ResultMessage(Message):
    """A result: one value in `attribute` and `value`, or a panel's in `values`."""

    attribute: Name | None = None
    value: Sent = Field(None, description='A number, a bound such as "<0.01", or a category.')
    values: dict[str, Sent] | None = Field(None, description="null could not be obtained.")
    unit: Annotated[str, Field(max_length=200)] | None = None
    units: dict[str, Name] = Field({}, description="Units by attribute, for `values`.")
    status: ResultStatus = "final"
    id: Name | None = Field(None, description="Your id for this message, unique within the case.")
    order_id: Name | None = None
    observed_at: StatedTime | None = Field(
        None, description="Without an offset, or as a date, it is in the problem's time zone."
    )
    instrument: Name | None = None
    reason: Reason | None = Field(None, description="Why it is corrected or withdrawn.")

    @property
    def _may_be_empty(self) -> bool:
        return False

    @model_validator(mode="after")
    def _check(self) -> Self:
        has_one = self.attribute is not None and not self.values
        has_many = bool(self.values) and self.attribute is None and self.value is None
        if not (has_one or has_many or self._may_be_empty):
            raise ValueError("give either attribute and value, or values")
        return self

    def results(self, problem: Problem) -> list[Result]:
        if self.attribute is not None:
            problem.attribute(self.attribute, "attribute")
            if self.value is None and self.status in ("final", "preliminary", "corrected"):
                raise InputError(
                    "is missing; if there is none, send the status unobtainable", field="value"
                )
        sent = self.values or {str(self.attribute): self.value}
        if stray := self.units.keys() - sent.keys():
            raise InputError(f"no value is given for {listed(sorted(stray))}", field="units")
        return [self._result(problem, name, raw) for name, raw in sent.items()]

    def _result(self, problem: Problem, name: str, raw: object) -> Result:
        field = f"values.{name[:60]}" if self.values else "value"
        attribute, unit = problem.attribute(name, field), self.units.get(name) or self.unit
        is_blank = raw is None or means_unobtainable(attribute, raw)
        status = "unobtainable" if is_blank and self.status == "final" else self.status
        if is_blank and status == "corrected":
            raise InputError("a correction needs a value; withdrawn removes one", field=field)
        if isinstance(raw, dict | list):
            raise InputError(
                f"{name} takes one number or text, not a list or an object", field=field
            )
        value: Value = None
        if not is_blank and status not in ("unobtainable", "withdrawn"):
            try:
                value = read_value(problem, attribute, raw, unit)
            except InputError as error:
                raise error.within(field, "" if self.values else f"{name}: ") from None
        withdrawn_value: Value = None
        if raw is not None and status == "withdrawn":
            with suppress(InputError):  # it only helps to tell which attempt is meant
                withdrawn_value = read_value(problem, attribute, raw, unit)
        as_sent = raw == value and (not unit or unit == attribute.unit)
        # RFC 8785 has no form for an integer that a double cannot hold.
        original = str(raw) if isinstance(raw, int) and abs(raw) >= 2**53 else raw
        return Result(
            attribute=name,
            value=value,
            status=status,
            id=self.id,
            order_id=self.order_id,
            observed_at=self.observed_at and stated_text(self.observed_at),
            instrument=self.instrument,
            reason=self.reason,
            original=None if as_sent else {"value": original, "unit": unit},
            withdrawn_value=withdrawn_value,
        )


class Names(NamedTuple):
    """A message's references that may stand for a case."""

    of_sample: Sequence[str]  # if there are any, the case's reference must be among them
    others: Sequence[str] = ()  # such as the sender's order numbers, which may mean nothing here
    are_stated_as_references: bool = True


class Address(Message):
    """A message that names a case by `case_id`, by `order_id`, or by `reference`.

    A reference may need `problem` too.
    """

    case_id: Name | None = None
    problem: Name | None = None
    reference: Reference | None = None
    order_id: Name | None = Field(None, description="The order's id, or its short id.")
    id: Name | None = None
    failed: list[Name] | None = Field(
        None,
        description="Given if the tester has failed the unit: the tests that it blames, if any. "
        "The case then fails too, or goes to a person.",
    )

    @property
    def references(self) -> list[str]:
        return [self.reference] if self.reference else []

    @property
    def order_ids(self) -> list[str]:
        return [self.order_id] if self.order_id else []

    @property
    def is_recognisable(self) -> bool:
        """Whether another message with the same content is surely a second delivery."""
        return self.id is not None

    @property
    def depends_on_times(self) -> bool:
        """Whether it states a time, or withdraws a value, after which the times choose another."""
        return False

    def names(self, match_by: Collection[NameKind]) -> Names:
        return Names(self.references)

    @property
    def is_applied_whole(self) -> bool:
        """Whether the message, once held, stays so while any part of it is unusable."""
        return True

    def completed(self, problem: Problem, sent_before: Callable[[str], AnyResult | None]) -> Self:
        """Return the message with the values that it only refers to filled in.

        `sent_before` gives an attribute's last one.
        """
        return self

    def in_senders_zone(self) -> Self:
        """Return the message with its local times in the sender's zone, if it shows that."""
        return self

    def parts(self, problem: Problem) -> tuple[list[Self], list[str]]:
        """Split the message into parts that are used or held each on their own.

        The codes of the parts that are left out are returned too.
        """
        return [self], []

    def results(self, problem: Problem) -> list[Result]:
        raise NotImplementedError

    def attributes(self, problem: Problem) -> list[str]:
        """List the attributes whose values it would change, even if it cannot be read."""
        return []

    def identity(self, case: CaseHeader, results: list[Result]) -> Identity | None:
        """Return the identity of one part, given its results.

        Return None if a repeat cannot be told by an id.
        """
        if self.id is None:
            return None
        return Identity(digest("result", case.id, self.id), content_digest(results))

    def without_derived_id(self) -> Self:
        """Return the message without an id that a connector made up.

        A repair could not know to change such an id.
        """
        return self

    def body_of(self, parts: Sequence[Self]) -> Any:
        """Return these parts alone, as JSON data.

        None stands for the whole message, as it was sent.
        """
        return None


def content_digest(results: list[Result]) -> str:
    """Hash the content of results.

    The hash is stored, so it covers the same fields in every release. It takes a local time for
    UTC, as they all have, which also keeps it the same when the time zone is set.
    """
    fields = {"attribute", "value", "status", "id", "order_id", "observed_at", "instrument"}
    return digest(*sorted(_in_utc(each).model_dump_json(include=fields) for each in results))


def _in_utc(result: Result) -> Result:
    if result.observed_at is None:
        return result
    return result.model_copy(update={"observed_at": instant(as_utc(result.observed_at))})
