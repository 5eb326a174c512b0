"""Reads Observations. These shapes hold only what is used, so nothing else can be stored."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, StrictBool, StrictFloat
from pydantic.alias_generators import to_camel

from probewise.cases.inputs import ResultStatus
from probewise.connectors.delivery import Part
from probewise.errors import InputError
from probewise.intake import coded
from probewise.wording import validated

_STATUSES: dict[str, ResultStatus] = {
    "registered": "preliminary",
    "preliminary": "preliminary",
    "final": "final",
    "amended": "corrected",
    "corrected": "corrected",
    "cancelled": "unobtainable",
    "entered-in-error": "withdrawn",
}


class _Element(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel)


class _Identifier(_Element):
    system: str = ""
    value: str = ""


class _Link(_Element):
    reference: str = ""
    identifier: _Identifier = _Identifier()


class _Coding(_Element):
    system: str = ""
    code: str = ""
    display: str = ""


class _Concept(_Element):
    coding: list[_Coding] = []
    text: str = ""


class _Quantity(_Element):
    value: StrictFloat | None = None
    comparator: Literal["<", "<=", ">=", ">"] | None = None
    unit: str | None = None
    code: str | None = None


class _Component(_Element):
    code: _Concept
    value_quantity: _Quantity | None = None
    value_codeable_concept: _Concept | None = None
    value_string: str | None = None
    value_integer: int | None = None
    value_boolean: StrictBool | None = None
    data_absent_reason: _Concept | None = None


class _Specimen(_Element):
    identifier: list[_Identifier] = []
    accession_identifier: _Identifier = _Identifier()


class _Observation(_Component):
    resource_type: Literal["Observation"]
    id: str = ""
    identifier: list[_Identifier] = []
    meta: dict[str, Any] = {}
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
    based_on: list[_Link] = []
    specimen: _Link = _Link()
    subject: _Link = _Link()
    device: _Link = _Link()
    effective_date_time: str = ""
    effective_instant: str = ""
    issued: str = ""
    component: list[_Component] = []
    contained: list[dict[str, Any]] = []


class _Entry(_Element):
    full_url: str = ""
    resource: dict[str, Any] = {}


class Bundle(_Element):
    resource_type: Literal["Bundle"]
    type: Literal["batch", "transaction", "collection", "searchset", "message"]
    entry: list[_Entry] = []

    def specimens(self) -> dict[str, Any]:
        """By each name under which an Observation may point to them."""
        found = [each for each in self.entry if each.resource.get("resourceType") == "Specimen"]
        return {
            name: e.resource
            for e in found
            for name in (e.full_url, f"Specimen/{e.resource.get('id')}")
            if name
        }


def part_of(resource: object, specimens: Mapping[str, Any]) -> Part:
    sent = validated(_Observation, resource, ["Observation"])
    # An Observation that has components may have no value of its own.
    own = (
        [sent]
        if not sent.component or sent.model_fields_set & set(_Component.model_fields) - {"code"}
        else []
    )
    part = Part(
        _names(sent, specimens), [_observation(each, sent) for each in [*own, *sent.component]]
    )
    if name := sent.id or next((f"{i.system}|{i.value}" for i in sent.identifier), ""):
        # An Observation keeps its id as its status changes, so only the same content is a repeat.
        content = [*part.names, *(each.model_dump_json() for each in part.observations)]
        part.identity = "fhir", name, str(sent.meta.get("versionId")), sent.issued, *content
    return part


def _names(sent: _Observation, specimens: Mapping[str, Any]) -> list[str]:
    def of(link: _Link) -> list[str]:
        return [
            name
            for name in (link.identifier.value, link.reference.rpartition("/")[2].lstrip("#"))
            if name
        ]

    contained = {
        f"#{r.get('id')}": r for r in sent.contained if r.get("resourceType") == "Specimen"
    }
    specimen = validated(
        _Specimen, {**specimens, **contained}.get(sent.specimen.reference, {}), ["Specimen"]
    )
    labelled = [i.value for i in [*specimen.identifier, specimen.accession_identifier] if i.value]
    # The subject may be a person, so it serves only where no specimen is named.
    sample = [*labelled, *of(sent.specimen)] or of(sent.subject)
    return [*sample, *(name for link in sent.based_on for name in of(link))]


def _observation(each: _Component, sent: _Observation) -> coded.Observation:
    codes = [name for c in each.code.coding if c.code for name in (c.code, f"{c.system}|{c.code}")]
    observation = coded.Observation(
        codes=codes or [each.code.text],
        status=_STATUSES.get(sent.status, "preliminary"),
        observed_at=_moment(sent.effective_date_time or sent.effective_instant),
        instrument=sent.device.identifier.value or sent.device.reference or None,
        unusable="the status is unknown" if sent.status == "unknown" else None,
    )
    if (quantity := each.value_quantity) and quantity.value is not None:
        observation.value = (
            f"{quantity.comparator}{quantity.value!r}" if quantity.comparator else quantity.value
        )
        observation.unit = quantity.code or quantity.unit
    elif concept := each.value_codeable_concept:
        texts = [
            *(c.code for c in concept.coding),
            *(c.display for c in concept.coding),
            concept.text,
        ]
        observation.value, *observation.synonyms = [text for text in texts if text] or [""]
    else:
        plain = (each.value_string, each.value_integer, each.value_boolean)
        observation.value = next((value for value in plain if value is not None), None)
    if observation.value is None and each.data_absent_reason:
        if observation.status == "corrected":
            observation.status = "withdrawn"
        elif observation.status == "final":
            is_coming = any(c.code == "temp-unknown" for c in each.data_absent_reason.coding)
            observation.status = "preliminary" if is_coming else "unobtainable"
    return observation


def _moment(text: str) -> datetime | None:
    """None for a bare date, which is too coarse to tell which of two results is later."""
    if "T" not in text:
        return None
    try:
        time = datetime.fromisoformat(text)
    except ValueError:
        time = None
    if time is None or not 1900 <= time.year <= 9000:
        raise InputError("is not a time", field="Observation.effective")
    return time.replace(tzinfo=time.tzinfo or UTC)
