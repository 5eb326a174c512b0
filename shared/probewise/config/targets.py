"""Where webhooks may be sent."""

import httpx

from probewise.errors import InputError


def check_target(url: str, allowed: str) -> None:
    """`allowed` holds URLs, separated by commas. A target must be one of them, or below one."""
    try:
        target = httpx.URL(url)
        prefixes = [httpx.URL(each.strip()) for each in allowed.split(",") if each.strip()]
    except (httpx.InvalidURL, ValueError) as error:
        raise InputError(
            f"it or PROBEWISE_WEBHOOK_ALLOW is not a URL: {error}", field="url"
        ) from None
    if target.scheme not in ("http", "https") or target.userinfo or ".." in target.path:
        raise InputError("must be an http or https URL, without a user name or '..'", field="url")
    for prefix in prefixes:
        same_server = (target.scheme, target.raw_host, target.port) == (
            prefix.scheme,
            prefix.raw_host,
            prefix.port,
        )
        if same_server and f"{target.path}/".startswith(f"{prefix.path.rstrip('/')}/"):
            return
    raise InputError("is not on the operator's allow-list (PROBEWISE_WEBHOOK_ALLOW)", field="url")
