"""The FHIR endpoints."""

from http import HTTPStatus
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Body, Query, Request, Response
from fastapi.responses import JSONResponse
from pydantic import BaseModel, ConfigDict, Field
from sqlalchemy import Connection

from probewise.api.call import Call, Post
from probewise.api.failures import explained
from probewise.api.guard import READERS, SENDERS, GuardedRoute, may
from probewise.api.paging import parsed
from probewise.cases.events import ADMINISTRATION
from probewise.connectors import outgoing
from probewise.connectors.delivery import Part, deliver, skipped_note
from probewise.connectors.fhir import resources
from probewise.connectors.fhir.observations import Bundle, part_of
from probewise.connectors.fhir.resources import Resource
from probewise.errors import InputError, NotFoundError
from probewise.intake.desk import Desk
from probewise.store import cases, orders
from probewise.store.ids import as_case_id, split_order_id
from probewise.wording import validated

_ISSUES = {
    401: "login",
    403: "forbidden",
    404: "not-found",
    413: "too-long",
    429: "throttled",
    500: "exception",
    503: "transient",
}
_CONTENT = {"application/fhir+json": {"schema": {"type": "object"}}}
_ANSWERS: dict[str, Any] = {
    "responses": {
        code: {"description": "A resource.", "content": _CONTENT} for code in ("2XX", "4XX", "503")
    }
}
_READ = may(*READERS, "instrument", **_ANSWERS)
Sent = Annotated[dict[str, Any], Body(media_type="application/fhir+json")]


class Fhir(JSONResponse):
    media_type = "application/fhir+json"


class _FhirRoute(GuardedRoute):
    def refusal(self, request: Request, error: Exception) -> Response:
        failure, headers = explained(error)
        issue = "error", _ISSUES.get(failure.status, "invalid"), failure.detail
        return Fhir(resources.outcome([issue]), failure.status, headers)


router = APIRouter(
    prefix="/fhir", tags=["fhir"], route_class=_FhirRoute, default_response_class=Fhir
)


class _Search(BaseModel):
    """A parameter that is not listed is refused: ignoring it would widen the search silently."""

    model_config = ConfigDict(extra="forbid")

    category: str | None = Field(None, description="The problem.")
    reference: str | None = Field(None, alias="specimen:identifier")
    count: int = Field(100, alias="_count", ge=1, le=1000)
    format: str | None = Field(None, alias="_format")
    after: str | None = Field(None, alias="_after")


class _OrderSearch(_Search):
    status: Literal["active", "completed", "revoked"] | None = None
    code: str | None = Field(None, description="The test's name or code.")
    requisition: str | None = Field(None, description="The case's id.")


@router.get("/metadata", **_READ)
def get_capabilities() -> Response:
    return Fhir(resources.capabilities())


@router.post("/Observation", **may(*SENDERS, **_ANSWERS))
def post_observation(call: Post, resource: Sent, problem: str | None = None) -> Response:
    """201 if it is stored for its case, 200 for a repeat, 202 if it waits for its case."""
    part = part_of(resource, {})

    def work(desk: Desk) -> Response:
        deliver(desk, call.sender, [part], problem)
        status, outcome = _outcome(part)
        return Fhir(outcome, status)

    return call.write(work)


@router.post("", **may(*SENDERS, **_ANSWERS))
@router.post("/Bundle", include_in_schema=False, **may(*SENDERS))
def post_bundle(call: Post, resource: Sent, problem: str | None = None) -> Response:
    """Each entry gets an answer. A transaction with an unusable Observation stores nothing."""
    bundle = validated(Bundle, resource, ["Bundle"])
    specimens = bundle.specimens()
    parts = [_entry_part(entry.resource, specimens) for entry in bundle.entry]
    if not any(parts):
        raise InputError("there is no Observation among the entries", field="Bundle.entry")

    def work(desk: Desk) -> Response:
        deliver(desk, call.sender, [part for part in parts if part], problem)
        for index, part in enumerate(parts):
            if bundle.type == "transaction" and part and part.errors:
                raise InputError(part.errors[0], field=f"Bundle.entry.{index}")
        answers = [
            {"status": f"{s} {HTTPStatus(s).phrase}", "outcome": o} for s, o in map(_outcome, parts)
        ]
        kind = "transaction-response" if bundle.type == "transaction" else "batch-response"
        return Fhir(
            {"resourceType": "Bundle", "type": kind, "entry": [{"response": a} for a in answers]}
        )

    return call.write(work)


