"""Reads an Observation: what it tells intake, and the copy of it that is kept."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any
from urllib.parse import parse_qs

from probewise.cases.events import ResultStatus
from probewise.connectors.delivery import Group
from probewise.connectors.fhir.elements import (
    Bundle,
    Component,
    Entry,
    Link,
    Meta,
    Observation,
    Specimen,
)
from probewise.connectors.fhir.resources import Resource
from probewise.errors import InputError
from probewise.intake import coded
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
_MODIFIERS = ("modifierExtension", "implicitRules")
_VALUE = set(Component.model_fields) - {"code"}
_KEPT = {"status", "code", "based_on", "device", "effective_date_time", "effective_instant"}


@dataclass(frozen=True)
class Submission:
    sent: Observation
    group: Group
    is_update: bool  # it is meant to replace the Observation that has its id

    def copy(self, skipped: Collection[str]) -> Resource:
        """Copy the Observation without its id, its subject, and the values that no problem uses."""
        sent, labels = self.sent, self.group.names["specimen"]
        own, *components = (_codes(each)[0] not in skipped for each in [sent, *sent.component])
        kept: dict[str, Any] = dict.fromkeys(_KEPT | (_VALUE if own else set()), True)
        kept["component"] = {position for position, is_used in enumerate(components) if is_used}
        copy = sent.model_dump(
            include=kept | {"specimen": True}, by_alias=True, exclude_defaults=True
        )
        if not (self.group.specimen_is_senders_own or sent.specimen.identifier.value):
            copy["specimen"] = {
                "identifier": {"value": labels[0]}
            }  # what it pointed to is not kept
        return {name: each for name, each in copy.items() if each not in ([], {})}


def read_entry(entry: Entry, bundle: Bundle) -> Submission | None:
    """Read a bundle's entry as an Observation, or return None for another kind of resource."""
    method = entry.request.method.upper()
    if method not in ("POST", "PUT"):
        raise InputError(
            f"{quoted(entry.request.method)} is not supported; to withdraw an Observation, send it "
            "with the status entered-in-error",
            field="request.method",
        )
    if not entry.is_observation:
        return None
    _refuse_test_data(bundle.meta, "Bundle.meta")
    _refuse_modifiers({"implicitRules": bundle.implicit_rules}, "Bundle")
    _refuse_modifiers(entry.model_dump(exclude={"resource"}, by_alias=True), "Bundle.entry")
    address = re.search(r"(?:^|/)Observation/([^/?]+)$", entry.request.url)
    resource = (
        {"id": address[1], **entry.resource} if method == "PUT" and address else entry.resource
    )
    # Some senders number the entries of each Bundle from 1, so only a correction is an update.
    is_update = method == "PUT" and resource.get("status") in ("amended", "corrected")
    return read(resource, bundle.specimens, is_update=is_update)


def read(resource: object, specimens: Mapping[str, Any], *, is_update: bool) -> Submission:
    sent = validated(Observation, resource, ["Observation"])
    _refuse_test_data(sent.meta, "Observation.meta")
    _refuse_modifiers(resource, "Observation")
    has_own_value = bool(sent.model_fields_set & _VALUE)
    measured = [sent, *sent.component] if has_own_value or not sent.component else sent.component
    _refuse_patients(sent)
    labels = _specimen_labels(sent, specimens)
    group = Group(
        observations=[_observation(each, sent) for each in measured],
        names={
            "specimen": labels or _ids_in(sent.specimen),
            "subject": _ids_in(sent.subject),
            "order": [name for link in sent.based_on for name in _ids_in(link)],
        },
        specimen_is_senders_own=not labels,
    )
    return Submission(sent, group, is_update)


def _refuse_modifiers(document: object, field: str) -> None:
    """Refuse FHIR's modifier elements.

    They can change what the rest means, so FHIR forbids using it without knowing them.
    """
    unseen = [document]
    while unseen:
        part = unseen.pop()
        if isinstance(part, list):
            unseen += part
        elif isinstance(part, dict):
            unseen += part.values()
            for name in filter(part.get, _MODIFIERS):
                first = part[name][0] if isinstance(part[name], list) else part[name]
                url = first.get("url") if isinstance(first, dict) else first
                raise InputError(
                    f"has the unknown {name} {quoted(url)}, which may change its meaning",
                    field=field,
                )


def _refuse_test_data(meta: Meta, field: str) -> None:
    if meta.is_test_data:
        raise InputError(
            "marks this as test data (HTEST), which must not change a case", field=field
        )


def _refuse_patients(sent: Observation) -> None:
    """Refuse a patient where a specimen or an order belongs, as its id could be a sample's."""
    for field, links in (("specimen", [sent.specimen]), ("basedOn", sent.based_on)):
        for link in links:
            if link.type == "Patient" or re.search(r"(?:^|/)Patient[/?]", link.reference):
                raise InputError("must not point to a Patient", field=f"Observation.{field}")


def _specimen_labels(sent: Observation, specimens: Mapping[str, Any]) -> list[str]:
    """List a specimen's identifiers.

    Its id is only a server's number, which serves where there are none.
    """
    contained = {
        f"#{r.get('id')}": r for r in sent.contained if r.get("resourceType") == "Specimen"
    }
    pointer = _without_version(sent.specimen.reference)
    resource = contained.get(pointer) or specimens.get(pointer, {})
    _refuse_modifiers(resource, "Specimen")
    specimen = validated(Specimen, resource, ["Specimen"])
    identifiers = [*specimen.identifier, specimen.accession_identifier, sent.specimen.identifier]
    return [each.value for each in identifiers if each.value]


def _ids_in(link: Link) -> list[str]:
    path, _, query = _without_version(link.reference).partition("?")
    if query:  # a conditional reference, such as Specimen?identifier=SYSTEM|VALUE
        ids = [token.rpartition("|")[2] for token in parse_qs(query).get("identifier", ())]
    else:  # "#1" is a place in this resource, and no name
        ids = [] if path.startswith("#") else [path.rpartition("/")[2]]
    return list(filter(None, [link.identifier.value, *ids]))


def _without_version(reference: str) -> str:
    return re.sub(r"/_history/[^/]*$", "", reference)


def _codes(each: Component) -> list[str]:
    codes = [name for c in each.code.coding if c.code for name in (c.code, f"{c.system}|{c.code}")]
    return codes or [each.code.text]


def _observation(each: Component, sent: Observation) -> coded.Observation:
    observation = coded.Observation(
        codes=_codes(each),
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
            *(f"{c.system}|{c.code}" for c in concept.coding if c.system and c.code),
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
    """Read a time.

    A bare date gives None, since it is too coarse to tell which of two results is later.
    """
    if "T" not in text:
        return None
    try:
        time = datetime.fromisoformat(text)
    except ValueError:
        time = None
    if time is None or not 1900 <= time.year <= 9000:
        raise InputError("is not a time", field="Observation.effective")
    return time.replace(tzinfo=time.tzinfo or UTC)
