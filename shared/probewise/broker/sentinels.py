"""Reads the URL of a Redis whose primary is named by Sentinels."""

from typing import Any, NamedTuple
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

from probewise.errors import InputError

_PORT = 26379


class Sentinels(NamedTuple):
    addresses: list[tuple[str, int]]
    name: str  # under which they watch the primary
    login: dict[str, Any]  # for the Sentinels themselves
    primary_url: str  # an ordinary URL, whose host stands for whichever they name


def sentinels_in(url: str) -> Sentinels | None:
    """Read `redis+sentinel://LOGIN@HOST:PORT,HOST:PORT/NAME/0`. Return None for another scheme."""
    scheme, is_sentinel, rest = url.partition("+sentinel://")
    if not is_sentinel:
        return None
    place, _, tail = rest.partition("/")
    login, at, hosts = place.rpartition("@")
    path, _, query = tail.partition("?")
    name, _, number = path.partition("/")
    try:
        each = [urlsplit(f"//{host}") for host in hosts.split(",")]
        addresses = [(one.hostname or "", one.port or _PORT) for one in each]
    except ValueError:
        addresses = []
    if not (name and addresses and all(host for host, _ in addresses)):
        raise InputError(
            "must look like redis+sentinel://USER:PASSWORD@HOST:PORT,HOST:PORT/NAME/0",
            field="PROBEWISE_REDIS_URL",
        )
    options = dict(parse_qsl(query))
    own = {key: options.pop(f"sentinel_{key}", None) for key in ("username", "password")}
    primary_url = f"{scheme}://{login}{at}primary/{number or 0}?{urlencode(options)}"
    return Sentinels(addresses, unquote(name), own, primary_url.removesuffix("?"))
