"""The large-table benchmark: `auto` against DIME and cascades of boosted trees."""

import time
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks.cascade import Cascade
from benchmarks.cells import SCALES, Cell
from benchmarks.decide import decision_times
from benchmarks.generated import GENERATED
from benchmarks.runs import print_table, resumable
from benchmarks.scores import score_of_cases
from benchmarks.tables import SIX, parser_with_data
from probewise.learn import AcquisitionClassifier
from probewise.learn.evaluation.figures import calibration


def cascade(folder: Path, name: str, scale: float, seed: int) -> list[float]:
    cell = Cell(folder, name, scale, seed)
    fitted = Cascade(cell.prices, cell.errors, seed).fit(cell.X, cell.y)
    return fitted.costs(cell.X_new, cell.y_new).round(4).tolist()


def auto(folder: Path, name: str, scale: float, seed: int) -> dict:
    cell, started = Cell(folder, name, scale, seed), time.perf_counter()
    model = AcquisitionClassifier(cell.prices, cell.errors, blank="unobtainable", random_state=seed)
    model.fit(cell.X, cell.y).save(cell.model_file)
    seconds, run = time.perf_counter() - started, model.simulate(cell.X_new, cell.y_new)
    truth = model.classes_.searchsorted(cell.y_new)
    return {
        "costs": run.total_cost.round(4).tolist(),
        "seconds": seconds,
        "calibration": calibration(run.probabilities, truth, np.ones(len(truth)))["error"],
    }


def compare(title: str, names: tuple[str, ...], folder: Path, seed: int, processes: int) -> None:
    """Set `auto` against the cascade that this benchmark builds."""
    jobs = [(folder, name, scale, seed) for name, scale in product(names, SCALES)]
    theirs = resumable(cascade, jobs, processes)
    baseline = [np.array(theirs[at : at + len(SCALES)]) for at in range(0, len(jobs), len(SCALES))]
    report(title, names, resumable(auto, jobs, processes), baseline)


def against_the_supplied(folder: Path, processes: int) -> None:
    """Set `auto` against the cheaper of DIME and a cascade, whose costs come with the tables."""
    cells = list(product(SIX, SCALES))
    ours = resumable(auto, [(folder, *cell, 0) for cell in cells], processes)
    supplied = pd.read_csv(folder / "large/reference-costs.csv", index_col=["set", "scale"])
    best = supplied.loc[cells, ["boosted_cascade", "dime"]].min(axis=1).to_numpy()
    by_case = [np.full(len(own["costs"]), cost) for own, cost in zip(ours, best, strict=True)]
    baseline = [
        np.array(by_case[at : at + len(SCALES)]) for at in range(0, len(cells), len(SCALES))
    ]
    report("Public tables, against the better of DIME and a supplied cascade", SIX, ours, baseline)


def report(
    title: str, names: tuple[str, ...], ours: list[dict], baseline: list[np.ndarray]
) -> None:
    """Print the cells and the score. Each table's `baseline` has (scales, cases) costs."""
    tables = [ours[at : at + len(SCALES)] for at in range(0, len(ours), len(SCALES))]
    costs = [np.array([result["costs"] for result in table]) for table in tables]
    rows, ratios = [], []
    for name, table, own, others in zip(names, tables, costs, baseline, strict=True):
        means = own.mean(axis=1), others.mean(axis=1)
        ratios += list(means[0] / means[1])
        gap = np.mean([result["calibration"] for result in table])
        seconds = max(result["seconds"] for result in table)
        figures = np.column_stack([*means, means[0] / means[1]]).ravel()
        rows.append([name, *figures, f"{gap:.3f}", f"{seconds:.0f}"])
    columns = [f"{what} at {s:g}" for s in SCALES for what in ("`auto`", "Rival", "Ratio")]
    print_table(title, ["Table", *columns, "Calibration error", "Training, s"], rows)
    print(f"\nScore {score_of_cases(costs, baseline)}; worst cell {max(ratios):.2f}")


def speed(names: tuple[str, ...], folder: Path, seed: int) -> None:
    rows = []
    for name in names:
        cell = Cell(folder, name, SCALES[0], seed)
        with threadpool_limits(1):
            rows.append(
                [name, *decision_times(AcquisitionClassifier.load(cell.model_file), cell.X_new)]
            )
    header = ["Table", "Over `predict_proba`", "Rounds, over plain", "The first round, over plain"]
    print_table("The time of one decision", header, rows)


def main() -> None:
    parser = parser_with_data(__doc__)
    parser.add_argument("--seed", type=int, default=0, help="the benchmark is 0")
    given = parser.parse_args()
    if given.seed == 0:  # the supplied costs are of this split, and say nothing of others
        against_the_supplied(given.data, given.jobs)
    for kind, names in (("Public", SIX), ("Generated", tuple(GENERATED))):
        compare(f"{kind} tables, against our cascade", names, given.data, given.seed, given.jobs)
    speed((*SIX, *GENERATED), given.data, given.seed)


if __name__ == "__main__":
    main()
