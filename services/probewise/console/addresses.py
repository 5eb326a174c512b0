"""Addresses within the console, and the links between the pages of a list."""

from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import urlencode

from probewise.store.queries import MOST_COUNTED
from probewise.store.rows import KeyRow, Place


def address(path: str, /, **query: object) -> str:
    """Build an address from a path and a query, leaving out empty parameters."""
    return f"{path}?{urlencode({k: v for k, v in query.items() if v})}".rstrip("?")


def case_address(key: KeyRow, case_id: str, **query: object) -> str:
    """Return the address of a case's page.

    An instrument's key may not read histories, so it gets the page without one.
    """
    return address(f"{'/worklist' if key.role == 'instrument' else '/cases'}/{case_id}", **query)


def view_in(given: Mapping[str, str]) -> dict[str, str]:
    """Pick out the worklist's filter and page, which its links and forms carry along."""
    return {name: given.get(name, "").strip() for name in ("problem", "test", "only", "after")}


class Pager(NamedTuple):
    place: str  # such as "51 to 100 of 230"
    previous: str | None
    next: str | None


def pager(path: str, query: Mapping[str, str], place: Place, shown: int, last: object) -> Pager:
    """Build the links to the pages before and after this one.

    `last` is the cursor of the page's last item, if more follow.
    """

    def page_after(cursor: object) -> str:
        return address(path, **{**query, "after": cursor})

    total = f"{place.total:,}" + (" or more" if place.total >= MOST_COUNTED else "")
    span = f"{place.passed + 1:,} to {place.passed + shown:,}"
    return Pager(
        f"{span} of {total}" if shown else f"None of {total}",
        page_after(".".join(map(str, place.previous or ()))) if place.passed else None,
        page_after(last) if last else None,
    )
