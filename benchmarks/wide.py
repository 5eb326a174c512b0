"""How the time and the memory of a line's steps grow with the number of its attributes."""

import argparse
import resource
import tempfile
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import parallel_config
from threadpoolctl import threadpool_limits

from benchmarks.runs import print_table
from docs.examples.stdf_writer import FAILED, PART_FAILED, Writer
from probewise.learn import AcquisitionClassifier, evaluate, read_table

UNITS, FACTORS, LIMIT = 100, 5, 8
COSTS = {"FAIL": 500, "PASS": 20}  # at which every test is worth its price: the slowest case
STEPS = ("read", "train", "score", "decide")


def lot(attributes: int, units: int = UNITS) -> bytes:
    """Write a lot in which every tenth unit has a defect, and stops at the test that shows it."""
    rng, log = np.random.default_rng(0), Writer()
    loadings = rng.normal(0, 0.3, (FACTORS, attributes))
    for serial in range(units):
        readings = rng.normal(size=FACTORS) @ loadings + rng.normal(0, 0.7, attributes)
        if is_bad := serial % 10 == 9:
            readings = np.append(readings[: rng.integers(attributes)], 2 * LIMIT)
        log.pir()
        for number, value in enumerate(readings.tolist(), start=1):
            setup = () if serial else ("leakage", (-LIMIT, LIMIT))
            log.ptr(number, value, *setup, flags=FAILED if value > LIMIT else 0, unit="A")
        log.prr(serial, flags=PART_FAILED if is_bad else 0)
    return log.closed()


def prepared(step: str, folder: Path) -> Callable[[], object]:
    """Load what earlier steps have left in `folder`, and return the work of this one."""
    if step == "read":
        return lambda: read_table(folder / "lot.stdf").to_pickle(folder / "table")
    table = pd.read_pickle(folder / "table")
    X, y = table.drop(columns="outcome"), table["outcome"]
    if step == "train":
        untrained = AcquisitionClassifier(None, COSTS, price_each=0.04)
        return lambda: untrained.fit(X, y).save(folder / "model")
    model = AcquisitionClassifier.load(folder / "model")
    if step == "score":
        return lambda: evaluate(model, X, y, prefit=True)
    half = {name: value for name, value in X.iloc[0].items() if name.endswith("0 leakage")}
    return lambda: [model.decide(half) for _ in range(100)]


def measured(step: str, folder: Path) -> tuple[float, float]:
    """Return the processor seconds of one step, and the peak megabytes of its process."""
    with (
        threadpool_limits(1),
        parallel_config("sequential"),
        warnings.catch_warnings(action="ignore"),
    ):
        work, start = prepared(step, folder), time.process_time()
        work()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return time.process_time() - start, peak / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--attributes", type=int, nargs="+", default=[1250, 2500, 5000, 10_000])
    sizes, figures = parser.parse_args().attributes, {}
    for size in sizes:
        with tempfile.TemporaryDirectory() as name:
            Path(name, "lot.stdf").write_bytes(lot(size))
            for step in STEPS:
                with ProcessPoolExecutor(1, get_context("forkserver")) as fresh:
                    figures[step, size] = fresh.submit(measured, step, Path(name)).result()
    header = ["Step", *(f"{size:,}" for size in sizes), "Last over first"]
    for at, title in enumerate(["Processor seconds", "Peak megabytes"]):
        rows = [[step, *(figures[step, size][at] for size in sizes)] for step in STEPS]
        print_table(title, header, [[*row, row[-1] / row[1]] for row in rows])


if __name__ == "__main__":
    main()