def _entry_part(resource: Resource, specimens: Resource) -> Part | None:
    try:
        return (
            part_of(resource, specimens) if resource.get("resourceType") == "Observation" else None
        )
    except InputError as error:
        return Part([], [], errors=[str(error)])


def _outcome(part: Part | None) -> tuple[int, Resource]:
    if part is None:
        return 200, resources.outcome(
            [("information", "not-supported", "not an Observation; nothing is kept")]
        )
    issues = [("error", "value", error) for error in part.errors]
    issues += [("warning", "not-found", f"held: {part.waiting}")] if part.waiting else []
    issues += [("warning", "not-supported", note)] if (note := skipped_note([part])) else []
    issues += (
        [("information", "informational", f"stored for case {part.case_id}")]
        if part.accepted
        else []
    )
    is_new = part.accepted and not part.is_repeat
    return (
        422 if part.errors else 202 if part.waiting else 201 if is_new else 200,
        resources.outcome(issues),
    )


@router.get("/ServiceRequest", **_READ)
def search_service_requests(call: Call, search: Annotated[_OrderSearch, Query()]) -> Response:
    statuses = [
        ours for ours, theirs in resources.REQUEST_STATUSES.items() if theirs == search.status
    ]
    with call.read() as connection:
        rows = orders.worklist(
            connection,
            call.scope,
            statuses=statuses,
            problem=search.category,
            reference=search.reference,
            case_id=search.requisition and (as_case_id(search.requisition) or ADMINISTRATION),
            after=parsed(search.after, split_order_id),
            limit=search.count,
        )
        found = outgoing.coded(call, connection, rows)
    wanted = [each for each in found if search.code in (None, each.code, each.order.test)]
    last = found[-1].order.id if len(found) == search.count else None
    return _search_set(call, [resources.service_request(each) for each in wanted], last)


@router.get("/ServiceRequest/{order_id}", **_READ)
def read_service_request(call: Call, order_id: str) -> Response:
    return Fhir(resources.service_request(outgoing.one_order(call, order_id)))


@router.get("/DiagnosticReport", **may(*READERS, **_ANSWERS))
def search_reports(call: Call, search: Annotated[_Search, Query()]) -> Response:
    wanted = cases.Search(problem=search.category, reference=search.reference)
    with call.read() as connection:
        found = cases.search(
            connection,
            wanted,
            call.scope,
            before=parsed(search.after, as_case_id),
            limit=search.count,
        )
        reports = [_report(call, connection, stored) for stored in found]
    return _search_set(call, reports, found[-1].case.id if len(found) == search.count else None)


@router.get("/DiagnosticReport/{case_id}", **_READ)
def read_report(call: Call, case_id: str) -> Response:
    """`final` once the case is labelled."""
    with call.read() as connection:
        return Fhir(_report(call, connection, cases.get(connection, case_id, call.scope)))


@router.api_route(
    "/{rest:path}",
    methods=["GET", "POST", "PUT", "DELETE"],
    include_in_schema=False,
    **may(*SENDERS),
)
def unsupported() -> Response:
    raise NotFoundError("this is not supported; /fhir/metadata lists what is")


def _report(call: Call, connection: Connection, stored: cases.Stored) -> Resource:
    problem = call.services.catalog.problem(connection, stored.case.problem, stored.revision)
    return resources.diagnostic_report(stored.case, stored.status, problem)


def _search_set(call: Call, found: list[Resource], last: str | None) -> Response:
    url = call.request.url
    next_url = str(url.include_query_params(_after=last)) if last else None
    return Fhir(resources.search_set(str(url), found, f"{call.request.base_url}fhir", next_url))
