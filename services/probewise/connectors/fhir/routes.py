"""The FHIR endpoints."""

from collections.abc import Callable, Sequence
from http import HTTPStatus
from typing import Annotated, Any

from fastapi import APIRouter, Body, Request, Response
from fastapi.responses import JSONResponse
from starlette.routing import Match
from starlette.types import Scope

from probewise.api.call import Call, Post
from probewise.api.failures import explained
from probewise.api.guard import READERS, SENDERS, GuardedRoute, may
from probewise.api.paging import parsed
from probewise.connectors import outgoing
from probewise.connectors.delivery import GroupReceipt, skipped_note
from probewise.connectors.fhir import resources, searches
from probewise.connectors.fhir.conditions import Conditions, Criteria, PreconditionError
from probewise.connectors.fhir.elements import Bundle, Entry
from probewise.connectors.fhir.observations import Submission, read, read_entry
from probewise.connectors.fhir.resources import Resource
from probewise.connectors.fhir.searches import Search
from probewise.connectors.fhir.submissions import ID, Taken, take
from probewise.errors import ConflictError, InputError, NotFoundError
from probewise.store.ids import as_case_id, split_order_id
from probewise.store.queries import MOST_COUNTED
from probewise.store.rows import StoredCase
from probewise.store.unit_of_work import UnitOfWork
from probewise.usecases import cases, observations, orders
from probewise.wording import quoted, validated

