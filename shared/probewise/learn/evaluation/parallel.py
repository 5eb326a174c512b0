"""Runs jobs on every core, and reports how far they have come together."""

import tempfile
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from threading import Event, Thread
from typing import Any, TypeVar

import numpy as np
from joblib import Parallel, delayed

from probewise.deciding.arrays import Floats
from probewise.progress import Progress, part_of

Result = TypeVar("Result")
_POLL_SECONDS = 0.25


def run_jobs(
    jobs: Sequence[Callable[[Progress], Result]], progress: Progress, *, in_parallel: bool
) -> list[Result]:
    """Run the jobs, in parallel if asked, and return their results in order.

    Each job is called with a function that takes its own share done.
    """
    if not in_parallel or len(jobs) == 1:
        return [job(part_of(progress, at, len(jobs))) for at, job in enumerate(jobs)]
    with tempfile.TemporaryDirectory(prefix="probewise-") as folder:
        # joblib gives other processes the file behind such an array, and not a copy.
        shares = np.memmap(Path(folder) / "progress", float, "w+", shape=len(jobs))
        finished = Event()

        def report() -> None:
            while not finished.wait(_POLL_SECONDS):
                progress(float(shares.mean()))

        reporter = Thread(target=report, daemon=True)
        reporter.start()
        try:
            with warnings.catch_warnings():
                # joblib replaces a process that has grown, says so, and loses nothing.
                warnings.filterwarnings("ignore", "A worker stopped")
                outcomes = Parallel(-1, max_nbytes=None)(
                    delayed(_run)(job, shares, at) for at, job in enumerate(jobs)
                )
        finally:
            finished.set()
            reporter.join()
    for _, caught in outcomes:
        for warning in caught:
            warnings.warn(warning, stacklevel=2)
    return [result for result, _ in outcomes]


def _run(job: Callable[[Progress], Result], shares: Floats, at: int) -> tuple[Result, list[Any]]:
    with warnings.catch_warnings(record=True) as caught:
        result = job(partial(shares.__setitem__, at))
    return result, [warning.message for warning in caught]
