"""Prunes what is kept only for a time. Events, cases and models are kept for good."""

from collections.abc import Callable
from datetime import datetime
from functools import partial
from threading import Event

from sqlalchemy import Connection

from probewise.bootstrap import THE_SERVICE, Services
from probewise.config.settings import Settings
from probewise.store import retention
from probewise.store.connection import database
from probewise.store.unit_of_work import UnitOfWork
from probewise.usecases import held

_Prune = Callable[[Connection, datetime, int], int | None]
_RESPONSE_DAYS = 30
_LONGEST_PAUSE = 3600


def seconds_between_passes(settings: Settings) -> float:
    shortest = min(settings.keep_held_days, *_days(settings).values())
    return min(max(shortest * 86_400 / 10, 1), _LONGEST_PAUSE)


def prune(services: Services, stopping: Event) -> None:
    """Prune old rows in one pass of many short transactions.

    It gives way to another worker that is pruning.
    """
    while not stopping.is_set() and services.write(THE_SERVICE, _discard_a_piece):
        pass
    for kind, days in _days(services.settings).items():
        reached: int | None = 0
        while reached is not None and not stopping.is_set():
            reached = services.write(THE_SERVICE, partial(_prune_a_piece, kind, days, reached))


def _days(settings: Settings) -> dict[_Prune, float]:
    """Map each pruning step to the days for which its rows are kept.

    Deliveries come before the feed, whose messages they keep.
    """
    return {
        retention.prune_responses: _RESPONSE_DAYS,
        retention.prune_repeats: settings.keep_repeats_days,
        retention.prune_resolved: settings.keep_resolved_days,
        retention.prune_outside_orders: max(settings.hold_seconds / 86_400, 1),
        retention.prune_jobs: settings.keep_jobs_days,
        retention.prune_deliveries: settings.keep_deliveries_days,
        retention.prune_feed: settings.keep_feed_days,
    }


def _prune_a_piece(kind: _Prune, days: float, after: int, work: UnitOfWork) -> int | None:
    before = _cutoff_if_free(work, days)
    return kind(work.connection, before, after) if before else None


def _discard_a_piece(work: UnitOfWork) -> int:
    before = _cutoff_if_free(work, work.settings.keep_held_days)
    return held.discard_older(work, before) if before else 0


def _cutoff_if_free(work: UnitOfWork, days: float) -> datetime | None:
    is_free = database.try_lock(work.connection, database.Lock.PRUNING)
    return retention.cutoff(work.connection, days) if is_free else None
