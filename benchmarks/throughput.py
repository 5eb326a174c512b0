"""Steps per second, and the time from a result to the next order. The last line is JSON."""

import json
import os
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import psutil

from benchmarks import durable
from benchmarks.load import PROCESSES, Load, paused, running, wait_for
from benchmarks.runs import print_table
from probewise.cli.stack.processes import Child

CASES, PLAIN_CASES, DBOS_CASES, IDLE_CASES = 8000, 800, 200, 150


def processor_seconds(load: Load) -> dict[str, float]:
    def of(child: Child) -> float:
        first = psutil.Process(child.process.pid)
        return sum(sum(p.cpu_times()[:4]) for p in [first, *first.children()])

    children = load.stack.children
    return {
        "workers": sum(map(of, load.workers())),
        "postgres": of(children["postgres"]),
        "redis": of(children["redis"]),
    }


def ours(load: Load) -> dict:
    load.steps_per_second(1000)  # loads the model, and lets PostgreSQL see tables with rows
    rate = load.steps_per_second(CASES)
    steps = load.steps(load.open(CASES // 2))
    before = processor_seconds(load)
    load.send(steps)
    load.drain()
    used = {
        name: 1e6 * (seconds - before[name]) / len(steps)
        for name, seconds in processor_seconds(load).items()
    }
    return {
        "steps_per_second": rate,
        "idle_median_ms": 1000 * np.median(load.own_latencies(IDLE_CASES)),
        "half_load_p99_ms": 1000 * np.quantile(load.own_latencies(int(4 * rate), rate / 2), 0.99),
        **{f"{name}_us_per_step": each for name, each in used.items()},
    }


def with_plain_celery(load: Load) -> dict:
    from benchmarks import plain

    def send(steps):
        for step in steps:
            plain.task.delay(*step)

    command = [
        sys.executable,
        "-m",
        "celery",
        "-A",
        "benchmarks.plain",
        "worker",
        "-c",
        str(PROCESSES),
    ]
    quiet = ["--without-gossip", "--without-mingle", "--without-heartbeat"]
    environment = {**os.environ, "PYTHONPATH": str(Path.cwd()), "OMP_NUM_THREADS": "1"}
    worker = load.stack.children["plain"] = Child(
        "plain", command + quiet, load.stack.folder / "logs/plain.log", environment
    )
    worker.start()
    load.latencies(load.steps(plain.open_cases("warm", 100))[:100], send, plain.STREAM, 500)
    idle = load.latencies(
        load.steps(plain.open_cases("idle", IDLE_CASES))[:IDLE_CASES], send, plain.STREAM, None
    )
    steps, before = (
        load.steps(plain.open_cases("timed", PLAIN_CASES)),
        load.redis.xlen(plain.STREAM),
    )
    with paused([worker.process]):
        send(steps)
    started = time.perf_counter()
    wait_for(lambda: load.redis.xlen(plain.STREAM) == before + len(steps))
    rate = len(steps) / (time.perf_counter() - started)
    if float(
        load.one("SELECT sum(spent) FROM plain_cases WHERE id LIKE 'timed-%'")
    ) != load.spend_of(PLAIN_CASES):
        raise SystemExit("the baseline's cases did not end as the library says")
    worker.send(worker.stop_signal)
    worker.reap(10)
    return {"plain_steps_per_second": rate, "plain_idle_median_ms": 1000 * np.median(idle)}


def with_dbos(load: Load) -> dict:
    from benchmarks import plain

    shares = [
        load.steps(plain.open_cases(f"dbos-{n}", DBOS_CASES // PROCESSES)) for n in range(PROCESSES)
    ]
    context = get_context("spawn")
    with context.Manager() as manager, ProcessPoolExecutor(PROCESSES, context) as pool:
        seconds = max(
            pool.map(durable.seconds_for, shares, [manager.Barrier(PROCESSES)] * PROCESSES)
        )
    return {"dbos_steps_per_second": sum(map(len, shares)) / seconds}


def with_copy(load: Load) -> dict:
    """The events of all the steps so far, into a table like theirs, in one transaction."""
    cursor = load.database.cursor()
    of_steps = "SELECT * FROM events WHERE sequence > 3 ORDER BY time"
    with cursor.copy(f"COPY ({of_steps}) TO STDOUT") as rows:
        content = b"".join(rows)
    cursor.execute("CREATE TABLE copied (LIKE events INCLUDING ALL)")
    started = time.perf_counter()
    with cursor.copy("COPY copied FROM STDIN") as rows:
        rows.write(content)
    seconds = time.perf_counter() - started
    return {
        "copy_steps_per_second": load.one("SELECT count(*) FROM copied WHERE type = 'result'")
        / seconds
    }


def main() -> None:
    with running() as load:
        os.environ |= {
            "PLAIN_DATABASE_URL": load.stack.owner_database_url,
            "PLAIN_REDIS_URL": load.stack.redis_url,
            "PLAIN_MODEL": str(load.model_file),
        }
        figures = ours(load)
        for child in load.workers():
            child.send(child.stop_signal)
            child.reap(10)
        for other in (with_plain_celery, with_dbos, with_copy):
            print(f"Timing {other.__name__.replace('_', ' ')}", file=sys.stderr)
            figures |= other(load)
    figures["ratio"] = figures["steps_per_second"] / figures["plain_steps_per_second"]
    figures["idle_ratio"] = figures["idle_median_ms"] / figures["plain_idle_median_ms"]
    print_table("Throughput and latency", ["Figure", "Value"], figures.items())
    print(json.dumps({name: round(float(value), 2) for name, value in figures.items()}))


if __name__ == "__main__":
    main()
