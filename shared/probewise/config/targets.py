"""Where messages may be sent, as webhooks or over MLLP."""

import httpx

from probewise.errors import InputError


def scheme_of(url: str) -> str:
    return url.partition(":")[0].lower()


def check_target(url: str, allowed: str) -> None:
    """Refuse a webhook's URL unless it is on the allow-list.

    `allowed` holds URLs, separated by commas. A target must be one of them, or below one.
    """
    try:
        target = httpx.URL(url)
        prefixes = [httpx.URL(each.strip()) for each in allowed.split(",") if each.strip()]
    except (httpx.InvalidURL, ValueError) as error:
        raise InputError(
            f"it or PROBEWISE_WEBHOOK_ALLOW is not a URL: {error}", field="url"
        ) from None
    if target.scheme not in ("http", "https", "mllp") or target.userinfo or ".." in target.path:
        raise InputError(
            "must be an http, https or mllp URL, with no user name or '..'", field="url"
        )
    if target.scheme == "mllp" and not target.port:
        raise InputError("must name a port, as in mllp://HOST:2575", field="url")
    for prefix in prefixes:
        same_server = (target.scheme, target.raw_host, target.port) == (
            prefix.scheme,
            prefix.raw_host,
            prefix.port,
        )
        if same_server and f"{target.path}/".startswith(f"{prefix.path.rstrip('/')}/"):
            return
    raise InputError("is not on the operator's allow-list (PROBEWISE_WEBHOOK_ALLOW)", field="url")
