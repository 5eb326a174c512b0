"""Results as the connectors hand them over: under outside codes, each with its own status."""

from typing import ClassVar

from pydantic import Field

from probewise.cases.inputs import Result, ResultStatus
from probewise.errors import InputError
from probewise.intake.messages import Address, Message, Moment, Reference, ResultMessage, Sent
from probewise.learn.problem import Name, Problem
from probewise.learn.values import category_text, folded
from probewise.wording import validated


class Observation(Message):
    codes: list[str] = Field(description="Names for what was measured; the first known one counts.")
    value: Sent = None
    synonyms: list[str] = Field([], description="Other spellings of a coded value.")
    unit: str | None = None
    status: ResultStatus = "final"
    order_id: Name | None = None
    observed_at: Moment | None = None
    instrument: str | None = None
    unusable: str | None = Field(None, description="Why it cannot count. Remove it in a repair.")

    def attribute(self, problem: Problem) -> str | None:
        known = problem.attributes_by_code
        return next((known[folded(code)] for code in self.codes if folded(code) in known), None)

    def result(self, problem: Problem, name: str) -> Result:
        if self.unusable:
            raise InputError(self.unusable, field=name)
        attribute, value = problem.attributes[name], self.value
        for text in (
            map(category_text, [value, *self.synonyms])
            if value is not None and attribute.categories
            else ()
        ):
            if text in attribute.category_codes or folded(text) in attribute.codes_by_spelling:
                value = attribute.category_codes.get(text, text)
                break
        if value is None and self.status == "final":
            raise InputError("a final result has no value", field=name)
        about = self.model_dump(include={"unit", "status", "order_id", "observed_at", "instrument"})
        return validated(ResultMessage, {"values": {name: value}, **about}).results(problem)[0]


class CodedResults(Address):
    kind: ClassVar[str] = "coded"

    other_references: list[Reference] = Field([])
    observations: list[Observation]

    @property
    def references(self) -> list[str]:
        return [*super().references, *self.other_references]

    def results(self, problem: Problem) -> list[Result]:
        named = ((each, each.attribute(problem)) for each in self.observations)
        return [each.result(problem, name) for each, name in named if name]
