"""The parts of FHIR resources that are read. They hold only what is used, so no more is stored.

Each element lists the members that are harmless to pass over, and notes the names of any others.
"""

from collections.abc import Collection
from functools import cache, cached_property
from typing import Any, ClassVar, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    ModelWrapValidatorHandler,
    PrivateAttr,
    StrictBool,
    StrictFloat,
    model_validator,
)
from pydantic.alias_generators import to_camel

# FHIR has an extension that changes the meaning be a modifierExtension, and those are refused.
_IN_ANY_ELEMENT = "id extension modifierExtension fhir_comments"
_IN_ANY_RESOURCE = "resourceType meta implicitRules language text contained"
_OF_A_PERSON = ("MR", "MRT", "PI", "PT", "PN", "SS", "NI", "HC", "DL", "PPN")  # table 0203


class _Element(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel)

    harmless: ClassVar[str] = ""
    _unknown: tuple[str, ...] = PrivateAttr(())

    @model_validator(mode="wrap")
    @classmethod
    def _note_unknown(cls, raw: Any, handler: ModelWrapValidatorHandler[Self]) -> Self:
        element = handler(raw)
        if isinstance(raw, dict):  # "_status" holds the extensions of "status"
            element._unknown = tuple(  # noqa: SLF001
                name[:60]
                for name, content in raw.items()
                if name.removeprefix("_") not in _known_names(cls) and content not in (None, [])
            )
        return element

    def unknown_elements(self, without: Collection[str] = ()) -> list[str]:
        """List the paths of the members, at any depth, that are neither read nor harmless."""
        paths = list(self._unknown)
        for name in sorted(self.model_fields_set.difference(without)):
            content = getattr(self, name)
            for part in content if isinstance(content, list) else [content]:
                if isinstance(part, _Element):
                    paths += (f"{to_camel(name)}.{path}" for path in part.unknown_elements())
        return paths


@cache
def _known_names(shape: type[_Element]) -> frozenset[str]:
    return frozenset(
        [*map(to_camel, shape.model_fields), *f"{_IN_ANY_ELEMENT} {shape.harmless}".split()]
    )


class _Coding(_Element):
    harmless = "version userSelected"

    system: str = ""
    code: str = ""
    display: str = ""


class Concept(_Element):
    coding: list[_Coding] = []
    text: str = ""


class Identifier(_Element):
    harmless = "use period assigner"

    system: str = ""
    value: str = ""
    type: Concept = Field(Concept(), exclude=True)

    @property
    def is_a_persons(self) -> bool:
        return any(each.code in _OF_A_PERSON for each in self.type.coding)


class Link(_Element):
    harmless = "display"

    reference: str = ""
    type: str = ""
    identifier: Identifier = Identifier()


class Meta(_Element):
    harmless = "source profile"

    version_id: str | int = ""
    last_updated: str = ""
    security: list[_Coding] = []
    tag: list[_Coding] = []

    def has_label(self, code: str) -> bool:
        return any(label.code == code for label in [*self.security, *self.tag])


class _Quantity(_Element):
    value: StrictFloat | None = None
    comparator: Literal["<", "<=", ">=", ">"] | None = None
    unit: str | None = None
    system: str | None = None
    code: str | None = None


class _Period(_Element):
    start: str = ""
    end: str = ""


class Component(_Element):
    harmless = "referenceRange"

    code: Concept
    value_quantity: _Quantity | None = None
    value_codeable_concept: Concept | None = None
    value_string: str | None = None
    value_integer: StrictBool | int | None = None  # or `true` would be read as 1
    value_boolean: StrictBool | None = None
    data_absent_reason: Concept | None = None
    interpretation: list[Concept] = []

    @property
    def value_names(self) -> list[str]:
        """The value[x] elements that it has, also those of types that are not read."""
        read = (name for name in Component.model_fields if getattr(self, name) is not None)
        return [name for name in [*map(to_camel, read), *self._unknown] if name.startswith("value")]

    @property
    def unread_value_names(self) -> list[str]:
        return [name for name in self._unknown if name.startswith("value")]


class _Collection(_Element):
    harmless = (
        "collector duration quantity method bodySite fastingStatusCodeableConcept "
        "fastingStatusDuration"
    )

    collected_date_time: str = ""
    collected_period: _Period = _Period()


class Specimen(_Element):
    harmless = (
        f"{_IN_ANY_RESOURCE} type subject receivedTime parent request processing container note"
    )

    meta: Meta = Meta()
    identifier: list[Identifier] = []
    accession_identifier: Identifier = Identifier()
    status: str = ""
    condition: list[Concept] = []
    collection: _Collection = _Collection()


class Observation(Component):
    harmless = (
        f"{_IN_ANY_RESOURCE} partOf category encounter performer note bodySite method "
        "referenceRange derivedFrom"
    )

    resource_type: Literal["Observation"]
    id: str = ""
    identifier: list[Identifier] = []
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
    focus: list[Link] = []
    device: Link = Link()
    effective_date_time: str = ""
    effective_instant: str = ""
    effective_period: _Period = _Period()
    issued: str = ""
    has_member: list[Link] = []
    component: list[Component] = []
    contained: list[dict[str, Any]] = []


class _Request(_Element):
    method: str = "POST"
    url: str = ""
    if_none_exist: str = ""
    if_match: str = ""
    if_none_match: str = ""
    modifier_extension: Any = None


class Entry(_Element):
    harmless = "link search response"

    full_url: str = ""
    resource: dict[str, Any] = {}
    request: _Request = _Request()
    modifier_extension: Any = None

    @property
    def is_observation(self) -> bool:
        return self.resource.get("resourceType") == "Observation"


class Bundle(_Element):
    harmless = "language identifier timestamp total link signature"

    resource_type: Literal["Bundle"]
    type: Literal["batch", "transaction", "collection", "searchset", "message"]
    meta: Meta = Meta()
    implicit_rules: Any = None
    entry: list[Entry] = []

    @cached_property
    def pointed_to(self) -> dict[str, dict[str, Any]]:
        """Its specimens and patients, by each name under which an Observation may point to them."""
        return {
            name: entry.resource
            for entry in self.entry
            if (kind := entry.resource.get("resourceType")) in ("Specimen", "Patient")
            for name in (entry.full_url, f"{kind}/{entry.resource.get('id')}")
            if name
        }

    @cached_property
    def _report_statuses(self) -> dict[str, str]:
        reports = (
            e.resource for e in self.entry if e.resource.get("resourceType") == "DiagnosticReport"
        )
        return {
            str(link.get("reference")): str(report.get("status"))
            for report in reports
            if isinstance(report.get("result"), list)
            for link in report["result"]
            if isinstance(link, dict)
        }

    def report_status_of(self, entry: Entry) -> str | None:
        """Return the status of the bundle's DiagnosticReport that lists an Observation, if any."""
        names = entry.full_url, f"Observation/{entry.resource.get('id')}"
        return next(filter(None, map(self._report_statuses.get, names)), None)
