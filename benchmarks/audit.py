"""Events per second and peak memory of the audit commands, on histories that the service wrote."""

import argparse
import os
import subprocess
import sys
import time
from contextlib import suppress
from typing import Any

import psutil

from benchmarks.load import Load, as_messages, running, wait_for
from benchmarks.runs import print_table


def command(load: Load, *arguments: str, **variables: str) -> tuple[float, float]:
    """Seconds, and peak megabytes of all its processes."""
    started, peak = time.perf_counter(), 0
    full = [sys.executable, "-m", "probewise.cli", "audit", *arguments]
    process = psutil.Popen(
        full, env=os.environ | load.stack.environment | variables, stdout=subprocess.DEVNULL
    )
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            peak = max(peak, sum(p.memory_info().rss for p in (process, *process.children())))
        time.sleep(0.2)
    if process.returncode:
        raise SystemExit(f"audit {arguments[0]} failed")
    return time.perf_counter() - started, peak / 1e6


def grow_to(load: Load, wanted: int) -> int:
    while (events := load.one("SELECT count(*) FROM events")) < wanted:
        load.send(as_messages(load.steps(load.open(1000))))
        load.drain()
    wait_for(lambda: not load.one("SELECT EXISTS (SELECT FROM unsealed)"))
    return events


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=1_000_000)
    most, rows = parser.parse_args().events, []
    with running() as load:
        bundle, kept = (str(load.stack.folder / name) for name in ("bundle", "kept.json"))

        def time_it(title: str, events: int, *arguments: str, **options: Any) -> None:
            seconds, megabytes = command(load, *arguments, **options)
            figures = (f"{each:,.0f}" for each in (events, events / seconds, megabytes))
            rows.append([title, *figures, f"{seconds:.1f}"])

        old = grow_to(load, most)
        time_it("`verify`, on one core", old, "verify", "--keep", kept, LOKY_MAX_CPU_COUNT="1")
        time_it("`verify`", old, "verify")
        events = grow_to(load, old + most // 10)
        time_it("`verify --since`", events - old, "verify", "--since", kept)
        time_it("`replay`", events, "replay")
        time_it("`export`", events, "export", "--out", bundle)
        time_it("`archive`", events, "archive", "--before", "2999-01-01")
        time_it("`verify`, with all archived", events, "verify")
    print_table("The audit", ["Command", "Events", "Events a second", "Peak MB", "Seconds"], rows)


if __name__ == "__main__":
    main()
