"""The limits policy on two real wafers, and on a generated line with a new defect half-way."""

import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.generated_line import Line
from benchmarks.runs import parser_with_jobs, print_table, resumable
from probewise.learn import AcquisitionClassifier, evaluate, read_table
from probewise.learn.evaluation.findings import range_text

HISTORY, UNITS, SHARE = 10_000, 100_000, 0.02
ESCAPE_COSTS = (50, 500)
CPK_THRESHOLDS = (1.33, 1.67, 2, 3, 5, 10)
_BLOCK = 2000

Flow = Callable[[np.ndarray, list[int]], np.ndarray]
"""(readings, the reinstated tests) -> (units, tests) whether each is run."""


def wafers(folder: Path) -> None:
    with warnings.catch_warnings(action="ignore"):
        tables = {n: read_table(folder / f"real/wafer{n}.stdf.gz") for n in (2, 3)}
    rows = []
    for cost in (500, 5):
        for first, second in ((2, 3), (3, 2)):
            (X, y), (X_test, y_test) = (
                (tables[n].drop(columns="outcome"), tables[n]["outcome"]) for n in (first, second)
            )
            costs = {"FAIL": cost, "PASS": 20}
            model = AcquisitionClassifier(None, costs, "limits", price_each=0.04).fit(X, y)
            figures = evaluate(model, X_test, y_test, prefit=True)
            own, today = figures["policies"][0], figures["today"]["spend"]["mean"]
            line, share = own["line"], own["fully_tested_share"]["spend"]
            total, referred = own["total_cost"]["mean"] + share, sum(own["referrals"].values())
            ranges = range_text(line["seconds"], ".2f"), range_text(line["escapes"])
            counts = line["good_scrapped"], referred
            rows.append([cost, first, second, today, *ranges, *counts, total / today])
    header = ["An escape costs", "Trained on", "Scored on", "Seconds today", "Seconds", "Escapes"]
    print_table(
        "The two wafers",
        [*header, "Good dies scrapped", "Referred", "Total cost over today's"],
        rows,
    )


def in_order(line: Line, order: list[int], readings: np.ndarray, back: list[int]) -> np.ndarray:
    """A fixed flow that stops at the first failure."""
    order = list(dict.fromkeys([*back, *order]))
    broken, runs = line.broken(readings)[:, order], np.zeros(readings.shape, bool)
    runs[:, order] = broken.cumsum(axis=1) == broken
    return runs


def by_model(
    line: Line, model: AcquisitionClassifier, readings: np.ndarray, back: list[int]
) -> np.ndarray:
    reinstated = [line.names[test] for test in back]
    run = model.amend(reinstated=reinstated).simulate(*line.table(readings))
    runs = run.round_ordered > 0
    assert ((run.labels == "FAIL") == (runs & line.broken(readings)).any(axis=1)).all()
    # The reinstated tests are one round, in which a station still stops at the first failure.
    runs[:, back] = in_order(line, sorted(back), readings, [])[:, back]
    return runs


def produce(line: Line, flow: Flow, readings: np.ndarray, sampled: np.ndarray, cost: float) -> dict:
    """A sampled unit that passes gets the other tests. One that it fails is back at once."""
    broken, runs = line.broken(readings), np.zeros(readings.shape, bool)
    back: list[int] = []
    start, closed_at = 0, len(readings)
    while start < len(readings):
        block = slice(start, start + _BLOCK)
        runs[block], start = flow(readings[block], back), start + _BLOCK
        has_passed = ~(runs[block] & broken[block]).any(axis=1)
        for unit in block.start + np.flatnonzero(sampled[block] & has_passed):
            runs[unit] |= broken[unit].cumsum() == broken[unit]
            if broken[unit].any():
                back.append(int(broken[unit].argmax()))
                closed_at, start = unit if back[-1] == line.new_defect else closed_at, unit + 1
                break
    escaped = broken.any(axis=1) & ~(runs & broken).any(axis=1)
    new = escaped & broken[:, line.new_defect]
    good_samples = np.flatnonzero((sampled & ~broken.any(axis=1))[:closed_at])
    seconds = float((runs @ line.seconds).mean())
    return {
        "seconds": seconds,
        "old escapes": int((escaped & ~new).sum()),
        "new escapes": int(new.sum()),
        **{f"listed {n}": int(new[[0, *good_samples][-n:][0] :].sum()) for n in (1, 150)},
        "reinstated": len(back),
        "total": seconds + cost * float(escaped.mean()),
    }


def generated(seed: int, cost: float) -> dict[str, dict]:
    rng = np.random.default_rng(seed)
    line = Line.drawn(rng)
    X, y = line.history(rng, HISTORY)
    readings, sampled = line.units(rng, UNITS, UNITS / 2), rng.random(UNITS) < SHARE
    failures = line.broken(X.to_numpy()).sum(axis=0)
    by_rate = np.argsort(-failures / X.count().to_numpy() / line.seconds, kind="stable").tolist()
    passed = X[y == "PASS"]
    cpk = ((line.limits - passed.mean().abs()) / (3 * passed.std())).to_numpy()
    kept = [[t for t in by_rate if failures[t] or cpk[t] <= least] for least in CPK_THRESHOLDS]
    model = AcquisitionClassifier(error_costs={"FAIL": cost, "PASS": 20}, policy="limits")
    model.set_params(**line.terms).fit(X, y)

    def best(flows: list[Flow], *, with_net: bool = False) -> dict:
        runs = (produce(line, flow, readings, sampled & with_net, cost) for flow in flows)
        return min(runs, key=lambda run: run["total"])

    by_cpk: list[Flow] = [partial(in_order, line, order) for order in kept]
    return {
        "Stop on first fail": best([partial(in_order, line, sorted(by_rate))]),
        "The same, failures per second first": best([partial(in_order, line, by_rate)]),
        "Dropping tests by Cpk": best(by_cpk),
        "The same, with our safety net": best(by_cpk, with_net=True),
        "`limits`, without the net": best([partial(by_model, line, model)]),
        "`limits`": best([partial(by_model, line, model)], with_net=True),
    }


def main() -> None:
    parser = parser_with_jobs(__doc__)
    parser.add_argument("--data", help="the folder of tables; without it, no wafers")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--seeds", type=int, default=10)
    options = parser.parse_args()
    if options.data:
        wafers(Path(options.data))
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    for cost in ESCAPE_COSTS:
        results = resumable(generated, [(seed, cost) for seed in seeds], options.jobs)
        runs = {flow: pd.DataFrame([each[flow] for each in results]) for flow in results[0]}
        rows = [
            [
                flow,
                own["seconds"].mean(),
                f"{own['old escapes'].mean():.1f}",
                f"{own['new escapes'].mean():.0f} ({own['new escapes'].min()} to "
                f"{own['new escapes'].max()})",
                own["total"].mean(),
                f"{(own['total'] > runs['`limits`']['total']).sum()} of {len(own)}",
            ]
            for flow, own in runs.items()
        ]
        header = ["Flow", "Seconds a unit", "Other escapes", "Escapes of the new defect"]
        print_table(f"An escape costs {cost}", [*header, "Total", "`limits` is cheaper in"], rows)
        own = runs["`limits`"]
        print(
            f"\nTests reinstated: {own['reinstated'].mean():.1f}. Of the new defect's "
            f"{own['new escapes'].sum()} escapes, {own['listed 1'].sum()} came after the last good "
            f"sample, and {own['listed 150'].sum()} within the last 150."
        )


if __name__ == "__main__":
    main()
