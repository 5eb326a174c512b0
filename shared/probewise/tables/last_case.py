"""Marks a table with the newest of the service's cases that it holds."""

from collections.abc import Iterable
from contextlib import suppress
from uuid import UUID

LAST_CASE = "last_case"
"""The newest of the service's cases in a training table: a key of `attrs`, and an array's name."""


def newest_of(case_ids: Iterable[object]) -> str | None:
    """Return the newest of these case ids, or None if there is none.

    What is not an id is passed over, such as a row that someone added to an export.
    """
    ids = []
    for each in case_ids:
        with suppress(ValueError):
            ids.append(str(UUID(str(each))))
    return max(ids, default=None)
