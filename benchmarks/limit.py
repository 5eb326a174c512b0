"""A limit on misses: how often it is exceeded, and what it costs over hindsight."""

import warnings
from itertools import product
from typing import NamedTuple

import numpy as np

from benchmarks import histories, panels
from benchmarks.runs import parser_with_jobs, print_table, resumable
from benchmarks.tables import ERROR_COSTS
from probewise.errors import InputError
from probewise.learn import AcquisitionClassifier
from probewise.learn.estimator import model_of, with_model
from probewise.training.tuning.settings import set_to, surcharges_at

LIMIT, ROWS, TRAININGS = 0.05, 4000, 20
KINDS = {
    "shared factor": (panels.shared_factor, {}),
    "line": (panels.line, {}),
    "three labels": (panels.three_labels, {}),
    "budget and referral": (panels.shared_factor, {"budget": 22, "referral_cost": 70}),
    "reflex history": (panels.shared_factor, {}),
}
POSITIVES_FOR_THE_RATE, CASES_FOR_COSTS = 10_000, 2000  # the last, of positives and of others
HIGHEST_STEP, HALVINGS = 32, 6


class Truth(NamedTuple):
    """New cases, with as many positives as others."""

    positives: panels.Cases
    others: panels.Cases
    share: float

    @classmethod
    def of(cls, cases: panels.Cases, size: int) -> "Truth":
        X, y = cases
        parts = (np.flatnonzero(among)[:size] for among in (y == 1, y != 1))
        return cls(*((X.iloc[rows], y[rows]) for rows in parts), float(np.mean(y == 1)))

    def miss_rate(self, model: AcquisitionClassifier) -> float:
        run = model.simulate(*self.positives)
        return float(np.mean((run.labels != 1) & ~run.referred))

    def cost(self, model: AcquisitionClassifier) -> float:
        costs = (model.simulate(*cases).mean_total_cost for cases in (self.positives, self.others))
        return float(np.dot(list(costs), [self.share, 1 - self.share]))


def cost_with_hindsight(model: AcquisitionClassifier, limited: dict, truth: Truth) -> float:
    """That of the lowest setting whose true miss rate is within the limit."""
    inner = model_of(model)
    inner = inner.under(inner.problem.model_copy(update={"max_miss": limited}))
    low, high = -1.0, float(HIGHEST_STEP)

    def at(step: float) -> AcquisitionClassifier:
        surcharges = surcharges_at(inner, np.full(len(model.classes_), step))
        return with_model(AcquisitionClassifier(), set_to(inner, surcharges), model.classes_)

    for _ in range(HALVINGS):
        step = (low + high) / 2
        low, high = (low, step) if truth.miss_rate(at(step)) <= LIMIT else (step, high)
    return truth.cost(at(high))


def train_to_limit(kind: str, seed: int, policy: str) -> dict | None:
    """None if training refuses the limit."""
    warnings.simplefilter("ignore", UserWarning)
    (draw, terms), rng = KINDS[kind], np.random.default_rng([seed, list(KINDS).index(kind), 6])
    (X, y), sampled = draw(ROWS, rng), None
    if kind == "reflex history":
        measured, sampled = histories.reflex(X, y, seed)
        X = X.where(measured)
    costs = dict.fromkeys(np.unique(y).tolist(), ERROR_COSTS[0]) | ERROR_COSTS
    tuned = AcquisitionClassifier(
        panels.PRICES, costs, policy, max_miss={1: LIMIT}, random_state=seed, **terms
    )
    try:
        tuned.fit(X, y, sampled=sampled)
    except InputError:
        return None
    raised = {**costs, 1: tuned.miss_limit_["miss_costs"]["1"]}
    on_all_rows = AcquisitionClassifier(panels.PRICES, raised, random_state=seed, **terms)
    on_all_rows = on_all_rows.fit(X, y, sampled=sampled).amend(error_costs=costs)
    new = draw(8 * POSITIVES_FOR_THE_RATE, rng)
    truth, limited = Truth.of(new, CASES_FOR_COSTS), model_of(tuned).problem.max_miss
    cost = truth.cost(tuned)
    return {
        "rate": Truth.of(new, POSITIVES_FOR_THE_RATE).miss_rate(tuned),
        "over own best": cost / cost_with_hindsight(tuned, limited, truth),
        "over best on all rows": cost / cost_with_hindsight(on_all_rows, limited, truth),
    }


def summary(name: str, results: list[dict | None]) -> list[object]:
    trained = [each for each in results if each]
    rates, own, all_rows = np.reshape([list(each.values()) for each in trained], (-1, 3)).T
    return [
        name,
        len(results) - len(trained),
        f"{(rates > LIMIT).sum()} of {len(trained)}",
        f"{rates.mean():.1%}",
        *(f"{each.mean():.2f} ({each.max(initial=0):.2f})" for each in (own, all_rows)),
    ]


def main() -> None:
    parser = parser_with_jobs(__doc__)
    parser.add_argument("--first-seed", type=int, default=0, help="the benchmark is 0")
    parser.add_argument("--trainings", type=int, default=TRAININGS, help="for each kind")
    parser.add_argument("--kind", action="append", choices=KINDS, help="all of them by default")
    parser.add_argument("--policy", default="auto", help="the last column stays against auto")
    given = parser.parse_args()
    kinds = given.kind or KINDS
    jobs = list(
        product(kinds, range(given.first_seed, given.first_seed + given.trainings), [given.policy])
    )
    done = resumable(train_to_limit, jobs, given.jobs)
    rows = [
        summary(kind, [each for job, each in zip(jobs, done, strict=True) if job[0] == kind])
        for kind in kinds
    ]
    header = ["Problem", "Refused", "Exceeded", "Miss rate"]
    header += ["Cost over hindsight", "The same, fitted to all rows"]
    print_table(
        f"A limit of {LIMIT:.0%}: means (and the worst)", header, [*rows, summary("All", done)]
    )


if __name__ == "__main__":
    main()
