"""How long `auto` takes to decide and to train, on one core."""

import resource
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
from sklearn.datasets import load_breast_cancer, make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import scale
from threadpoolctl import threadpool_limits

from benchmarks.runs import print_table
from probewise.learn import AcquisitionClassifier

COSTS = {0: 600, 1: 200}
BATCH = 1000


def wdbc() -> tuple[AcquisitionClassifier, list[dict]]:
    """A model under the cost benchmark's cheaper prices, and the held-out cases."""
    X, y = load_breast_cancer(return_X_y=True, as_frame=True)
    X_train, X_test, y_train, _ = train_test_split(X, y, test_size=0.5, stratify=y, random_state=0)
    prices = np.random.default_rng(0).integers(1, 101, X.shape[1]) * 0.1
    model = AcquisitionClassifier(prices.tolist(), COSTS, random_state=0).fit(X_train, y_train)
    return model, X_test.to_dict("records")


def deciding() -> None:
    model, rows = wdbc()
    states = []  # every state that the held-out cases pass through
    for row in rows:
        states.append(known := {})
        while order := model.decide(known).order:
            states.append(known := known | {test: row[test] for test in order})
    states = [states[i] for i in np.random.default_rng(0).integers(len(states), size=BATCH)]
    X, y = load_breast_cancer(return_X_y=True)
    X = scale(X)
    yardstick = LogisticRegression().fit(X, y)
    trials: dict[str, Callable[[], object]] = {
        "`predict_proba`, one row of an array": lambda: [
            yardstick.predict_proba(X[:1]) for _ in states
        ],
        "`decide`": lambda: [model.decide(known) for known in states],
        "`decide`, reading its reasons": lambda: [model.decide(known).reasons for known in states],
        "`decide_many`, 1,000 cases": lambda: model.decide_many(states),
        "`decide_many`, reading the reasons": lambda: [
            step.reasons for step in model.decide_many(states)
        ],
    }
    seconds = (
        np.median([[timed(trial) for trial in trials.values()] for _ in range(9)], axis=0) / BATCH
    )
    rows = [
        [name, f"{1e6 * each:.0f}", each / seconds[0]]
        for name, each in zip(trials, seconds, strict=True)
    ]
    print_table("Deciding, on wdbc", ["Call", "µs per case", "Ratio"], rows)


def timed(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def training(rows: int) -> list[str]:
    X, y = make_classification(rows, 100, n_informative=20, random_state=0)
    with threadpool_limits(1):
        seconds = timed(lambda: AcquisitionClassifier([5] * 100, COSTS, random_state=0).fit(X, y))
    return [
        f"{rows:,}",
        f"{seconds:.1f}",
        f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f}",
    ]


def main() -> None:
    with threadpool_limits(1):
        deciding()
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as fresh:
        rows = list(fresh.map(training, (1_000, 10_000, 100_000)))
    print_table("Training, on 100 attributes", ["Rows", "Seconds", "Peak MB"], rows)


if __name__ == "__main__":
    main()
