"""Closed loops: each station opens a case, and sends a result only once it has read its order."""

import asyncio
import json
import time
from collections.abc import Callable, Sequence
from itertools import count
from typing import Any, NamedTuple
from urllib.parse import urlsplit
from uuid import uuid4

import numpy as np
import uvloop

from benchmarks.load import PROBLEM, Load, Message

_WARM_SECONDS = 1.5
_numbers = count()


class Figures(NamedTuple):
    steps_per_second: float
    median_ms: float  # from sending a result to reading the next order or the label
    processor_ms: dict[str, float]  # for each step, with its share of the openings, by process


class Meter:
    """Counts the steps that end within a window, which begins after a warm-up."""

    def __init__(self, load: Load, seconds: float) -> None:
        self._load, self._seconds = load, seconds
        self._begins = time.perf_counter() + _WARM_SECONDS
        self._waits: list[float] = []
        self._before: dict[str, float] | None = None
        self.figures: Figures | None = None  # once the window has ended

    def count(self, sent_at: float) -> None:
        now = time.perf_counter()
        if self.figures or now < self._begins:
            return
        if self._before is None:
            self._begins, self._before = now, self._load.processor_seconds()
            return
        self._waits.append(now - sent_at)
        if now > self._begins + self._seconds:
            steps, after = len(self._waits), self._load.processor_seconds()
            used = {name: 1000 * (after[name] - self._before[name]) / steps for name in after}
            self.figures = Figures(
                steps / (now - self._begins), 1000 * np.median(self._waits), used
            )


class Sample:
    """One held-out row, which must be worked up as the library says."""

    def __init__(self, load: Load) -> None:
        number = next(_numbers)
        self.opening = {"problem": PROBLEM, "reference": f"loop-{number}"}
        self._load, self._row, self._tests = load, number % len(load.rows), []

    def measure(self, test: str) -> dict[str, Any]:
        self._tests.append(test)
        return {"attribute": test, "value": self._load.rows[self._row][test]}

    def check(self, label: str) -> None:
        expected = self._load.expected
        if (label, tuple(self._tests)) != (
            str(expected.labels[self._row]),
            expected.orders[self._row],
        ):
            raise SystemExit("a case did not end as the library says")


class _Connection:
    """The least of HTTP/1.1. A whole client would take as much of the processor as the service."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, key: str):
        self._reader, self._writer, self._key = reader, writer, key

    async def get(self, path: str) -> Any:
        return await self._exchange(f"GET {path} HTTP/1.1\r\nHost: bench\r\n\r\n")

    async def post(self, path: str, body: Any) -> Any:
        """With the headers that `Client` sends."""
        content = json.dumps(body)
        return await self._exchange(
            f"POST {path} HTTP/1.1\r\nHost: bench\r\nAuthorization: Bearer {self._key}\r\n"
            f"Idempotency-Key: {uuid4()}\r\nContent-Type: application/json\r\n"
            f"Content-Length: {len(content)}\r\n\r\n{content}"
        )

    async def _exchange(self, request: str) -> Any:
        self._writer.write(request.encode())
        head = await self._reader.readuntil(b"\r\n\r\n")
        body = await self._reader.readexactly(int(head.split(b"content-length:")[1].split()[0]))
        if not head.startswith(b"HTTP/1.1 2"):
            raise SystemExit(f"a request failed: {body.decode()}")
        return json.loads(body)


def over_http(load: Load, url: str, stations: int, seconds: float) -> Figures:
    async def work_up(connection: _Connection, meter: Meter) -> None:
        sample = Sample(load)
        case = await connection.post("/v1/cases?wait=60", sample.opening)
        while case["status"] == "waiting":
            order, sent_at = case["orders"][-1], time.perf_counter()
            result = {**sample.measure(order["test"]), "order_id": order["id"]}
            answer = await connection.post(f"/v1/cases/{case['id']}/results?wait=60", result)
            case = answer["case"]
            meter.count(sent_at)
        sample.check(case["label"])

    return _repeated(load, url, stations, seconds, work_up)


def health_checks(load: Load, stations: int, seconds: float) -> Figures:
    """The yardstick. Each request counts as a step."""

    async def check(connection: _Connection, meter: Meter) -> None:
        sent_at = time.perf_counter()
        await connection.get("/healthz")
        meter.count(sent_at)

    return _repeated(load, load.stack.url, stations, seconds, check)


def _repeated(load: Load, url: str, stations: int, seconds: float, work: Callable) -> Figures:
    meter, address = Meter(load, seconds), urlsplit(url)

    async def station() -> None:
        reader, writer = await asyncio.open_connection(address.hostname, address.port)
        connection = _Connection(reader, writer, load.stack.api_key)
        while not meter.figures:
            await work(connection, meter)
        writer.close()

    async def all_stations() -> None:
        await asyncio.gather(*(station() for _ in range(stations)))

    uvloop.run(all_stations())
    return meter.figures


def over_a_stream(
    load: Load,
    send: Callable[[Sequence[Message]], None],
    stream: str,
    stations: int,
    seconds: float,
) -> Figures:
    """`send` hands messages in, and `stream` carries the orders and the labels."""
    latest = load.redis.xrevrange(stream, count=1)
    position, meter = latest[0][0] if latest else "0", Meter(load, seconds)
    samples: dict[str, Sample] = {}
    sent_at: dict[str, float] = {}
    due: list[Message] = []
    while samples or not meter.figures:
        while len(samples) < stations and not meter.figures:
            sample = Sample(load)
            samples[sample.opening["reference"]] = sample
            due.append(("probewise.open", sample.opening))
        send(due)
        due = []
        ((_, entries),) = load.redis.xread({stream: position}, block=60_000)
        position = entries[-1][0]
        for _, fields in entries:
            if b'"probewise.receipt"' in fields[b"event"]:
                continue
            data = json.loads(fields[b"event"])["data"]
            reference = data["reference"]
            if reference in sent_at:
                meter.count(sent_at.pop(reference))
            if "label" in data:
                samples.pop(reference).check(data["label"])
            else:
                result = samples[reference].measure(data["test"])
                due.append(("probewise.result", {"case_id": data["case_id"], **result}))
                sent_at[reference] = time.perf_counter()
    return meter.figures
