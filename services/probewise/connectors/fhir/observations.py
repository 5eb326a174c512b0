"""Reads an Observation: what it tells intake, and the copy of it that is kept."""

import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime
from itertools import islice
from typing import Any
from urllib.parse import parse_qs

from probewise.cases.events import ResultStatus
from probewise.connectors.delivery import Group
from probewise.connectors.doubts import Doubt, apply_flags, set_unit, states_a_value
from probewise.connectors.fhir.conditions import Conditions, Criteria
from probewise.connectors.fhir.elements import (
    Bundle,
    Component,
    Entry,
    Link,
    Meta,
    Observation,
    Specimen,
)
from probewise.connectors.fhir.meanings import (
    codes_of,
    doubts_about_observation,
    doubts_about_value,
    path_of,
)
from probewise.connectors.fhir.resources import Resource
from probewise.connectors.patients import age_observation, sex_observation
from probewise.errors import InputError
from probewise.intake import coded
from probewise.intake.messages import read_time, within_the_calendar
from probewise.wording import listed, quoted, validated

_STATUSES: dict[str, ResultStatus] = {
    "registered": "preliminary",
    "preliminary": "preliminary",
    "final": "final",
    "amended": "corrected",
    "corrected": "corrected",
    "cancelled": "unobtainable",
    "entered-in-error": "withdrawn",
}
_MOST_DOUBTS = 50
_SEND_ALONE = "a contained Observation is not read; send it as an entry of its own"
_MODIFIERS = ("modifierExtension", "implicitRules")
_VALUE = set(Component.model_fields) - {"code"}
_KEPT = {
    "status",
    "code",
    "based_on",
    "device",
    "effective_date_time",
    "effective_instant",
    "effective_period",
}
_UCUM = re.compile(r"unitsofmeasure\.org|2\.16\.840\.1\.113883\.6\.8$|^ucum$", re.IGNORECASE)


@dataclass(frozen=True)
class Submission:
    sent: Observation
    group: Group
    is_update: bool  # it is meant to replace the Observation that has its id
    conditions: Conditions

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
        _refuse_hidden_observations(entry.resource)
        return None
    if unknown := [*bundle.unknown_elements(without={"entry"}), *entry.unknown_elements()]:
        raise InputError(f"{quoted(unknown[0])} is not understood", field="Bundle")
    _refuse_test_data(bundle.meta, "Bundle.meta")
    _refuse_modifiers({"implicitRules": bundle.implicit_rules}, "Bundle")
    _refuse_modifiers(entry.model_dump(exclude={"resource"}, by_alias=True), "Bundle.entry")
    request, resource = entry.request, entry.resource
    address = re.search(r"(?:^|/)Observation/([^/?]+)$", request.url)
    if method == "PUT" and address:
        resource = {"id": address[1], **resource}
        if resource["id"] != address[1]:
            raise InputError("is not the one in request.url", field="Observation.id")
    if "?" in request.url and method != "PUT":
        raise InputError("has a query; a POST states it in ifNoneExist", field="request.url")
    conditions = Conditions(
        Criteria.parse(request.if_none_exist, "ifNoneExist") if request.if_none_exist else None,
        Criteria.parse(request.url, "request.url") if "?" in request.url else None,
        request.if_match,
        request.if_none_match,
    )
    # Some senders number the entries of each Bundle from 1, so only a correction is an update.
    is_correction = resource.get("status") in ("amended", "corrected")
    is_update = method == "PUT" and (is_correction or bool(conditions))
    status = bundle.report_status_of(entry)
    return read(resource, conditions, bundle.pointed_to, status, is_update=is_update)


