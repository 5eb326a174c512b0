"""Events per second and peak memory of the audit commands, on histories that the service wrote."""

import argparse
import os
import shutil
import subprocess
import sys
import time

import psutil

from benchmarks.load import Load, as_messages, running, wait_for
from benchmarks.runs import print_table


def command(load: Load, *arguments: str) -> tuple[float, float]:
    """Seconds, and peak megabytes."""
    started, peak = time.perf_counter(), 0
    full = [sys.executable, "-m", "probewise.cli", "audit", *arguments]
    process = psutil.Popen(full, env=os.environ | load.stack.environment, stdout=subprocess.DEVNULL)
    while process.poll() is None:
        peak = max(peak, process.memory_info().rss)
        time.sleep(0.05)
    if process.returncode:
        raise SystemExit(f"audit {arguments[0]} failed")
    return time.perf_counter() - started, peak / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=1_000_000)
    most, rows = parser.parse_args().events, []
    with running() as load:
        bundle = str(load.stack.folder / "bundle")
        for wanted in (most // 10, most):
            while (events := load.one("SELECT count(*) FROM events")) < wanted:
                load.send(as_messages(load.steps(load.open(3000))))
                load.drain()
            wait_for(lambda: not load.one("SELECT EXISTS (SELECT FROM unsealed)"))
            for arguments in (["verify"], ["replay"], ["export", "--out", bundle]):
                seconds, megabytes = command(load, *arguments)
                rows.append(
                    [
                        f"`{arguments[0]}`",
                        f"{events:,}",
                        f"{events / seconds:,.0f}",
                        f"{megabytes:.0f}",
                    ]
                )
            shutil.rmtree(bundle)
    print_table("The audit", ["Command", "Events", "Events a second", "Peak MB"], rows)


if __name__ == "__main__":
    main()
