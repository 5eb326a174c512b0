"""Writes FHIR resources."""

import json
from collections.abc import Iterable
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

from probewise.cases.history.chain import instant
from probewise.cases.short_ids import short_id
from probewise.cases.state import Case
from probewise.connectors.outgoing import CodedOrder
from probewise.deciding.basis import label_text
from probewise.store.rows import ObservationRow
from probewise.terms.problem import Problem
from probewise.terms.values import Value, read_number

Resource = dict[str, Any]
REQUEST_STATUSES = {
    "open": "active",
    "fulfilled": "completed",
    "cancelled": "revoked",
    "expired": "revoked",
}
_FOR_ANY_CASE = {"_id": "token", "category": "token", "specimen": "reference"}
SEARCHES = {
    "Observation": {"_id": "token"},
    "ServiceRequest": _FOR_ANY_CASE | dict.fromkeys(("status", "code", "requisition"), "token"),
    "DiagnosticReport": _FOR_ANY_CASE,
}
"""The parameters by which each kind of resource is found, with their types."""


def observation(row: ObservationRow) -> Resource:
    return {"resourceType": "Observation", **identity_of(row), **json.loads(row.body)}


def identity_of(row: ObservationRow) -> Resource:
    return {"id": row.id, "meta": {"versionId": str(len(row.versions))}}


def entity_tag(row: ObservationRow) -> str:
    return f'W/"{len(row.versions)}"'


def _concept(code: str, text: str) -> Resource:
    """Build a CodeableConcept. `code` may be SYSTEM|CODE."""
    system, _, bare = code.rpartition("|")
    return {"coding": [{"code": bare} | ({"system": system} if system else {})], "text": text}


def outcome(issues: Iterable[tuple[str, str, str]]) -> Resource:
    """Build an OperationOutcome from issues of the form (severity, code, text)."""
    listed = [
        {"severity": severity, "code": code, "diagnostics": text} for severity, code, text in issues
    ]
    return {"resourceType": "OperationOutcome", "issue": listed}


def service_request(coded: CodedOrder) -> Resource:
    order, sample = coded.order, {"identifier": {"value": coded.reference}}
    due = {"occurrencePeriod": {"end": instant(order.deadline)}} if order.deadline else {}
    return {
        "resourceType": "ServiceRequest",
        "id": order.id,
        "identifier": [{"value": short_id(order.id)}],
        "requisition": {"value": order.case_id},
        "status": REQUEST_STATUSES[order.status],
        "intent": "order",
        "category": [{"text": order.problem}],
        "code": _concept(coded.code, order.test),
        "subject": sample,
        "specimen": [sample],
        "authoredOn": instant(order.placed_at),
        **due,
    }


def diagnostic_report(case: Case, status: str, problem: Problem) -> Resource:
    """Build a case's DiagnosticReport.

    `status` is the case's. The values that count are contained Observations.
    """
    sample = {"identifier": {"value": case.reference or case.id}}
    label = None if case.superseded_by else case.label
    values = [
        _observation(f"v{n}", *item, problem) for n, item in enumerate(case.values.items(), 1)
    ]
    report = {
        "resourceType": "DiagnosticReport",
        "id": case.id,
        "contained": values,
        "basedOn": [{"reference": f"ServiceRequest/{order.id}"} for order in case.orders],
        "status": _report_status(case, status),
        "code": {"text": case.problem},
        "subject": sample,
        "issued": case.updated_at,
        "specimen": [sample],
        "result": [{"reference": f"#{value['id']}"} for value in values],
        "conclusion": label_text(label, case.basis),
        "conclusionCode": label and [{"text": label}],
    }
    return {key: value for key, value in report.items() if value}  # FHIR allows nothing empty


def _report_status(case: Case, status: str) -> str:
    if case.superseded_by and case.label:
        return "entered-in-error"  # FHIR's status for a report that is withdrawn after its release
    if status == "labelled":
        return "amended" if case.flagged else "final"
    return {"cancelled": "cancelled", "referred": "preliminary"}.get(status, "partial")


def _observation(id: str, name: str, value: Value, problem: Problem) -> Resource:
    attribute = problem.attributes[name]
    code = _concept(next(iter(attribute.codes), name), name)
    about = {"resourceType": "Observation", "id": id, "status": "final", "code": code}
    if value is None:
        return about | {"dataAbsentReason": {"text": "could not be obtained"}}
    if attribute.kind == "category":
        return about | {"valueCodeableConcept": {"text": value}}
    comparator, number = read_number(value)
    quantity = {"comparator": comparator, "unit": attribute.unit}
    return about | {"valueQuantity": {"value": number, **{k: v for k, v in quantity.items() if v}}}


def search_set(
    url: str, found: list[Resource], base: str, next_url: str | None, total: int | None
) -> Resource:
    links = [
        {"relation": relation, "url": to}
        for relation, to in (("self", url), ("next", next_url))
        if to
    ]
    entries = [{"fullUrl": f"{base}/{r['resourceType']}/{r['id']}", "resource": r} for r in found]
    bundle = {"resourceType": "Bundle", "type": "searchset", "total": total, "link": links}
    return {
        key: each for key, each in (bundle | {"entry": entries}).items() if each not in (None, [])
    }


def capabilities() -> Resource:
    def resource(kind: str) -> Resource:
        is_written = kind == "Observation"
        interactions = ["read", "search-type"]
        if is_written:
            interactions += ["create", "update"]
        return {
            "type": kind,
            "interaction": [{"code": code} for code in interactions],
            "updateCreate": is_written,
            "searchParam": [{"name": name, "type": type} for name, type in SEARCHES[kind].items()],
        }

    return {
        "resourceType": "CapabilityStatement",
        "status": "active",
        "date": instant(datetime.now(UTC)),
        "kind": "instance",
        "software": {"name": "Probewise", "version": version("probewise")},
        "implementation": {"description": "Probewise"},
        "fhirVersion": "4.0.1",
        "format": ["json"],
        "rest": [
            {
                "mode": "server",
                "resource": list(map(resource, SEARCHES)),
                "interaction": [{"code": "batch"}, {"code": "transaction"}],
            }
        ],
    }
