"""A line's policies on two real wafers, and on generated programs with 1, 4 and 8 sites."""

import warnings
from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.generated_line import Line
from benchmarks.generated_program import Program
from benchmarks.runs import parser_with_jobs, print_table, resumable
from probewise.learn import AcquisitionClassifier, evaluate, read_table
from probewise.learn.evaluation.line_findings import range_text

HISTORY, UNITS, SHARE = 10_000, 24_000, 0.02
ESCAPE_COSTS, SITES = (50, 500), (1, 4, 8)
KINDS = {"Mixed": Line.drawn, "Foretelling": Line.foretelling}
CPK_THRESHOLDS = (1.33, 1.67, 2, 3, 5, 10)
_BLOCK = 2000

Flow = Callable[[np.ndarray, list[int]], np.ndarray]
"""(readings, the reinstated tests) -> (units, tests) whether each unit needs each test."""


def wafers(folder: Path) -> None:
    with warnings.catch_warnings(action="ignore"):
        tables = {n: read_table(folder / f"real/wafer{n}.stdf.gz") for n in (2, 3)}
    rows = []
    for cost, (first, second) in product((500, 5), ((2, 3), (3, 2))):
        (X, y), (X_test, y_test) = (
            (tables[n].drop(columns="outcome"), tables[n]["outcome"]) for n in (first, second)
        )
        model = AcquisitionClassifier(None, {"FAIL": cost, "PASS": 20}, price_each=0.04).fit(X, y)
        figures = evaluate(model, X_test, y_test, prefit=True)
        today = figures["today"]["line"]["seconds"]["high"]
        for own in (figures["policies"][0], figures["yardsticks"][0]):
            line = own["line"]
            ranges = range_text(line["seconds"], ".2f"), range_text(line["escapes"])
            counts = len(line["skips"]), line["good_scrapped"], sum(own["referrals"].values())
            rows.append([cost, first, own["policy"], today, *ranges, *counts])
    header = ["An escape costs", "Trained on", "Policy", "Seconds today", "Seconds", "Escapes"]
    print_table("The two wafers", [*header, "Skips", "Good dies scrapped", "Referred"], rows)


def fixed(program: Program, kept: np.ndarray, readings: np.ndarray, back: list[int]) -> np.ndarray:
    """Run the `kept` tests in the program's order, and stop at the first failure."""
    kept = kept | np.isin(np.arange(len(kept)), back)
    broken = program.broken(readings) & kept
    return kept & (broken.cumsum(axis=1) == broken)


def by_model(
    program: Program, model: AcquisitionClassifier, readings: np.ndarray, back: list[int]
) -> np.ndarray:
    reinstated = [program.names[test] for test in back]
    run = model.amend(reinstated=reinstated).simulate(*program.line.table(readings))
    rounds, runs = run.round_ordered, run.round_ordered > 0
    assert ((run.labels == "FAIL") == (runs & program.broken(readings)).any(axis=1)).all()
    assert (np.maximum.accumulate(rounds, axis=1) == rounds)[runs].all()  # the order stands
    assert list(run.tests) == program.names
    assert runs[:, program.is_set_up].all()
    return runs


def total(
    program: Program, runs: np.ndarray, readings: np.ndarray, sites: int, cost: float
) -> float:
    """Give the cost of a unit. A touchdown pays for each test that any of its sites needs."""
    broken = program.broken(readings)
    escaped = broken.any(axis=1) & ~(runs & broken).any(axis=1)
    seconds = runs.reshape(-1, sites, runs.shape[1]).any(axis=1) @ program.seconds
    return float(seconds.mean() / sites + cost * escaped.mean())


def trained(program: Program, history: tuple, policy: str, sites: int, cost: float):
    costs = {"FAIL": cost, "PASS": 20}
    return (
        AcquisitionClassifier(None, costs, policy, sites=sites, random_state=0)
        .set_params(**program.terms)
        .fit(*history)
    )