def read(
    resource: object,
    conditions: Conditions,
    in_bundle: Mapping[str, Any] | None = None,
    report_status: str | None = None,
    *,
    is_update: bool,
) -> Submission:
    """Read an Observation. `in_bundle` are the resources that it may point to, by name."""
    sent = validated(Observation, resource, ["Observation"])
    _refuse_test_data(sent.meta, "Observation.meta")
    _refuse_modifiers(resource, "Observation")
    _refuse_patients(sent)
    if any(link.reference.startswith("#") for link in sent.has_member):
        raise InputError(_SEND_ALONE, field="Observation.hasMember")
    has_own_value = bool(sent.value_names or sent.data_absent_reason)
    measured = [sent, *sent.component] if has_own_value or not sent.component else sent.component
    resources = {**(in_bundle or {}), **{f"#{each.get('id')}": each for each in sent.contained}}
    specimen = _checked_specimen(_pointed_to(sent.specimen, "Specimen", resources))
    identifiers = [*specimen.identifier, specimen.accession_identifier, sent.specimen.identifier]
    labels = [each.value for each in identifiers if each.value and not each.is_a_persons]
    observations, doubts, about_all = [], {}, list(doubts_about_observation(sent))[:_MOST_DOUBTS]
    for place, each in enumerate(measured):
        observations.append(observation := _observation(each, sent, specimen))
        doubts[place] = [*about_all]
        if states_a_value(observation):
            doubts[place] += _apply_interpretations(observation, each, sent)
            doubts[place] += islice(doubts_about_value(each, specimen, report_status), _MOST_DOUBTS)
    group = Group(
        observations=observations,
        doubts=doubts,
        patient=_about(_pointed_to(sent.subject, "Patient", resources), observations[0]),
        names={  # a specimen's id is only a server's number, which serves where it has no label
            "specimen": labels or _ids_in(sent.specimen),
            "subject": _ids_in(sent.subject),
            "order": [name for link in sent.based_on for name in _ids_in(link)],
        },
        specimen_is_senders_own=not labels,
        is_in_no_order=True,
    )
    return Submission(sent, group, is_update, conditions)


def _refuse_hidden_observations(resource: Mapping[str, Any]) -> None:
    """Refuse a resource of another kind that holds results, which would be lost with it."""
    contained = resource.get("contained")
    inner = (
        [each for each in contained if isinstance(each, dict)]
        if isinstance(contained, list)
        else []
    )
    if any(each.get("resourceType") == "Observation" for each in inner):
        raise InputError(_SEND_ALONE, field="contained")
    kind = str(resource.get("resourceType", ""))
    if kind == "Bundle":
        raise InputError("a Bundle within a Bundle is not read; post it alone", field="resource")
    if not kind or kind.strip().lower() == "observation":
        raise InputError("is missing or misspelt", field="resource.resourceType")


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
    if meta.has_label("HTEST"):
        raise InputError(
            "marks this as test data (HTEST), which must not change a case", field=field
        )


def _refuse_patients(sent: Observation) -> None:
    """Refuse a patient where a specimen or an order belongs, as its id could be a sample's."""
    for field, links in (("specimen", [sent.specimen]), ("basedOn", sent.based_on)):
        for link in links:
            is_patient = link.type == "Patient" or link.identifier.is_a_persons
            if is_patient or re.search(r"(?:^|/)Patient[/?]", link.reference):
                raise InputError("must not point to a Patient", field=f"Observation.{field}")


def _pointed_to(link: Link, kind: str, resources: Mapping[str, Any]) -> Mapping[str, Any]:
    """Find the resource of this kind that a link points to, or else return an empty one."""
    resource: Mapping[str, Any] = resources.get(_without_version(link.reference), {})
    return resource if resource.get("resourceType") == kind else {}


def _about(patient: Mapping[str, Any], measured: coded.Observation) -> list[coded.Observation]:
    """Read a Patient's sex, and their age on the day of an observation."""
    found = []
    if stated := patient.get("birthDate"):
        born = None
        with suppress(ValueError):
            born = date.fromisoformat(str(stated))
        days = measured.observed_at, measured.issued_at, datetime.now(UTC)
        found.append(age_observation(born, days, "Patient.birthDate"))
    if gender := patient.get("gender"):
        found.append(sex_observation(str(gender), "Patient.gender"))
    return found


