"""How long `auto` takes to decide and to train, on one core."""

import resource
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from multiprocessing import get_context

import numpy as np
import pandas as pd
from sklearn.datasets import load_breast_cancer, make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import scale
from threadpoolctl import threadpool_limits

from benchmarks.runs import print_table
from probewise.learn import AcquisitionClassifier

COSTS = {0: 600, 1: 200}
BATCH = 1000
CASES = 20
ROUNDS = ({"max_rounds": 1}, {"max_rounds": 2}, {"round_cost": 5})


def wdbc(policy: str = "auto") -> tuple[AcquisitionClassifier, list[dict]]:
    """A model under the cost benchmark's cheaper prices, and the held-out cases."""
    X, y = load_breast_cancer(return_X_y=True, as_frame=True)
    X_train, X_test, y_train, _ = train_test_split(X, y, test_size=0.5, stratify=y, random_state=0)
    prices = np.random.default_rng(0).integers(1, 101, X.shape[1]) * 0.1
    model = AcquisitionClassifier(prices.tolist(), COSTS, policy, random_state=0)
    model.fit(X_train, y_train)
    return model, X_test.to_dict("records")


def states_of(model: AcquisitionClassifier, rows: list[dict]) -> list[tuple[dict, int]]:
    """Every state that the cases pass through: the values known, and the rounds taken."""
    states = []
    for row in rows:
        known, rounds = {}, 0
        states.append((known, rounds))
        while order := model.decide(known, rounds=rounds).order:
            known, rounds = known | {test: row[test] for test in order}, rounds + 1
            states.append((known, rounds))
    return states


@cache
def yardstick() -> Callable[[], object]:
    X, y = load_breast_cancer(return_X_y=True)
    X = scale(X)
    return partial(LogisticRegression().fit(X, y).predict_proba, X[:1])


def decision_times(model: AcquisitionClassifier, X: pd.DataFrame) -> list[float]:
    """A decision over the yardstick. Then, over that decision and under the slowest of the terms
    in ROUNDS: a decision, and the first one of a case, which has the largest round to fill."""

    def each(model: AcquisitionClassifier, states: list[tuple[dict, int]]) -> Callable[[], float]:
        return lambda: timed(lambda: [model.decide(k, rounds=n) for k, n in states]) / len(states)

    rows = X[:CASES].astype(object).where(X.notna(), None).to_dict("records")
    models = [model, *(model.amend(**terms) for terms in ROUNDS)]
    trials = [lambda: timed(lambda: [yardstick()() for _ in range(100)]) / 100]
    trials += [each(one, states_of(one, rows)) for one in models]
    trials += [each(one, [({}, 0)] * 5) for one in models[1:]]
    unit, plain, *others = np.median([[trial() for trial in trials] for _ in range(5)], axis=0)
    return [plain / unit, max(others[: len(ROUNDS)]) / plain, max(others[len(ROUNDS) :]) / plain]


def deciding() -> None:
    model, cases = wdbc()
    states = [known for known, _ in states_of(model, cases)]
    states = [states[i] for i in np.random.default_rng(0).integers(len(states), size=BATCH)]
    trials: dict[str, Callable[[], object]] = {
        "`predict_proba`, one row of an array": lambda: [yardstick()() for _ in states],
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
    _, any_round, first_round = decision_times(model, pd.DataFrame(cases))
    print(f"\nWith rounds, {any_round:.1f} times as long; a case's first round, {first_round:.1f}.")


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
