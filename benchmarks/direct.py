"""The limit: a FastAPI handler that decides and writes in one transaction, with no queue.

It uses the plain design's tables, through the driver itself, and checks no key and no repeat.
"""

import asyncio
import json
import os
from contextlib import asynccontextmanager

import psycopg
from fastapi import FastAPI
from pydantic import BaseModel

from benchmarks import plain

_CONNECTIONS = 10
_WRITE = """
    WITH saved AS (
        INSERT INTO plain_cases VALUES (%(id)s, %(values)s, 0, %(label)s)
        ON CONFLICT (id) DO UPDATE SET "values" = excluded."values", label = excluded.label,
            spent = plain_cases.spent + %(paid)s
    ), fulfilled AS (
        UPDATE plain_orders SET status = 'fulfilled' WHERE case_id = %(id)s AND status = 'open'
    ), ordered AS (
        INSERT INTO plain_orders (case_id, test, price, status)
        SELECT %(id)s, %(test)s::text, %(price)s, 'open' WHERE %(test)s::text IS NOT NULL
    )
    INSERT INTO plain_events (case_id, type, data)
    SELECT %(id)s, value ->> 0, value -> 1 FROM json_array_elements(%(events)s)
"""
_idle: asyncio.Queue[psycopg.AsyncConnection] = asyncio.Queue()


@asynccontextmanager
async def _connected(_):
    plain.parts()
    for _ in range(_CONNECTIONS):
        _idle.put_nowait(await psycopg.AsyncConnection.connect(os.environ["PLAIN_DATABASE_URL"]))
    yield


app = FastAPI(lifespan=_connected)


class Opening(BaseModel):
    reference: str


class Result(BaseModel):
    attribute: str
    value: float


@app.post("/v1/cases")
async def open_case(opening: Opening) -> dict:
    async with _transaction() as connection:
        return await _decide(connection, opening.reference, {}, None)


@app.post("/v1/cases/{case_id}/results")
async def post_result(case_id: str, result: Result) -> dict:
    async with _transaction() as connection:
        query = 'SELECT "values" FROM plain_cases WHERE id = %s FOR UPDATE'
        (values,) = await (await connection.execute(query, [case_id])).fetchone()
        values[result.attribute] = result.value
        return {"case": await _decide(connection, case_id, values, result.attribute)}


@asynccontextmanager
async def _transaction():
    connection = await _idle.get()
    try:
        async with connection.transaction():
            yield connection
    finally:
        _idle.put_nowait(connection)


async def _decide(connection, case_id: str, values: dict, measured: str | None) -> dict:
    step = plain.parts()[2].decide(values)
    test, label = (None, str(step.label)) if step.finished else (step.order[0], None)
    row = {
        "id": case_id,
        "values": json.dumps(values),
        "label": label,
        "paid": plain.price(measured) if measured else 0,
        "test": test,
        "price": plain.price(test) if test else 0,
        "events": json.dumps(plain.events_of(step, values, measured)),
    }
    await connection.execute(_WRITE, row)
    status, orders = "labelled" if step.finished else "waiting", [{"id": case_id, "test": test}]
    return {"id": case_id, "status": status, "label": label, "orders": orders}
