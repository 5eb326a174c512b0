"""The figures of a comparison, and the verdict that they allow."""

from collections.abc import Sequence
from statistics import NormalDist
from typing import Literal

import numpy as np
from pydantic import BaseModel, Field

from probewise.deciding.arrays import Flags
from probewise.deciding.baseline import Estimate
from probewise.deciding.miss_rate.weighted import weighted_lower_bound
from probewise.deciding.model import Model
from probewise.learn.comparison.paired import Pairing, Run
from probewise.learn.comparison.sequence import standard_errors
from probewise.training.retraining.live_case import LiveCase
from probewise.wording import percent

Verdict = Literal["better", "worse", "too few cases to tell"]
Side = Literal["old", "new"]
UNDECIDED: Verdict = "too few cases to tell"
_LEAST_CASES = 20  # independent ones; with fewer, the intervals cannot be trusted
_ERROR = 0.05  # the chance that an interval ever leaves out the truth


class Difference(BaseModel):
    old: float
    new: float
    difference: Estimate = Field(
        description="New less old, with a 95% interval that holds however often it is asked for."
    )


class MissDifference(Difference):
    outcome: str
    limit: float | None = Field(description="The new model's, or else the old one's.")
    over_limit: list[Side] = Field(description="Those shown to break it.")


class Comparison(BaseModel):
    """The outcome of comparing two models.

    Amounts are per case, at the old model's prices and costs.
    """

    verdict: Verdict | None = Field(description="Of the new model; null if none is possible.")
    reason: str
    cases: int = Field(0, description="With an outcome, and that neither model trained on.")
    replayed_cases: int = Field(0, description="Those with every test that either model orders.")
    spend: Difference | None = None
    error_cost: Difference | None = None
    total_cost: Difference | None = None
    misses: list[MissDifference] = []


def compare(old: Model, new: Model, cases: Sequence[LiveCase], passed_over: int = 0) -> Comparison:
    """Compare two models on `cases`, which must be later than those that either trained on.

    `passed_over` is at least the number of such cases that are too old for the window.
    """
    if set(old.problem.labels) != set(new.problem.labels):
        return Comparison(verdict=None, reason="The two models have different labels.")
    if not old.problem.reads_values_like(new.problem):
        return Comparison(verdict=None, reason="The two models have attributes in different units.")
    no_cases = "No case that is new to both models has an outcome that can be used."
    if not cases:
        return Comparison(verdict=UNDECIDED, reason=no_cases)
    before, after = (Run.of(model, cases, old.problem) for model in (old, new))
    pairing = Pairing.of(before, after, cases)
    if not pairing.is_counted.any():
        lack = (
            "Some cases lack a test that one of the models orders, and no fully tested case can "
            "stand in for them; set a fully tested share."
        )
        were_seen = (before.was_trained_on | after.was_trained_on).all()
        return Comparison(verdict=UNDECIDED, reason=no_cases if were_seen else lack)

    def confidence_now(error: float) -> float:
        """Find the confidence that each end needs at this look, for `error` over all looks."""
        return NormalDist().cdf(standard_errors(int(pairing.is_counted.sum()), passed_over, error))

    def difference(amount: str, unseen: float) -> Difference:
        was, now = getattr(before, amount), getattr(after, amount)
        change = pairing.difference(now - was, unseen, confidence_now(_ERROR))
        return Difference(old=pairing.mean(was), new=pairing.mean(now), difference=change)

    outcomes = np.array([old.problem.label(case.outcome) for case in cases], object)
    max_miss = old.problem.max_miss | new.problem.max_miss
    ways = max(len(max_miss), 1)  # each maximum can decide the verdict, so they share the error
    in_difference = confidence_now(_ERROR / ways)
    in_breach = confidence_now(2 * (1 - new.problem.confidence) / ways)  # only one end is used

    def miss_difference(label: str) -> MissDifference:
        among: Flags = outcomes == label
        change = after.missed.astype(float) - before.missed
        runs: dict[Side, Run] = {"old": before, "new": after}
        lowest = {
            side: weighted_lower_bound(pairing.weights * among, run.missed, in_breach)
            for side, run in runs.items()
        }
        return MissDifference(
            old=pairing.mean(before.missed, among),
            new=pairing.mean(after.missed, among),
            difference=pairing.difference(change, 1, in_difference, among),
            outcome=label,
            limit=max_miss.get(label),
            over_limit=[side for side, rate in lowest.items() if rate > max_miss.get(label, 1)],
        )

    misses = [
        miss_difference(label)
        for label in old.problem.labels
        if pairing.effective_cases(outcomes == label)
    ]
    dearest = float(old.tariff.loss.max())
    total = difference("total_cost", dearest)
    verdict, reason = _verdict(total.difference, misses)
    if pairing.effective_cases() < _LEAST_CASES:
        verdict, reason = (
            UNDECIDED,
            f"It takes at least {_LEAST_CASES} cases with every test needed.",
        )
    return Comparison(
        verdict=verdict,
        reason=reason,
        cases=int(pairing.is_counted.sum()),
        replayed_cases=np.count_nonzero(pairing.weights),
        spend=difference("spend", 0),
        error_cost=difference("error_cost", dearest),
        total_cost=total,
        misses=misses,
    )


def _verdict(total: Estimate, misses: list[MissDifference]) -> tuple[Verdict, str]:
    """Give the verdict and its reason. A maximum miss rate comes before the cost."""
    limited = [(each, percent(each.limit)) for each in misses if each.limit]
    for each, limit in limited:
        if "new" in each.over_limit and _sign(each.difference) > 0:
            return "worse", f"It misses more {each.outcome} cases, and over the limit of {limit}."
    for each, limit in limited:
        if each.new > max(each.old, each.limit or 0) and _sign(total) <= 0:
            return UNDECIDED, f"It may miss more {each.outcome} cases, and over {limit} of them."
    for each, limit in limited:
        broken = f"The old model breaks the limit of {limit} for {each.outcome}, and the new one"
        if "old" in each.over_limit and _sign(each.difference) < 0:
            return "better", f"{broken} misses fewer."
        if each.over_limit == ["old"] and _sign(total) >= 0:
            return UNDECIDED, f"{broken} may miss fewer."
    if _sign(total) < 0:
        return "better", "Its total cost is lower."
    if _sign(total) > 0:
        return "worse", "Its total cost is higher."
    return UNDECIDED, "The interval of the difference in total cost includes 0."


def _sign(estimate: Estimate) -> int:
    """Return the sign of an estimate, or 0 if its interval includes 0."""
    return ((estimate.low or 0) > 0) - ((estimate.high or 0) < 0)
