"""The figures of a comparison, and the verdict that they allow."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from typing import Literal

import numpy as np
from pydantic import BaseModel, Field

from probewise.deciding.arrays import Flags, Floats
from probewise.deciding.baseline import Estimate
from probewise.deciding.miss_rate.weighted import weighted_lower_bound
from probewise.deciding.model import Model
from probewise.learn.comparison.paired import Run, pairing, room_between
from probewise.learn.comparison.sequence import (
    ERROR,
    LEAST_CASES,
    RunningMean,
    as_difference_of_shares,
    confidence_now,
    sign_of,
)
from probewise.learn.comparison.weighting import Room
from probewise.training.retraining.live_case import LiveCase
from probewise.wording import percent

Verdict = Literal["better", "worse", "too few cases to tell"]
Side = Literal["old", "new"]
UNDECIDED: Verdict = "too few cases to tell"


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
    cases: int = Field(0, description="That neither model trained on.")
    replayed_cases: int = Field(0, description="Those with every test that either model orders.")
    agreeing_cases: int = Field(0, description="Of those, with the same answer from both.")
    cases_needed: int | None = Field(
        None, description="About how many more would show a difference in cost like the present."
    )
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
    if not any(case.outcome for case in cases):
        return Comparison(verdict=UNDECIDED, reason=no_cases)
    before, after = (Run.of(model, cases, old.problem) for model in (old, new))
    defining = old.problem.defining_attribute if old.problem.label_from else None
    spelled = {each: each and old.problem.label(each) for each in {case.outcome for case in cases}}
    outcomes = np.array([spelled[case.outcome] for case in cases], object)
    has_outcome, dearest = outcomes != "", float(old.tariff.loss.max())
    worst_by_label = dict(zip(old.problem.labels, old.tariff.loss.max(axis=1), strict=True))
    worst = np.array([worst_by_label.get(each, dearest) for each in outcomes])
    stakes = np.log2(worst + 1).round()  # many labels must not make as many pools
    differ = before.answer != after.answer
    paired = pairing(before, after, cases, differ, stakes, defining)
    judged = pairing(before, after, cases, np.ones_like(differ), stakes, defining)
    if not (paired.effective_cases() and judged.effective_cases()):
        lack = (
            "Some cases lack a test that one of the models orders, and no fully tested case can "
            "stand in for them; set a fully tested share."
        )
        is_fresh = ~(before.was_trained_on | after.was_trained_on)
        are_none = not any(case.outcome for case in compress(cases, is_fresh))
        return Comparison(verdict=UNDECIDED, reason=no_cases if are_none else lack)

    error_room = room_between(before, after, "error_cost", worst, has_outcome)
    error_change = (after.error_cost - before.error_cost) * has_outcome
    spend_change = after.spend - before.spend

    def change(values: Floats, dearest: float, room: Room | None = None) -> RunningMean:
        return replace(paired.running_mean(values, dearest, room), passed_over=passed_over)

    def difference(level: Floats, change: RunningMean) -> Difference:
        was = judged.mean(level)
        now = round(max(was + change.mean, 0), 6)
        return Difference(old=was, new=now, difference=change.estimate())

    max_miss = old.problem.max_miss | new.problem.max_miss
    ways = max(len(max_miss), 1)  # each maximum can decide the verdict, so they share the error
    one_sided = 2 * (1 - new.problem.confidence) / ways
    in_breach = confidence_now(int(judged.is_counted.sum()), passed_over, one_sided)
    miss_room = room_between(before, after, "missed", np.ones(len(cases)), has_outcome)

    def miss_difference(label: str) -> MissDifference:
        among: Flags = outcomes == label
        change = judged.running_mean(1.0 * after.missed - before.missed, 1, miss_room, among=among)
        runs: dict[Side, Run] = {"old": before, "new": after}
        lowest = {
            side: weighted_lower_bound(judged.weights * among, run.missed, in_breach)
            for side, run in runs.items()
        }
        return MissDifference(
            old=judged.mean(before.missed, among),
            new=judged.mean(after.missed, among),
            difference=as_difference_of_shares(
                replace(change, passed_over=passed_over).estimate(ERROR / ways)
            ),
            outcome=label,
            limit=max_miss.get(label),
            over_limit=[side for side, rate in lowest.items() if rate > max_miss.get(label, 1)],
        )

    seen = [label for label in old.problem.labels if judged.effective_cases(outcomes == label)]
    misses = [miss_difference(label) for label in seen]
    waiting_change = after.waiting_cost - before.waiting_cost
    total = change(spend_change + error_change + waiting_change, dearest, error_room)
    verdict, reason = _verdict(total.estimate(), misses)
    if judged.effective_cases() < LEAST_CASES:
        verdict = UNDECIDED
        reason = f"It takes at least {LEAST_CASES} cases with an outcome and every test needed."
    is_replayed = paired.is_counted & ~(before.is_blocked | after.is_blocked)
    return Comparison(
        verdict=verdict,
        reason=reason,
        cases=int(paired.is_counted.sum()),
        replayed_cases=int(is_replayed.sum()),
        agreeing_cases=int((is_replayed & ~differ).sum()),
        cases_needed=(total.cases_needed() or None) if verdict == UNDECIDED else None,
        spend=difference(before.spend, change(spend_change, 0)),
        error_cost=difference(before.error_cost, change(error_change, dearest, error_room)),
        total_cost=difference(before.total_cost, total),
        misses=misses,
    )


def _verdict(total: Estimate, misses: list[MissDifference]) -> tuple[Verdict, str]:
    """Give the verdict and its reason. A maximum miss rate comes before the cost."""
    limited = [(each, percent(each.limit)) for each in misses if each.limit]
    for each, limit in limited:
        if "new" in each.over_limit and sign_of(each.difference) > 0:
            return "worse", f"It misses more {each.outcome} cases, and over the limit of {limit}."
    for each, limit in limited:
        if each.new > max(each.old, each.limit or 0) and sign_of(total) <= 0:
            return UNDECIDED, f"It may miss more {each.outcome} cases, and over {limit} of them."
    for each, limit in limited:
        broken = f"The old model breaks the limit of {limit} for {each.outcome}, and the new one"
        if "old" in each.over_limit and sign_of(each.difference) < 0:
            return "better", f"{broken} misses fewer."
        if each.over_limit == ["old"] and sign_of(total) >= 0:
            return UNDECIDED, f"{broken} may miss fewer."
    if sign_of(total) < 0:
        return "better", "Its total cost is lower."
    if sign_of(total) > 0:
        return "worse", "Its total cost is higher."
    return UNDECIDED, "The interval of the difference in total cost includes 0."
