"""A result that names its case itself, as in a batch, on the stream, or in a row of a file."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any, ClassVar, Self

from pydantic import Field

from probewise.cases.inputs import Result
from probewise.errors import InputError
from probewise.intake.messages import Address, ResultMessage, content_digest
from probewise.learn.problem import Problem
from probewise.store.ids import digest
from probewise.store.repeats import Identity
from probewise.store.rows import CaseHeader

_WITH_UNIT = re.compile(r"(.+?) ?(?:\((.+)\)|\[(.+)\])")


class AddressedResult(ResultMessage, Address):
    kind: ClassVar[str] = "result"

    partial: bool = Field(
        False,
        description="Each value counts or is held on its own. Its name may be in any letter case, "
        "be one of the attribute's codes, and end with a unit in brackets. Others are skipped.",
    )
    unreadable: dict[str, str] = Field(
        {}, description="By name, why a value must be held. Remove it in a repair."
    )

    @property
    def is_applied_whole(self) -> bool:
        return not self.partial

    def parts(self, problem: Problem) -> tuple[list[Self], list[str]]:
        if not self.partial:
            return [self], []
        if self.attribute is not None:
            name = problem.attribute_coded(self.attribute) or self.attribute
            unreadable = {name: "; ".join(self.unreadable.values())} if self.unreadable else {}
            return [self.model_copy(update={"attribute": name, "unreadable": unreadable})], []
        meant = {sent: _attribute_and_unit(problem, sent) for sent in self.values or ()}
        uses = Counter(name for name, _ in meant.values())
        parts = [
            self._part(sent, name, unit, is_alone=uses[name] == 1)
            for sent, (name, unit) in meant.items()
            if name
        ]
        # A row of which nothing is known is held, and not accepted as an empty one.
        return (parts, [s for s, (name, _) in meant.items() if not name]) if parts else ([self], [])

    def _part(self, sent: str, name: str, unit: str | None, *, is_alone: bool) -> Self:
        """One value, under the attribute's own name unless another value claims that too."""
        assert self.values
        key, unit = name if is_alone else sent, self.units.get(sent) or unit
        why = self.unreadable.get(sent) if is_alone else f"another value is for {name} too"
        return self.model_copy(
            update={
                "values": {key: self.values[sent]},
                "units": {key: unit} if unit else {},
                "unreadable": {key: why} if why else {},
            }
        )

    def results(self, problem: Problem) -> list[Result]:
        for name, reason in self.unreadable.items():
            if name == self.attribute or name in (self.values or ()):
                raise InputError(reason, field=f"values.{name[:60]}" if self.values else "value")
        return super().results(problem)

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


def _attribute_and_unit(problem: Problem, sent: str) -> tuple[str | None, str | None]:
    name, heading = problem.attribute_coded(sent), _WITH_UNIT.fullmatch(sent)
    if name or not heading:
        return name, None
    name = problem.attribute_coded(heading[1])
    # Without a declared unit, nothing tells "glucose (mg/dL)" from "glucose (flag)".
    return (
        (name, heading[2] or heading[3]) if name and problem.attributes[name].unit else (None, None)
    )
