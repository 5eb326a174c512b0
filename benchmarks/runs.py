"""Runs a benchmark's jobs in parallel, with progress, and resumes where it was stopped."""

import argparse
import hashlib
import json
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from joblib import Parallel, delayed
from rich.console import Console
from rich.progress import track
from threadpoolctl import threadpool_limits

import probewise.learn

RESULTS = Path(__file__).parent / "results"


def parser_with_jobs(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--jobs", type=int, default=-1, help="processes; one per core by default")
    return parser


def resumable(work: Callable[..., Any], jobs: Sequence[tuple], processes: int) -> list[Any]:
    """`work(*job)` for each job. Results are kept until the library or a benchmark changes."""
    RESULTS.mkdir(exist_ok=True)
    sources = [
        *Path(probewise.learn.__file__).parents[1].rglob("*.py"),
        *Path(__file__).parent.rglob("*.py"),
    ]
    code = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(sources))).hexdigest()
    journal = RESULTS / f"{work.__name__}-{code[:12]}.jsonl"
    lines = journal.read_text().split("\n")[:-1] if journal.exists() else []  # the last may be torn
    done = dict(map(json.loads, lines))
    journal.write_text("".join(f"{line}\n" for line in lines))
    left = [job for job in jobs if repr(job) not in done]
    finished = Parallel(processes, return_as="generator_unordered")(
        delayed(_on_one_core)(work, job) for job in left
    )
    console = Console(stderr=True)
    title = work.__name__.replace("_", " ")
    with journal.open("a", buffering=1) as file:
        for key, result in track(finished, title, total=len(left), console=console):
            done[key] = result
            print(json.dumps([key, result]), file=file)
            count = sum(repr(job) in done for job in jobs)
            if not console.is_terminal and count % max(len(jobs) // 10, 1) == 0:
                console.print(f"{title}: {count} of {len(jobs)}")
    return [done[repr(job)] for job in jobs]


def results_by_row(
    work: Callable[[str, int], dict], rows: Iterable[str], seeds: range, processes: int
) -> dict[str, pd.DataFrame]:
    """Run `work(row, seed)` for each row of a table and each seed, and gather results by row."""
    return {
        row: pd.DataFrame(resumable(work, [(row, seed) for seed in seeds], processes))
        for row in rows
    }


def _on_one_core(work: Callable[..., Any], job: tuple) -> tuple[str, Any]:
    with threadpool_limits(1):
        return repr(job), work(*job)


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """As Markdown, ready for the docs."""
    print(f"\n{title}\n")
    for cells in [header, ["---"] * len(header), *rows]:
        print("|", " | ".join(f"{c:.2f}" if isinstance(c, float) else str(c) for c in cells), "|")
