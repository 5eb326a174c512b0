"""The evidence for the policy that `evaluate` chooses under a limit on misses."""

import warnings
from functools import cache

import numpy as np

from benchmarks import panels
from benchmarks.coverage import twins
from benchmarks.runs import print_table, results_by_row
from probewise.learn import AcquisitionClassifier, evaluate
from probewise.learn.estimator import model_of
from probewise.policies.model_file import ModelFile
from probewise.policies.registry import policy_named

RUNS = 200
LIMIT, ROWS, NEW_CASES = 0.05, 2000, 60_000


def correlated(size: int, rng: np.random.Generator) -> panels.Cases:
    X, y = panels.shared_factor(size, rng, share=0.3)
    return X, np.where(y, "sick", "well")


BUILT_IN = [policy_named(name) for name in ("svm-linear", "adg", "fixed-panel", "all", "none")]
SLOW = "Five built-in policies"  # which get a tenth of the runs
FIELDS = {
    "One policy": (twins.draw, [1] * twins.READINGS, twins.TWINS[:1]),
    "Five twins": (twins.draw, [1] * twins.READINGS, twins.TWINS),
    SLOW: (correlated, panels.PRICES, BUILT_IN),
}


@cache
def new_cases(field: str) -> panels.Cases:
    """Draw the cases that give the truth. Of the well, fewer are enough."""
    X, y = FIELDS[field][0](NEW_CASES, np.random.default_rng(11))
    kept = (y == "sick") | (np.arange(len(y)) < NEW_CASES // 10)
    return X[kept], y[kept]


def choose_and_train(field: str, seed: int) -> dict:
    """Evaluate, and then train the winner with the same seed, as a user would."""
    warnings.simplefilter("ignore", UserWarning)
    draw, prices, policies = FIELDS[field]
    X, y = draw(ROWS, np.random.default_rng([seed, 12]))
    model = AcquisitionClassifier(prices, twins.COSTS, max_miss={"sick": LIMIT}, random_state=seed)
    figures = evaluate(model, X, y, policies=policies)
    if not figures["model_sha256"]:
        return {"refused": True}
    model.set_params(policy=next(each for each in policies if each.name == figures["best"]))
    model.fit(X, y)
    stored = ModelFile(model_of(model), model.classes_.tolist())
    assert stored.content_hash == figures["model_sha256"]
    X, y = new_cases(field)
    run, is_sick = model.simulate(X, y), y == "sick"
    return {
        "refused": False,
        "bound": figures["limit"]["evidence"]["labels"]["sick"]["bound"],
        "rate": float(np.mean(run.labels[is_sick] != "sick")),
        "cost": float(0.3 * run.total_cost[is_sick].mean() + 0.7 * run.total_cost[~is_sick].mean()),
    }


def report(seeds: range, processes: int) -> None:
    results = results_by_row(choose_and_train, [f for f in FIELDS if f != SLOW], seeds, processes)
    results |= results_by_row(choose_and_train, [SLOW], seeds[: len(seeds) // 10 or 1], processes)
    rows = [
        [
            field,
            len(runs),
            runs["refused"].sum(),
            (runs["rate"] > LIMIT).sum(),
            (runs["rate"] > runs["bound"]).sum(),
            f"{runs['rate'].mean():.1%}",
            runs["cost"].mean(),
        ]
        for field, runs in results.items()
    ]
    header = ["Choice among", "Runs", "Refused", "Limit exceeded", "Bound fails"]
    print_table("The chosen policy", [*header, "Miss rate", "Total cost"], rows)
