"""The parts of FHIR resources that are read. They hold only what is used, so no more is stored."""

from functools import cached_property
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, StrictBool, StrictFloat
from pydantic.alias_generators import to_camel


class _Element(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel)


class _Identifier(_Element):
    system: str = ""
    value: str = ""


class Link(_Element):
    reference: str = ""
    type: str = ""
    identifier: _Identifier = _Identifier()


class _Coding(_Element):
    system: str = ""
    code: str = ""
    display: str = ""


class _Concept(_Element):
    coding: list[_Coding] = []
    text: str = ""


class Meta(_Element):
    version_id: str | int = ""
    last_updated: str = ""
    security: list[_Coding] = []
    tag: list[_Coding] = []

    @property
    def is_test_data(self) -> bool:
        return any(label.code == "HTEST" for label in [*self.security, *self.tag])


class _Quantity(_Element):
    value: StrictFloat | None = None
    comparator: Literal["<", "<=", ">=", ">"] | None = None
    unit: str | None = None
    system: str | None = None
    code: str | None = None


class Component(_Element):
    code: _Concept
    value_quantity: _Quantity | None = None
    value_codeable_concept: _Concept | None = None
    value_string: str | None = None
    value_integer: int | None = None
    value_boolean: StrictBool | None = None
    data_absent_reason: _Concept | None = None


class Specimen(_Element):
    identifier: list[_Identifier] = []
    accession_identifier: _Identifier = _Identifier()


class Observation(Component):
    resource_type: Literal["Observation"]
    id: str = ""
    identifier: list[_Identifier] = []
    meta: Meta = Meta()
    status: Literal[
        "registered",
        "preliminary",
        "final",
        "amended",
        "corrected",
        "cancelled",
        "entered-in-error",
        "unknown",
    ]
    based_on: list[Link] = []
    specimen: Link = Link()
    subject: Link = Link()
    device: Link = Link()
    effective_date_time: str = ""
    effective_instant: str = ""
    issued: str = ""
    component: list[Component] = []
    contained: list[dict[str, Any]] = []


class _Request(_Element):
    method: str = "POST"
    url: str = ""
    modifier_extension: Any = None


class Entry(_Element):
    full_url: str = ""
    resource: dict[str, Any] = {}
    request: _Request = _Request()
    modifier_extension: Any = None

    @property
    def is_observation(self) -> bool:
        return self.resource.get("resourceType") == "Observation"


class Bundle(_Element):
    resource_type: Literal["Bundle"]
    type: Literal["batch", "transaction", "collection", "searchset", "message"]
    meta: Meta = Meta()
    implicit_rules: Any = None
    entry: list[Entry] = []

    @cached_property
    def specimens(self) -> dict[str, Any]:
        """The bundle's specimens, by each name under which an Observation may point to them."""
        found = [each for each in self.entry if each.resource.get("resourceType") == "Specimen"]
        return {
            name: e.resource
            for e in found
            for name in (e.full_url, f"Specimen/{e.resource.get('id')}")
            if name
        }