def compared(kind: str, seed: int, sites: int, cost: float) -> dict[str, float]:
    """Score each flow on new units. The first three are worked out here, apart from the product."""
    rng = np.random.default_rng([seed, list(KINDS).index(kind)])
    program = Program(KINDS[kind](rng))
    (X, y), readings = program.history(rng, HISTORY), program.line.units(rng, UNITS)
    failures, passed = program.broken(X.to_numpy()).sum(axis=0), X[y == "PASS"]
    cpk = ((program.line.limits - passed.mean().abs()) / (3 * passed.std())).to_numpy()
    cpk, tested = (program.by_test(np.minimum, each) for each in (cpk, X.count().to_numpy()))
    worth = (failures + 0.5) / tested * cost * sites

    def of_list(kept: np.ndarray) -> float:
        runs = fixed(program, kept | program.is_set_up, readings, [])
        return total(program, runs, readings, sites, cost)

    totals = {
        "Stop on first fail": of_list(np.ones(len(cpk), bool)),
        "Cpk": min(of_list((failures > 0) | (cpk <= least)) for least in CPK_THRESHOLDS),
        "A script's list": of_list(worth > program.seconds),
    }
    for policy in ("plan", "limits"):
        runs = by_model(program, trained(program, (X, y), policy, sites, cost), readings, [])
        totals[f"`{policy}`"] = total(program, runs, readings, sites, cost)
    return totals


def produce(
    program: Program, flow: Flow, readings: np.ndarray, sampled: np.ndarray, cost: float
) -> dict:
    """A sampled unit gets every test. A skipped one that it fails is back at once."""
    broken, runs = program.broken(readings), np.zeros((len(readings), len(program.names)), bool)
    everything = fixed(program, np.ones(len(program.seconds), bool), readings, [])
    back: list[int] = []
    start, closed_at = 0, len(readings)
    while start < len(readings):
        block = slice(start, start + _BLOCK)
        runs[block], start = flow(readings[block], back), start + _BLOCK
        for unit in block.start + np.flatnonzero(sampled[block]):
            is_missed = broken[unit].any() and not (runs[unit] & broken[unit]).any()
            runs[unit] = everything[unit]
            if is_missed:
                back.append(int(broken[unit].argmax()))
                closed_at, start = unit if back[-1] == program.new_defect else closed_at, unit + 1
                break
    new = broken[:, program.new_defect] & ~(runs & broken).any(axis=1)
    good_samples = np.flatnonzero((sampled & ~broken.any(axis=1))[:closed_at])
    return {
        "escapes": int(new.sum()),
        **{f"listed {n}": int(new[[0, *good_samples][-n:][0] :].sum()) for n in (1, 150)},
        "total": total(program, runs, readings, 1, cost),
    }


def with_a_new_defect(seed: int, cost: float) -> dict[str, dict]:
    rng = np.random.default_rng(seed)
    program = Program(Line.drawn(rng))
    flow = partial(
        by_model, program, trained(program, program.history(rng, HISTORY), "plan", 1, cost)
    )
    readings, sampled = program.line.units(rng, UNITS, UNITS / 2), rng.random(UNITS) < SHARE
    everything = partial(fixed, program, np.ones(len(program.seconds), bool))
    return {
        "Stop on first fail": produce(program, everything, readings, sampled & False, cost),
        "`plan`, without the net": produce(program, flow, readings, sampled & False, cost),
        "`plan`": produce(program, flow, readings, sampled, cost),
    }


def print_comparison(seeds: range, processes: int) -> None:
    rows = []
    for kind, cost, sites in product(KINDS, ESCAPE_COSTS, SITES):
        jobs = [(kind, seed, sites, cost) for seed in seeds]
        totals = pd.DataFrame(resumable(compared, jobs, processes))
        ratios = totals["`limits`"] / totals["`plan`"]
        ratio = f"{ratios.mean():.2f} ({ratios.min():.2f} to {ratios.max():.2f})"
        rows.append([kind, cost, sites, *(f"{mean:.3f}" for mean in totals.mean()), ratio])
    header = ["Program", "An escape costs", "Sites", *totals, "`limits` over `plan`"]
    print_table("The total cost of a unit", header, rows)


def print_safety_net(seeds: range, processes: int) -> None:
    rows = []
    for cost in ESCAPE_COSTS:
        results = resumable(with_a_new_defect, [(seed, cost) for seed in seeds], processes)
        for flow in results[0]:
            own = pd.DataFrame([each[flow] for each in results])
            escapes = (
                f"{own['escapes'].mean():.0f} ({own['escapes'].min()} to {own['escapes'].max()})"
            )
            sums = own[["escapes", "listed 1", "listed 150"]].sum()
            rows.append([cost, flow, escapes, own["total"].mean(), *sums])
    header = ["An escape costs", "Flow", "Escapes of the new defect", "Total a unit", "In all"]
    print_table("A new defect", [*header, "After the last good sample", "After the last 150"], rows)


def main() -> None:
    parser = parser_with_jobs(__doc__)
    parser.add_argument("--data", help="the folder of tables; without it, no wafers")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()
    if options.data:
        wafers(Path(options.data))
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    print_comparison(seeds, options.jobs)
    print_safety_net(seeds, options.jobs)


if __name__ == "__main__":
    main()
