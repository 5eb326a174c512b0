"""A result that names its case itself, as in a batch, on the stream, or in a row of a file."""

from collections.abc import Sequence
from typing import Any, ClassVar, Self

from pydantic import Field, model_validator

from probewise.cases.inputs import Result
from probewise.errors import InputError
from probewise.intake.messages import Address, Message, ResultMessage, StatedTime, content_digest
from probewise.store.ids import digest
from probewise.store.repeats import Identity
from probewise.store.rows import CaseHeader
from probewise.terms.fields import Name
from probewise.terms.headings import Column, read_columns
from probewise.terms.problem import Problem
from probewise.terms.program import BinNumber

REHEARSAL = "rehearsal-"


class Log(Message):
    """What a tester's log says about one run of its program."""

    tester: Name = "tester"
    tested_at: StatedTime | None = Field(None, description="Of two runs, the later one stands.")
    lot: Name | None = None
    program: Name | None = None
    revision: Name | None = None
    bin: BinNumber | None = None
    soft_bin: BinNumber | None = None
    running_number: bool = Field(
        False,
        description="The reference only counts the units of one pass. If it has a case already, "
        "this may be another device, and is held.",
    )


class AddressedResult(ResultMessage, Address):
    kind: ClassVar[str] = "result"

    partial: bool = Field(
        False,
        description="Each value counts or is held on its own. Its name may be in any letter case, "
        "be one of the attribute's codes, and end with a unit in brackets. `NAME unit` gives the "
        "unit of NAME. Others are skipped.",
    )
    unreadable: dict[str, str] = Field(
        {}, description="By name, why a value must be held. Remove it in a repair."
    )
    log: Log | None = Field(
        None,
        description="Given if the values are all that a tester has logged of a unit. If the "
        "problem has a program, they then open the unit's case, unless someone else has.",
    )
    rehearsal: bool = Field(
        False,
        description="The values are of a past case. They open a case in shadow, also if the model "
        f"is live. The reference must start with `{REHEARSAL}`.",
    )

    @model_validator(mode="after")
    def _check_rehearsal(self) -> Self:
        is_apart = (self.reference or "").startswith(REHEARSAL) and self.problem and not self.log
        if self.rehearsal and not is_apart:
            raise ValueError(f"a rehearsal needs its problem, and a reference such as {REHEARSAL}1")
        return self

    @property
    def is_applied_whole(self) -> bool:
        return not self.partial

    @property
    def depends_on_times(self) -> bool:
        return self.observed_at is not None or self.status == "withdrawn"

    @property
    def _may_be_empty(self) -> bool:
        return self.failed is not None and self.value is None

    def parts(self, problem: Problem) -> tuple[list[Self], list[str]]:
        if self.attribute is None and not self.values:
            return [], []
        if not self.partial:
            return [self], []
        if self.attribute is not None:
            name = problem.attribute_coded(self.attribute) or self.attribute
            unreadable = {name: "; ".join(self.unreadable.values())} if self.unreadable else {}
            return [self.model_copy(update={"attribute": name, "unreadable": unreadable})], []
        columns, skipped = read_columns(problem, self.values or {}, self.units)
        parts = [self._part(heading, column) for heading, column in columns.items()]
        # A row of which nothing is known is held, and not accepted as an empty one.
        return (parts, skipped) if parts else ([self], [])

    def _part(self, heading: str, column: Column) -> Self:
        assert self.values
        name, unit = column.name, column.unit
        why = column.doubt or self.unreadable.get(heading)
        return self.model_copy(
            update={
                "values": {name: self.values[heading]},
                "units": {name: unit} if unit else {},
                "unreadable": {name: why} if why else {},
            }
        )

    def results(self, problem: Problem) -> list[Result]:
        for name, reason in self.unreadable.items():
            if name == self.attribute or name in (self.values or ()):
                raise InputError(reason, field=f"values.{name[:60]}" if self.values else "value")
        return super().results(problem)

    def attributes(self, problem: Problem) -> list[str]:
        named = [] if self.status == "preliminary" else self.values or [self.attribute]
        return [name for name in problem.attributes if name in named]

    def identity(self, case: CaseHeader, results: list[Result]) -> Identity | None:
        if self.id is None or not (self.partial and self.values):
            return super().identity(case, results)
        key = digest("result", case.id, self.id, *self.values)
        return Identity(key, content_digest(results))

    def body_of(self, parts: Sequence[Self]) -> Any:
        if not (self.partial and self.values and parts):
            return None
        merged = {
            field: {name: each for part in parts for name, each in getattr(part, field).items()}
            for field in ("values", "units", "unreadable")
        }
        return self.model_copy(update=merged).model_dump(mode="json", exclude_defaults=True)