_ISSUES = {
    401: "login",
    403: "forbidden",
    404: "not-found",
    409: "conflict",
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
    def matches(self, scope: Scope) -> tuple[Match, Scope]:
        """Match a path with or without its last slash.

        Clients join their base URL to an empty path, which leaves a slash at the end.
        """
        return super().matches({**scope, "path": scope["path"].removesuffix("/")})

    def refusal(self, request: Request, error: Exception) -> Response:
        failure, headers = explained(error)
        issue = "error", _ISSUES.get(failure.status, "invalid"), failure.detail
        status = 412 if isinstance(error, PreconditionError) else failure.status
        return Fhir(resources.outcome([issue]), status, headers)


router = APIRouter(
    prefix="/fhir", tags=["fhir"], route_class=_FhirRoute, default_response_class=Fhir
)


def _searched(kind: str, *roles: Any) -> dict[str, Any]:
    return may(*READERS, *roles, parameters=searches.described(kind), **_ANSWERS)


@router.get("/metadata", **_READ)
def get_capabilities() -> Response:
    return Fhir(resources.capabilities())


@router.post("/Observation", **may(*SENDERS, **_ANSWERS))
def post_observation(call: Post, resource: Sent, problem: str | None = None) -> Response:
    """Post an Observation.

    The answer is 201 if it is stored for its case, 200 for a repeat, and 202 if it waits for its
    case.
    """
    submission = read(resource, _conditions(call.request), is_update=False)
    return call.write(lambda work: _answer(call.request, take(work, [submission], problem)[0]))


@router.put("/Observation/{id}", **may(*SENDERS, **_ANSWERS))
def put_observation(call: Post, id: str, resource: Sent, problem: str | None = None) -> Response:
    """Create or update an Observation under your own id.

    The answer is 201 for a new id, 200 for an update, and 202 if it waits for its case.
    """
    if not ID.fullmatch(id):
        raise InputError("must be 1 to 64 letters, digits, dots or hyphens", field="id")
    if resource.get("id", id) != id:
        raise InputError(f"is not {quoted(id)}, as in the address", field="Observation.id")
    submission = read({"id": id, **resource}, _conditions(call.request), is_update=True)
    return call.write(lambda work: _answer(call.request, take(work, [submission], problem)[0]))


@router.post("", **may(*SENDERS, **_ANSWERS))
@router.post("/Bundle", include_in_schema=False, **may(*SENDERS))
def post_bundle(call: Post, resource: Sent, problem: str | None = None) -> Response:
    """Post a Bundle of Observations.

    Each entry gets an answer. A transaction with an unusable Observation stores nothing.
    """
    bundle = validated(Bundle, resource, ["Bundle"])
    entries = [_read_entry(entry, bundle) for entry in bundle.entry]
    if not any(entry.is_observation for entry in bundle.entry):
        refused = (each.receipt.reasons[0] for each in entries if isinstance(each, Taken))
        cause = next(refused, "there is no Observation among the entries")
        raise InputError(cause, field="Bundle.entry")

    def post(work: UnitOfWork) -> Response:
        taken = iter(
            take(work, [each for each in entries if isinstance(each, Submission)], problem)
        )
        fates = [next(taken) if isinstance(each, Submission) else each for each in entries]
        for index, fate in enumerate(fates):
            if bundle.type == "transaction" and fate and fate.receipt.errors:
                refusal = PreconditionError if _fails_condition(fate) else InputError
                raise refusal(fate.receipt.reasons[0], field=f"Bundle.entry.{index}")
        kind = "transaction-response" if bundle.type == "transaction" else "batch-response"
        answers = [{"response": _entry_response(fate)} for fate in fates]
        return Fhir({"resourceType": "Bundle", "type": kind, "entry": answers})

    return call.write(post)


def _conditions(request: Request) -> Conditions:
    query = request.headers.get("if-none-exist")
    return Conditions(
        if_none_exist=Criteria.parse(query, "If-None-Exist") if query else None,
        if_match=request.headers.get("if-match", ""),
        if_none_match=request.headers.get("if-none-match", ""),
    )


def _fails_condition(taken: Taken) -> bool:
    return any(isinstance(error, PreconditionError) for error in taken.receipt.errors)


def _read_entry(entry: Entry, bundle: Bundle) -> Submission | Taken | None:
    """`Taken` if the entry is refused, and None if it holds another kind of resource."""
    try:
        return read_entry(entry, bundle)
    except InputError as error:
        return Taken(GroupReceipt(errors=[error]))


def _answer(request: Request, taken: Taken) -> Response:
    """Build the response to one Observation.

    Unless the client says which it prefers, a POST gets the outcome and a PUT the resource.
    """
    status, outcome = _outcome(taken)
    if taken.row is None:
        # A PUT's success would promise that the Observation can be read back.
        return Fhir(outcome, 422 if request.method == "PUT" and status != 412 else status)
    if request.method == "PUT" and status != 202:
        status = 201 if taken.is_created else 200
    prefer = request.headers.get("prefer", "").replace('"', "").lower()
    wants_resource = "return=representation" in prefer or (
        request.method == "PUT" and "return=operationoutcome" not in prefer
    )
    # Some clients take the new id from the body, whatever resource that is.
    body = (
        resources.observation(taken.row)
        if wants_resource
        else outcome | resources.identity_of(taken.row)
    )
    location = f"{request.base_url}fhir/Observation/{taken.row.id}"
    return Fhir(body, status, {"Location": location, "ETag": resources.entity_tag(taken.row)})


def _entry_response(taken: Taken | None) -> Resource:
    status, outcome = _outcome(taken)
    location = {"location": f"Observation/{taken.row.id}"} if taken and taken.row else {}
    return {"status": f"{status} {HTTPStatus(status).phrase}", **location, "outcome": outcome}


def _outcome(taken: Taken | None) -> tuple[int, Resource]:
    if taken is None:
        issue = "information", "not-supported", "not an Observation; nothing is kept"
        return 200, resources.outcome([issue])
    receipt = taken.receipt
    if _fails_condition(taken):
        return 412, resources.outcome(("error", "conflict", reason) for reason in receipt.reasons)
    if taken.is_match:
        issue = "information", "duplicate", "there is such an Observation; nothing is stored"
        return 200, resources.outcome([issue])
    issues = [("error", "value", reason) for reason in receipt.reasons]
    if receipt.waiting:
        issues.append(("warning", "not-found", f"held: {receipt.waiting}"))
    if note := skipped_note([receipt]):
        issues.append(("warning", "not-supported", note))
    if taken.is_outdated:
        issues.append(("warning", "duplicate", "a later version stands; a correction changes it"))
    if receipt.accepted:
        issues.append(("information", "informational", f"stored for case {receipt.case_id}"))
    elif receipt.is_repeat:
        issues.append(("information", "duplicate", "this was held, and has been applied since"))
    if receipt.errors or receipt.waiting:
        return 422 if receipt.errors else 202, resources.outcome(issues)
    return 201 if receipt.accepted and not receipt.is_repeat else 200, resources.outcome(issues)


@router.get("/Observation", **_searched("Observation", "instrument"))
def search_observations(call: Call) -> Response:
    """Search the Observations that have been sent.

    An instrument finds only those that its key has sent.
    """
    search = searches.parse("Observation", call.request.query_params.multi_items())
    ids = search.allowed("_id", lambda token: [token.text])
    id, _, actor = (search.after or "").partition(" ")
    with call.read() as work:
        rows = observations.search(work, ids, after=(id, actor), limit=search.count + 1)
        found = [(f"{row.id} {row.actor}", resources.observation(row)) for row in rows]
        return _search_set(call, search, found, lambda: observations.count(work, ids))


@router.get("/Observation/{id}", **_READ)
def read_observation(call: Call, id: str) -> Response:
    """Read an Observation as it was last sent, without what is not used.

    The key's own comes before another's.
    """
    with call.read() as work:
        own = list(observations.sent_by_caller(work, [id]).values())
        rows = own or observations.search(work, [id], after=None, limit=2)
    if not rows:
        raise NotFoundError(f"there is no Observation {quoted(id)}")
    if len(rows) > 1:
        raise ConflictError("several senders use this id; search by _id to get them all")
    return Fhir(resources.observation(rows[0]), headers={"ETag": resources.entity_tag(rows[0])})


@router.get("/ServiceRequest", **_searched("ServiceRequest", "instrument"))
def search_service_requests(call: Call) -> Response:
    search = searches.parse("ServiceRequest", call.request.query_params.multi_items())
    after = parsed(search.after, split_order_id)
    with call.read() as work:
        wanted = searches.for_orders(work, search)
        rows = orders.search(work, wanted, after=after, limit=search.count + 1)
        coded = outgoing.with_codes(work, rows)
        found = [(each.order.id, resources.service_request(each)) for each in coded]
        return _search_set(call, search, found, lambda: orders.count(work, wanted))


@router.get("/ServiceRequest/{order_id}", **_READ)
def read_service_request(call: Call, order_id: str) -> Response:
    with call.read() as work:
        return Fhir(resources.service_request(outgoing.coded_order(work, order_id)))


@router.get("/DiagnosticReport", **_searched("DiagnosticReport"))
def search_reports(call: Call) -> Response:
    search = searches.parse("DiagnosticReport", call.request.query_params.multi_items())
    wanted, before = searches.for_cases(search), parsed(search.after, as_case_id)
    with call.read() as work:
        rows = cases.search(work, wanted, before=before, limit=search.count + 1)
        found = [(stored.case.id, _report(work, stored)) for stored in rows]
        return _search_set(call, search, found, lambda: cases.place(work, wanted, None, 0).total)


@router.get("/DiagnosticReport/{case_id}", **_READ)
def read_report(call: Call, case_id: str) -> Response:
    """Read a case as a DiagnosticReport, which is `final` once the case is labelled."""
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


def _search_set(
    call: Call, search: Search, found: Sequence[tuple[str, Resource]], count: Callable[[], int]
) -> Response:
    """Build one page of a search's results.

    `found` has each resource's cursor, and one resource more than the page if more follow.
    """
    url, page = call.request.url, found[: search.count]
    has_more = len(found) > len(page)
    total = count() if search.wants_total else None if has_more or search.after else len(page)
    if total == MOST_COUNTED:
        raise InputError(f"no more than {MOST_COUNTED:,} can be counted; narrow the search")
    next_url = str(url.include_query_params(_after=page[-1][0])) if has_more and page else None
    listed, base = [resource for _, resource in page], f"{call.request.base_url}fhir"
    return Fhir(resources.search_set(str(url), listed, base, next_url, total))
