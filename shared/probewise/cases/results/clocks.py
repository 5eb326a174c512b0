"""How far a sender's clock is believed. Nothing happens after word of it has been received."""

from datetime import datetime, timedelta

_SLACK = timedelta(minutes=5)
_ONE_CLOCK = timedelta(minutes=30)


def credible_time(stated: str, received_at: str) -> str | None:
    """Return the stated time, or that of receipt for a clock a little fast, or else None."""
    if stated <= received_at:
        return stated
    return received_at if _gap(stated, received_at) <= _SLACK else None


def are_by_one_fast_clock(one: tuple[str, str], other: tuple[str, str]) -> bool:
    """Say whether two (stated, received) times are so alike in error that their order holds."""
    are_ahead = all(stated > received_at for stated, received_at in (one, other))
    return are_ahead and _gap(one[0], other[0]) <= _ONE_CLOCK


def _gap(one: str, other: str) -> timedelta:
    return abs(datetime.fromisoformat(one) - datetime.fromisoformat(other))
