import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import date
from decimal import Decimal
from pathlib import Path
from types import TracebackType
from typing import Any, Self
from uuid import uuid4

import httpx

from probewise import errors
from probewise.client._paths import case_path, problem_path
from probewise.client._performed import performed_values
from probewise.client._sending import send
from probewise.client._shapes import Answer, Case, Event, ListedOrder, OutcomeAnswer

_BATCH, _BATCH_BYTES = 500, 250_000


class Client:
    """A client of the Probewise API.

    A call that fails on the way is repeated, and takes effect once.

    Args:
        url: The API's address; `PROBEWISE_URL` by default.
        api_key: `PROBEWISE_API_KEY` by default.
        timeout: Seconds to wait for one response, and for a worker's decision in `run`.
        retries: Further attempts after a network error, a 429, or a 502, 503 or 504.

    Refusals are raised as the classes of `probewise.errors`.
    """

    def __init__(
        self,
        url: str | None = None,
        api_key: str | None = None,
        *,
        timeout: float = 30,
        retries: int = 6,
    ) -> None:
        url = url or os.environ.get("PROBEWISE_URL") or "http://127.0.0.1:8000"
        api_key = (api_key or os.environ.get("PROBEWISE_API_KEY") or "").strip()
        if not api_key or not (api_key.isascii() and api_key.isprintable()):
            raise errors.InputError(
                "set PROBEWISE_API_KEY; `probewise up` writes one to connection.json"
            )
        if not url.startswith(("http://", "https://")):
            raise errors.InputError("must start with http:// or https://", field="PROBEWISE_URL")
        self.url, self._timeout, self._retries = url, timeout, retries
        try:
            self._http = httpx.Client(base_url=url, headers={"Authorization": f"Bearer {api_key}"})
        except httpx.InvalidURL as error:
            raise errors.InputError(str(error), field="PROBEWISE_URL") from None

    def run(
        self,
        problem: str,
        reference: str | None,
        perform: Callable[[str], Any],
        *,
        values: Mapping[str, Any] | None = None,
    ) -> Case:
        """Work a case up, and return it labelled, referred or cancelled.

        `perform` is called with the name of each test that is ordered. It returns the value; for
        a panel, a mapping of attributes to values; and None for what could not be obtained. If
        `reference` already has a case, that case is continued, or returned if it is finished.
        """
        wait = self._timeout
        try:
            case = self.open_case(problem, reference, values, wait=wait)
        except errors.ConflictError as conflict:
            case = self.get_case(str(conflict.facts["case_id"]), wait=wait)
        while case.status == "waiting":
            decided = None
            for order in case.open_orders[:1]:
                measured = performed_values(order.test, order.attributes, perform(order.test))
                decided = self.post_result(
                    case.id, values=measured, order_id=order.id, wait=wait
                ).case
            case = decided or self.get_case(case.id, wait=wait)
        if case.status == "deciding":
            cause = case.set_aside or f"no worker decided within {wait:g} s"
            raise errors.UnavailableError(f"case {case.id} is undecided: {cause}", case_id=case.id)
        return case

    def open_case(
        self,
        problem: str,
        reference: str | None = None,
        values: Mapping[str, Any] | None = None,
        *,
        ordered: Sequence[str] = (),
        supersedes: str | None = None,
        lot: str | None = None,
        program: str | None = None,
        program_revision: str | None = None,
        wait: float = 0,
    ) -> Case:
        """Open a case and return it, waiting up to `wait` seconds for its first decision.

        `ordered` are tests that someone else has ordered. The case waits for their results.
        On a line, every test runs for the first units of a `lot`, and if the tester's `program` or
        `program_revision` is not the model's.
        """
        body: dict[str, Any] = {
            "problem": problem,
            "reference": reference,
            "values": dict(values or {}),
            "supersedes": supersedes,
        }
        of_a_line = {"lot": lot, "program": program, "program_revision": program_revision}
        body |= {key: each for key, each in (of_a_line | {"ordered": [*ordered]}).items() if each}
        return Case(**self.request("POST", "/v1/cases", body, params={"wait": wait or None}))

    def get_case(self, case_id: str, *, wait: float = 0) -> Case:
        """Fetch a case, waiting up to `wait` seconds while it is deciding."""
        return Case(**self.request("GET", case_path(case_id), params={"wait": wait}))

    def cases(self, **filters: Any) -> Iterator[Case]:
        """Iterate over cases, newest first. It takes the filters of `GET /v1/cases`."""
        return (Case(**item) for item in self.items("/v1/cases", **filters))

    def history(self, case_id: str) -> list[Event]:
        return [Event(**item) for item in self.items(f"{case_path(case_id)}/events")]

    def post_result(
        self,
        case_id: str,
        attribute: str | None = None,
        value: Any = None,
        *,
        wait: float = 0,
        **more: Any,
    ) -> Answer:
        """Send a result for a case, and return what became of it.

        `more` takes the other fields of a result, such as `values`, `unit` and `status`.

        With `wait`, the answer has the `case`, once it is decided or that many seconds are up.
        """
        body = {"attribute": attribute, "value": value, **more}
        path = f"{case_path(case_id)}/results"
        return Answer(**self.request("POST", path, body, params={"wait": wait or None}))

    def post_results(self, results: Iterable[Mapping[str, Any]]) -> list[Answer]:
        """Send any number of results, each naming its case, and return an answer for each."""
        return [Answer(**answer) for answer in self._post_in_batches("/v1/results", results)]

    def post_outcome(self, case_id: str, label: Any) -> Case:
        """Record a case's true label."""
        return Case(**self.request("POST", f"{case_path(case_id)}/outcome", {"label": label}))

    def post_outcomes(self, outcomes: Iterable[Mapping[str, Any]]) -> list[OutcomeAnswer]:
        """Send any number of true labels, and return an answer for each.

        Each has `label`, and `case_id` or `reference` (and `problem`, if needed).
        """
        return [OutcomeAnswer(**each) for each in self._post_in_batches("/v1/outcomes", outcomes)]

    def _post_in_batches(self, path: str, items: Iterable[Mapping[str, Any]]) -> Iterator[Any]:
        batch: list[Mapping[str, Any]] = []
        size = 0
        for item in items:
            own_size = len(json.dumps(item, default=_plain))
            if batch and (len(batch) == _BATCH or size + own_size > _BATCH_BYTES):
                yield from self.request("POST", path, {"items": batch})["items"]
                batch, size = [], 0
            batch.append(item)
            size += own_size
        if batch:
            yield from self.request("POST", path, {"items": batch})["items"]

    def orders(self, **filters: Any) -> Iterator[ListedOrder]:
        """Iterate over the open orders, filtered by `problem` and `test`."""
        return (ListedOrder(**item) for item in self.items("/v1/orders", **filters))

    def claim(
        self,
        problem: str,
        station: str,
        *,
        tests: Sequence[str] = (),
        limit: int = 1,
        lease_seconds: float = 300,
    ) -> list[ListedOrder]:
        body = {
            "problem": problem,
            "station": station,
            "tests": list(tests),
            "limit": limit,
            "lease_seconds": lease_seconds,
        }
        return [
            ListedOrder(**item) for item in self.request("POST", "/v1/orders/claim", body)["items"]
        ]

    def publish(
        self,
        problem: str,
        model_file: str | os.PathLike[str],
        *,
        activate: bool = True,
        shadow: bool = False,
        keep_terms: bool = True,
        accept_skips: bool = False,
    ) -> int:
        """Upload a model file, and return its version.

        Amendments carry over to it, unless it changes the same term. If amended rules, spec limits,
        the fully tested share or the fallback cannot be kept, this raises `ConflictError` and
        stores nothing. With `keep_terms=False`, the model has its own terms.

        A model that skips tests of a line's program raises it too, unless you `accept_skips`.
        With `shadow`, it runs in shadow, and no case follows it.
        """
        path, content = problem_path(problem, "models"), Path(model_file).read_bytes()
        params = {"activate": activate, "keep_terms": keep_terms, "accept_skips": accept_skips}
        return int(
            self.request("POST", path, content, params=params | {"shadow": shadow})["version"]
        )

    def items(self, path: str, **params: Any) -> Iterator[dict[str, Any]]:
        """Iterate over every item of any list, page by page."""
        while True:
            page = self.request("GET", path, params=params)
            yield from page["items"]
            if not page["next"]:
                return
            params["after"] = page["next"]

    def request(
        self, method: str, path: str, body: Any = None, *, params: Mapping[str, Any] | None = None
    ) -> Any:
        """Call any route. Returns the parsed JSON, or the bytes of another kind of response."""
        query = {
            k: _plain(v) if isinstance(v, date) else v
            for k, v in (params or {}).items()
            if v is not None
        }
        content = (
            body if body is None or isinstance(body, bytes) else json.dumps(body, default=_plain)
        )
        kind = "application/octet-stream" if isinstance(body, bytes) else "application/json"
        headers = {} if method == "GET" else {"Idempotency-Key": str(uuid4()), "Content-Type": kind}
        timeout = self._timeout + float(query.get("wait", 0))
        request = self._http.build_request(
            method, path, params=query or None, content=content, headers=headers, timeout=timeout
        )
        response = send(self._http, request, self._retries)
        is_json = "json" in response.headers.get("content-type", "")
        return response.json() if is_json else response.content

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        trace: TracebackType | None,
    ) -> None:
        self.close()


def _plain(value: Any) -> Any:
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, Decimal):
        return str(value)
    if hasattr(value, "item"):  # a NumPy scalar
        return value.item()
    raise errors.InputError(f"a {type(value).__name__} cannot be sent as JSON")
