"""Listens for the cases that workers have handled."""

from collections.abc import AsyncIterator

import psycopg

from probewise.store.cases import CHANNEL
from probewise.store.connection.database import LIVENESS, parse_url


async def handled_cases(url: str) -> AsyncIterator[list[str] | None]:
    """Listen for handled cases: yield None when ready, then case ids as their batches commit."""
    address = parse_url(url).set(drivername="postgresql").render_as_string(hide_password=False)
    connecting = psycopg.AsyncConnection.connect(address, autocommit=True, **LIVENESS)
    async with await connecting as connection:
        await connection.execute(f"LISTEN {CHANNEL}")
        yield None
        async for notice in connection.notifies():
            yield notice.payload.split(",")
