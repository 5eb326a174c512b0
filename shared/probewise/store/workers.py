"""Which workers are alive, and whether any is getting work done."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from sqlalchemy import Connection, delete, func, select, update
from sqlalchemy.dialects.postgresql import insert

from probewise.store.queries import all_as, columns_for
from probewise.store.rows import Sealing, WorkerRow
from probewise.store.tables import workers


def beat(
    connection: Connection,
    name: str,
    problems: Sequence[str] | None,
    *,
    runs_jobs: bool,
    swept: bool = False,
) -> None:
    """Record that a worker is alive. `problems` are those that it serves, or None for all."""
    changes: dict[str, Any] = {"seen_at": func.now(), "problems": problems and list(problems)}
    changes |= {"runs_jobs": runs_jobs} | ({"swept_at": func.now()} if swept else {})
    connection.execute(
        insert(workers)
        .values(name=name, **changes)
        .on_conflict_do_update(index_elements=["name"], set_=changes)
    )


def note_sealing(connection: Connection, name: str, sealing: Sealing) -> None:
    connection.execute(
        insert(workers)
        .values(name=name, sealing=sealing)
        .on_conflict_do_update(
            index_elements=["name"],
            set_={"sealing": sealing},
            where=workers.c.sealing.is_distinct_from(sealing),
        )
    )


def forget_refusals(connection: Connection) -> None:
    """Clear the workers' refusals to seal, once their cause has been dealt with.

    A worker that still refuses will say so again.
    """
    connection.execute(update(workers).where(workers.c.sealing != "ok").values(sealing=None))


def refusals(connection: Connection, within_seconds: float) -> set[Sealing]:
    """Collect the reasons why the workers that have been heard from lately do not seal."""
    live = (each for each in listing(connection) if each.seen_ago < within_seconds)
    return {each.sealing for each in live if each.sealing and each.sealing != "ok"}


def leave(connection: Connection, name: str) -> None:
    """Remove a worker that has stopped in good order, and those that died a day ago."""
    long_dead = workers.c.seen_at < func.now() - timedelta(days=1)
    connection.execute(delete(workers).where((workers.c.name == name) | long_dead))


def forget_all(connection: Connection) -> None:
    """Remove every worker's record, for a stack that is starting.

    What its last workers did says nothing about readiness.
    """
    connection.execute(delete(workers))


def listing(connection: Connection) -> list[WorkerRow]:
    columns = columns_for(
        WorkerRow,
        workers,
        seen_ago=func.extract("epoch", func.now() - workers.c.seen_at),
        swept_ago=func.extract("epoch", func.now() - workers.c.swept_at),
    )
    return all_as(WorkerRow, connection.execute(select(*columns).order_by(workers.c.name)))