def _checked_specimen(resource: Mapping[str, Any]) -> Specimen:
    _refuse_modifiers(resource, "Specimen")
    specimen = validated(Specimen, resource, ["Specimen"])
    _refuse_test_data(specimen.meta, "Specimen.meta")
    return specimen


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


def _observation(each: Component, sent: Observation, specimen: Specimen) -> coded.Observation:
    observation = coded.Observation(
        codes=_codes(each),
        status=_STATUSES.get(sent.status, "preliminary"),
        instrument=sent.device.identifier.value or sent.device.reference or None,
        unusable="the status is unknown" if sent.status == "unknown" else None,
    )
    if (quantity := each.value_quantity) and quantity.value is not None:
        observation.value = (
            f"{quantity.comparator}{quantity.value!r}" if quantity.comparator else quantity.value
        )
        is_ucum = bool(_UCUM.search(quantity.system or ""))
        code = quantity.code if is_ucum or not quantity.system else None
        set_unit(observation, code or "", quantity.unit or "", is_ucum=is_ucum)
        if quantity.code and not observation.unit:
            observation.unusable = "valueQuantity.system is not UCUM, and there is no unit in words"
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
    if states_a_value(observation) and len(each.value_names) > 1:
        observation.unusable = f"there is more than one value: {listed(each.value_names)}"
    elif each.unread_value_names and observation.status not in ("withdrawn", "unobtainable"):
        observation.unusable = f"{each.unread_value_names[0]} is not a type of value that is read"
    _read_times(observation, sent, specimen)
    if observation.value is None and each.data_absent_reason:
        if observation.status == "corrected":
            observation.status = "withdrawn"
        elif observation.status == "final":
            is_coming = any(c.code == "temp-unknown" for c in each.data_absent_reason.coding)
            observation.status = "preliminary" if is_coming else "unobtainable"
    return observation


def _apply_interpretations(
    observation: coded.Observation, each: Component, sent: Observation
) -> list[Doubt]:
    """Apply a value's own flags. Those of a panel do not say which component is off the scale."""
    doubts = apply_flags(
        observation, f"{path_of(each)}.interpretation", codes_of(each.interpretation)
    )
    if each is not sent and not sent.value_names:
        flags, part = codes_of(sent.interpretation), "Observation.interpretation"
        doubts += apply_flags(observation.model_copy(), part, flags)
        if {"<", ">"}.intersection(flags):
            doubts.append(Doubt(part, "does not say which component is off the scale"))
    return doubts


def _read_times(observation: coded.Observation, sent: Observation, specimen: Specimen) -> None:
    """Give an observation its own time, or else its specimen's, and the time of its issue.

    A period counts from its end, or from its start while it has no end.
    """

    def parsed(name: str, text: str) -> date | None:
        try:
            return within_the_calendar(read_time(text)) if text else None
        except ValueError:
            observation.unusable = f"{name} is not a time or a date, such as 2030-01-31T09:00:00Z"
            return None

    period, collection = sent.effective_period, specimen.collection
    start, end = parsed("effectivePeriod", period.start), parsed("effectivePeriod", period.end)
    effective = [
        parsed("effectiveDateTime", sent.effective_date_time),
        parsed("effectiveInstant", sent.effective_instant),
        end or start,
    ]
    stated = list(dict.fromkeys(filter(None, effective)))
    if len(stated) > 1:
        observation.unusable = "there is more than one effective[x], and their times differ"
    collected = (
        collection.collected_date_time
        or collection.collected_period.end
        or collection.collected_period.start
    )
    observation.observed_at = stated[0] if stated else parsed("Specimen.collection", collected)
    observation.issued_at = parsed("issued", sent.issued)
