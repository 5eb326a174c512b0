"""Reads Observations. These shapes hold only what is used, so nothing else can be stored."""

import re
from collections.abc import Mapping
from datetime import UTC, datetime
from functools import cached_property
from typing import Any, Literal
from urllib.parse import parse_qs

from pydantic import BaseModel, ConfigDict, StrictBool, StrictFloat
from pydantic.alias_generators import to_camel

from probewise.cases.events import ResultStatus
from probewise.connectors.delivery import Group
from probewise.errors import InputError
from probewise.intake import coded
from probewise.store.ids import digest
from probewise.wording import quoted, validated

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


class _Meta(_Element):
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
    meta: _Meta = _Meta()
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


class _Request(_Element):
    method: str = "POST"


class Entry(_Element):
    full_url: str = ""
    resource: dict[str, Any] = {}
    request: _Request = _Request()

    @property
    def is_observation(self) -> bool:
        return self.resource.get("resourceType") == "Observation"


class Bundle(_Element):
    resource_type: Literal["Bundle"]
    type: Literal["batch", "transaction", "collection", "searchset", "message"]
    meta: _Meta = _Meta()
    entry: list[Entry] = []

    @cached_property
    def specimens(self) -> dict[str, Any]:
        """By each name under which an Observation may point to them."""
        found = [each for each in self.entry if each.resource.get("resourceType") == "Specimen"]
        return {
            name: e.resource
            for e in found
            for name in (e.full_url, f"Specimen/{e.resource.get('id')}")
            if name
        }


def group_of_entry(entry: Entry, bundle: Bundle) -> Group | None:
    """None for another kind of resource."""
    if entry.request.method.upper() not in ("POST", "PUT"):
        raise InputError(
            f"{quoted(entry.request.method)} is not supported; to withdraw an Observation, send it "
            "with the status entered-in-error",
            field="request.method",
        )
    if not entry.is_observation:
        return None
    _refuse_test_data(bundle.meta, "Bundle.meta")
    return group_of(entry.resource, bundle.specimens)


def group_of(resource: object, specimens: Mapping[str, Any]) -> Group:
    sent = validated(_Observation, resource, ["Observation"])
    _refuse_test_data(sent.meta, "Observation.meta")
    has_own_value = bool(sent.model_fields_set & set(_Component.model_fields) - {"code"})
    measured = [sent, *sent.component] if has_own_value or not sent.component else sent.component
    observation_id, labels = _observation_id(sent), _specimen_labels(sent, specimens)
    version = str(sent.meta.version_id), sent.meta.last_updated, sent.issued
    return Group(
        observations=[_observation(each, sent) for each in measured],
        names={
            "specimen": labels or _ids_in(sent.specimen),
            "subject": _ids_in(sent.subject),
            "order": [name for link in sent.based_on for name in _ids_in(link)],
        },
        specimen_is_senders_own=not labels,
        identity=("fhir", observation_id, *version) if observation_id else (),
    )


def _refuse_test_data(meta: _Meta, field: str) -> None:
    if meta.is_test_data:
        raise InputError(
            "marks this as test data (HTEST), which must not change a case", field=field
        )


def _observation_id(sent: _Observation) -> str | None:
    """A digest, since an identifier can be of any length, and may tell who the patient is."""
    name = sent.id or next((f"{i.system}|{i.value}" for i in sent.identifier if i.value), "")
    return digest(name) if name else None


def _specimen_labels(sent: _Observation, specimens: Mapping[str, Any]) -> list[str]:
    """Its identifiers. Its id is only a server's number, which serves where there are none."""
    contained = {
        f"#{r.get('id')}": r for r in sent.contained if r.get("resourceType") == "Specimen"
    }
    pointer = _without_version(sent.specimen.reference)
    specimen = validated(
        _Specimen, contained.get(pointer) or specimens.get(pointer, {}), ["Specimen"]
    )
    identifiers = [*specimen.identifier, specimen.accession_identifier, sent.specimen.identifier]
    return [each.value for each in identifiers if each.value]


def _ids_in(link: _Link) -> list[str]:
    path, _, query = _without_version(link.reference).partition("?")
    if query:  # a conditional reference, such as Specimen?identifier=SYSTEM|VALUE
        ids = [token.rpartition("|")[2] for token in parse_qs(query).get("identifier", ())]
    else:  # "#1" is a place in this resource, and no name
        ids = [] if path.startswith("#") else [path.rpartition("/")[2]]
    return list(filter(None, [link.identifier.value, *ids]))


def _without_version(reference: str) -> str:
    return re.sub(r"/_history/[^/]*$", "", reference)


def _observation(each: _Component, sent: _Observation) -> coded.Observation:
    codes = [name for c in each.code.coding if c.code for name in (c.code, f"{c.system}|{c.code}")]
    observation = coded.Observation(
        codes=codes or [each.code.text],
        status=_STATUSES.get(sent.status, "preliminary"),
        observed_at=_moment(sent.effective_date_time or sent.effective_instant),
        instrument=sent.device.identifier.value or sent.device.reference or None,
        observation_id=_observation_id(sent),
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
