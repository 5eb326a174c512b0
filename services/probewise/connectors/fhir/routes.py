"""The FHIR endpoints."""

from http import HTTPStatus
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Body, Query, Request, Response
from fastapi.responses import JSONResponse
from pydantic import BaseModel, ConfigDict, Field

from probewise.api.call import Call, Post
from probewise.api.failures import explained
from probewise.api.guard import READERS, SENDERS, GuardedRoute, may
from probewise.api.paging import parsed
from probewise.cases.chain import ADMINISTRATION
from probewise.connectors import outgoing
from probewise.connectors.delivery import Group, GroupReceipt, deliver, skipped_note
from probewise.connectors.fhir import resources
from probewise.connectors.fhir.observations import Bundle, Entry, group_of, group_of_entry
from probewise.connectors.fhir.resources import Resource
from probewise.errors import InputError, NotFoundError
from probewise.store.ids import as_case_id, split_order_id
from probewise.store.rows import CaseSearch, OrderSearch, StoredCase
from probewise.store.unit_of_work import UnitOfWork
from probewise.usecases import cases, orders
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
    group = group_of(resource, {})

    def post(work: UnitOfWork) -> Response:
        status, outcome = _outcome(deliver(work, [group], problem)[0])
        return Fhir(outcome, status)

    return call.write(post)


@router.post("", **may(*SENDERS, **_ANSWERS))
@router.post("/Bundle", include_in_schema=False, **may(*SENDERS))
def post_bundle(call: Post, resource: Sent, problem: str | None = None) -> Response:
    """Each entry gets an answer. A transaction with an unusable Observation stores nothing."""
    bundle = validated(Bundle, resource, ["Bundle"])
    read = [_read_entry(entry, bundle) for entry in bundle.entry]
    if not any(entry.is_observation for entry in bundle.entry):
        refused = (each.errors[0] for each in read if isinstance(each, GroupReceipt))
        cause = next(refused, "there is no Observation among the entries")
        raise InputError(cause, field="Bundle.entry")

    def post(work: UnitOfWork) -> Response:
        delivered = iter(deliver(work, [each for each in read if isinstance(each, Group)], problem))
        receipts = [next(delivered) if isinstance(each, Group) else each for each in read]
        for index, receipt in enumerate(receipts):
            if bundle.type == "transaction" and receipt and receipt.errors:
                raise InputError(receipt.errors[0], field=f"Bundle.entry.{index}")
        entries = [
            {"response": {"status": f"{status} {HTTPStatus(status).phrase}", "outcome": outcome}}
            for status, outcome in map(_outcome, receipts)
        ]
        kind = "transaction-response" if bundle.type == "transaction" else "batch-response"
        return Fhir({"resourceType": "Bundle", "type": kind, "entry": entries})

    return call.write(post)


def _read_entry(entry: Entry, bundle: Bundle) -> Group | GroupReceipt | None:
    """A receipt if the entry is refused, and None if it holds another kind of resource."""
    try:
        return group_of_entry(entry, bundle)
    except InputError as error:
        return GroupReceipt(errors=[str(error)])


def _outcome(receipt: GroupReceipt | None) -> tuple[int, Resource]:
    if receipt is None:
        issue = "information", "not-supported", "not an Observation; nothing is kept"
        return 200, resources.outcome([issue])
    issues = [("error", "value", error) for error in receipt.errors]
    if receipt.waiting:
        issues.append(("warning", "not-found", f"held: {receipt.waiting}"))
    if note := skipped_note([receipt]):
        issues.append(("warning", "not-supported", note))
    if receipt.accepted:
        issues.append(("information", "informational", f"stored for case {receipt.case_id}"))
    elif receipt.is_repeat:
        issues.append(("information", "duplicate", "this was held, and has been applied since"))
    if receipt.errors or receipt.waiting:
        return 422 if receipt.errors else 202, resources.outcome(issues)
    return 201 if receipt.accepted and not receipt.is_repeat else 200, resources.outcome(issues)


@router.get("/ServiceRequest", **_READ)
def search_service_requests(call: Call, search: Annotated[_OrderSearch, Query()]) -> Response:
    statuses = [
        ours for ours, theirs in resources.REQUEST_STATUSES.items() if theirs == search.status
    ]
    searched = OrderSearch(
        statuses=statuses,
        problem=search.category,
        reference=search.reference,
        # An id that is not ours matches nothing, as that of the administrative chain does.
        case_id=search.requisition and (as_case_id(search.requisition) or ADMINISTRATION),
    )
    after = parsed(search.after, split_order_id)
    with call.read() as work:
        rows = orders.search(work, searched, after=after, limit=search.count)
        found = outgoing.with_codes(work, rows)
    wanted = [each for each in found if search.code in (None, each.code, each.order.test)]
    last = found[-1].order.id if len(found) == search.count else None
    return _search_set(call, [resources.service_request(each) for each in wanted], last)


@router.get("/ServiceRequest/{order_id}", **_READ)
def read_service_request(call: Call, order_id: str) -> Response:
    with call.read() as work:
        return Fhir(resources.service_request(outgoing.coded_order(work, order_id)))


@router.get("/DiagnosticReport", **may(*READERS, **_ANSWERS))
def search_reports(call: Call, search: Annotated[_Search, Query()]) -> Response:
    wanted = CaseSearch(problem=search.category, reference=search.reference)
    before = parsed(search.after, as_case_id)
    with call.read() as work:
        found = cases.search(work, wanted, before=before, limit=search.count)
        reports = [_report(work, stored) for stored in found]
    return _search_set(call, reports, found[-1].case.id if len(found) == search.count else None)


@router.get("/DiagnosticReport/{case_id}", **_READ)
def read_report(call: Call, case_id: str) -> Response:
    """`final` once the case is labelled."""
    with call.read() as work:
        return Fhir(_report(work, cases.get_case(work, case_id)))


@router.api_route(
    "/{rest:path}",
    methods=["GET", "POST", "PUT", "DELETE"],
    include_in_schema=False,
    **may(*SENDERS),
)
def unsupported() -> Response:
    raise NotFoundError("this is not supported; /fhir/metadata lists what is")


def _report(work: UnitOfWork, stored: StoredCase) -> Resource:
    return resources.diagnostic_report(stored.case, stored.status, cases.terms_of(work, stored))


def _search_set(call: Call, found: list[Resource], last: str | None) -> Response:
    url = call.request.url
    next_url = str(url.include_query_params(_after=last)) if last else None
    return Fhir(resources.search_set(str(url), found, f"{call.request.base_url}fhir", next_url))
