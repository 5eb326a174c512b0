"""The costs and times of flow charts of 16 ends, beside `auto` and a pruned scikit-learn tree."""

import warnings
from itertools import product
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.cells import SCALES as LARGE_SCALES
from benchmarks.cells import Cell
from benchmarks.cost import SCALES, SEEDS, cost
from benchmarks.decide import states_of, timed, wdbc, yardstick
from benchmarks.large import auto
from benchmarks.pruned_tree import PrunedTree
from benchmarks.runs import print_table, resumable
from benchmarks.scores import score_of_seeds
from benchmarks.tables import ERROR_COSTS, SIX, TEN, load, parser_with_data
from probewise.learn import AcquisitionClassifier, Chart

METHODS = ("auto", "chart", "tree")


def chart_costs(folder: Path, name: str, scale: float, seed: int) -> dict:
    """Give the mean costs of the chart and the tree, and the seconds that the chart takes."""
    warnings.simplefilter("ignore", UserWarning)  # about the tables' far-out values
    if name in SIX:
        cell = Cell(folder, name, scale, seed)
        X, X_new, y, y_new, prices, errors = (
            cell.X,
            cell.X_new,
            cell.y,
            cell.y_new,
            cell.prices,
            cell.errors,
        )
    else:
        table, errors = load(folder, name), ERROR_COSTS
        (X, X_new, y, y_new), prices = table.halves(seed), table.random_prices(seed, scale)
    model = AcquisitionClassifier(prices, errors, "chart", blank="unobtainable", random_state=seed)
    seconds = timed(lambda: model.fit(X, y))
    labels = model.classes_
    endings = (1 - np.eye(len(labels))) * [errors[label] for label in labels]
    tree = PrunedTree(np.array(list(prices.values())), endings, Chart.max_ends, seed)
    by_tree = tree.costs(X, labels.searchsorted(y), X_new, labels.searchsorted(y_new)).mean()
    return {"costs": [model.simulate(X_new, y_new).mean_total_cost, by_tree], "seconds": seconds}


def of_auto(jobs: list[tuple], processes: int) -> list[tuple[float, float]]:
    """Give `auto`'s mean cost and seconds, which the other benchmarks may have measured already."""
    if jobs[0][1] in SIX:
        return [(np.mean(r["costs"]), r["seconds"]) for r in resumable(auto, jobs, processes)]
    named = [(folder, "auto", *rest) for folder, *rest in jobs]
    return [(r["cost"], r["seconds"]) for r in resumable(cost, named, processes)]


def compare(folder: Path, names, scales, seeds: range, processes: int) -> None:
    jobs = [(folder, *cell, seed) for cell in product(names, scales) for seed in seeds]
    pairs = list(
        zip(of_auto(jobs, processes), resumable(chart_costs, jobs, processes), strict=True)
    )
    shape = len(names), len(scales), len(seeds), -1
    costs = np.reshape([[own[0], *others["costs"]] for own, others in pairs], shape)
    seconds = np.reshape([[own[1], others["seconds"]] for own, others in pairs], shape)
    means, times = costs.mean(axis=2), np.median(seconds[..., 1] / seconds[..., 0], axis=(1, 2))
    columns = [f"{what} at {scale:g}" for scale in scales for what in ("`auto`", "Chart", "Tree")]
    ratios = np.concatenate([means[..., :1], means[..., 1:] / means[..., :1]], axis=2)
    rows = [[name, *ratios[at].ravel(), times[at]] for at, name in enumerate(names)]
    title = "The cost of `auto`; the others' costs, and the chart's training time, over `auto`'s"
    print_table(title, ["Table", *columns, "Time"], rows)
    for at, method in enumerate(METHODS[1:], start=1):
        score = f"{np.exp(np.log(ratios[..., at]).mean()):.3f}"
        if len(seeds) > 1:
            score += f", or {score_of_seeds(costs[..., at], costs[..., 0])}"
        by_scale = np.exp(np.log(ratios[..., at]).mean(axis=0)).round(3)
        print(f"The {method} costs {score} of `auto`; by scale, {by_scale.tolist()}")


def deciding() -> None:
    model, cases = wdbc("chart")
    states = [known for known, _ in states_of(model, cases)]

    def each(reasons: bool) -> None:
        fresh = model.amend()  # it remembers no decision yet
        for known in states:
            decision = fresh.decide(known)
            if reasons:
                _ = decision.reasons

    trials = (lambda: [yardstick()() for _ in states], lambda: each(False), lambda: each(True))
    unit, plain, explained = np.median([list(map(timed, trials)) for _ in range(9)], axis=0)
    print(
        f"\nOn wdbc, a decision takes {plain / unit:.2f} of a one-row `predict_proba`, "
        f"and {explained / unit:.2f} with its reasons."
    )


def main() -> None:
    parser = parser_with_data(__doc__)
    parser.add_argument("--first-seed", type=int, default=0, help="the benchmark is 0")
    parser.add_argument("--large", action="store_true", help="the six large tables, on one seed")
    given = parser.parse_args()
    first = given.first_seed
    if given.large:
        return compare(given.data, SIX, LARGE_SCALES, range(first, first + 1), given.jobs)
    compare(given.data, TEN, SCALES, range(first, first + SEEDS), given.jobs)
    with threadpool_limits(1):
        return deciding()


if __name__ == "__main__":
    main()
