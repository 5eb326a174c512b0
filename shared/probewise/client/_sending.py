"""Sends a request, repeats it while its failure may pass, and raises the API's refusals."""

import random
from functools import cache, partial
from typing import Any

import httpx
import stamina
from stamina.exceptions import TryAgain
from stamina.instrumentation import RetryDetails, RetryHook, get_on_retry_hooks, set_on_retry_hooks

from probewise import errors

_ERRORS: dict[int, type[errors.ProbewiseError]] = {
    401: errors.UnauthenticatedError,
    403: errors.ForbiddenError,
    404: errors.NotFoundError,
    409: errors.ConflictError,
    413: errors.LimitError,
    422: errors.InputError,
    429: errors.OverloadedError,
}
_PASSING = (429, 502, 503, 504)
_LONGEST_RETRY_AFTER = 30  # seconds
_NAME = "probewise.client"


def send(http: httpx.Client, request: httpx.Request, retries: int) -> httpx.Response:
    """Return the successful response, after at most `retries` further attempts."""
    attempts = stamina.retry_context(
        on=(),
        attempts=retries + 1,
        timeout=None,
        wait_initial=0.05,
        wait_max=2.5,
        wait_jitter=0,
        name=_NAME,
    )
    for attempt in attempts:
        with attempt:
            # stamina's own jitter vanishes at the longest wait, and beside a Retry-After. Clients
            # that were refused together would then come back together.
            response = _send_once(http, request, attempt.next_wait * random.uniform(1, 2))
    return response


def _send_once(http: httpx.Client, request: httpx.Request, pause: float) -> httpx.Response:
    try:
        response = http.send(request)
    except httpx.TransportError as error:
        cause = f"cannot reach Probewise at {http.base_url} ({error}); is it running?"
        raise _try_again(pause) from errors.UnavailableError(cause)
    if response.is_success:
        return response
    if response.status_code not in _PASSING:
        raise _refusal(response)
    stated = response.headers.get("retry-after", "")
    seconds = min(int(stated), _LONGEST_RETRY_AFTER) if stated.isdecimal() else 0
    raise _try_again(seconds + pause) from _refusal(response)


def _try_again(seconds: float) -> TryAgain:
    """Ask stamina for another attempt. When none is left, it raises this exception's cause."""
    _keep_retries_quiet()
    return TryAgain(after=seconds)


@cache
def _keep_retries_quiet() -> None:
    """Keep stamina from printing our retries to the user's standard output, as it does by default.

    Its hooks serve the whole process, so they stay in place for the user's own retries.
    """

    def unless_ours(hook: RetryHook, details: RetryDetails) -> Any:
        return None if details.name == _NAME else hook(details)

    set_on_retry_hooks([partial(unless_ours, hook) for hook in get_on_retry_hooks()])


def _refusal(response: httpx.Response) -> errors.ProbewiseError:
    kind = _ERRORS.get(response.status_code, errors.UnavailableError)
    if "problem+json" not in response.headers.get("content-type", ""):
        return kind(f"{response.url.path} answered {response.status_code} {response.reason_phrase}")
    facts = response.json()
    field = facts.pop("field", None)
    return kind(facts.pop("detail").removeprefix(f"{field}: "), field=field, **facts)
