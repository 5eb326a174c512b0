"""A roll-out as a controlled trial: the cases that follow a model, against those that do not.

Each case was assigned at random, so the difference between the two arms is the model's doing.
Cases are compared only with those that were drawn under the same live share, since the mix of cases
may have changed while the share was raised.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np
from pydantic import BaseModel, Field

from probewise.deciding.arrays import Floats
from probewise.deciding.baseline import Estimate
from probewise.deciding.tariff import Tariff
from probewise.learn.comparison.sequence import (
    LEAST_CASES,
    RunningMean,
    as_difference_of_shares,
    combined,
    less,
)
from probewise.learn.comparison.verdict import UNDECIDED, Difference, Verdict
from probewise.learn.comparison.weighting import Weighting, codes, kinds_for_outcomes
from probewise.terms.problem import Problem
from probewise.wording import counted

CANNOT_TELL: Literal["cannot tell"] = "cannot tell"
MOST_REFERRED = 0.1  # of the cases, while nobody has said what a referral costs
TOO_MANY_REFERRED = (
    "It refers over a tenth of the cases. Mend the cause, or state what a referral costs."
)
_MOST_UNTIMED = 0.01  # of an arm's cases may be open; they would be the slowest


class TrialCase(NamedTuple):
    follows_model: bool
    live_share: float
    draw: str  # the same for the units of a touchdown, which are drawn together
    spend: float
    label: str | None  # None if it has none yet, or if today's practice has not told it
    outcome: str | None
    seconds_to_label: float | None
    is_measured: bool = False  # its outcome is known without the random draw, where tests define it
    was_referred: bool = False
    is_open: bool = False  # more tests may be run


class Arm(BaseModel):
    cases: int
    labelled: int
    with_outcome: int
    referred: int


class RollOut(BaseModel):
    """Amounts are per case. `old` is of the cases that do not follow the model, `new` of the rest.

    A figure is null while one of the arms has nothing to show it.
    """

    model_version: int
    verdict: Verdict | Literal["cannot tell"] = Field(description="By spend and error cost.")
    reason: str
    cases_needed: int | None = Field(None, description="About how many more a verdict takes.")
    control: Arm
    treated: Arm
    spend: Difference | None = None
    error_cost: Difference | None = None
    total_cost: Difference | None = None
    wrong_labels: Difference | None = Field(None, description="As a share of the cases.")
    seconds_to_label: Difference | None = Field(None, description="Among the labelled cases.")


class _Contrast(NamedTuple):
    old: float
    change: RunningMean

    def shown(self, *, with_interval: bool = True, of_shares: bool = False) -> Difference:
        estimate = self.change.estimate()
        if of_shares:
            estimate = as_difference_of_shares(estimate)
        if not with_interval:
            estimate = Estimate(mean=estimate.mean, low=None, high=None)
        old, new = (round(each, 6) for each in (self.old, self.old + self.change.mean))
        return Difference(old=old, new=new, difference=estimate)


_Measure = Callable[[list[TrialCase]], RunningMean]


def roll_out(
    version: int, problem: Problem, cases: Sequence[TrialCase], passed_over: int = 0
) -> RollOut:
    """Compare the arms. `passed_over` is at least the number of cases too old for the window."""
    control, treated = (_arm([c for c in cases if c.follows_model is arm]) for arm in (False, True))

    def contrast(measure: _Measure, among: Sequence[TrialCase] = cases) -> _Contrast | None:
        return _contrast(measure, among, passed_over)

    loss, referral = Tariff(problem).loss, float(problem.referral_cost or 0)
    spend = contrast(lambda arm: _spend(problem, arm))
    if spend is None:
        reason = "It takes cases in both arms."
        return RollOut(
            model_version=version,
            verdict=UNDECIDED,
            reason=reason,
            control=control,
            treated=treated,
        )
    timed = [case for case in cases if case.seconds_to_label is not None]
    seconds = contrast(lambda arm: _plain(arm, [c.seconds_to_label or 0 for c in arm]), timed)
    errors = total = wrong = None
    if control.with_outcome and treated.with_outcome:
        errors = contrast(lambda arm: _errors(problem, arm, loss, referral))
        total = contrast(lambda arm: _total(problem, arm, loss, referral))
        wrong = contrast(lambda arm: _errors(problem, arm, 1 - np.eye(len(loss))))
    verdict, reason, needed = _verdict(total and total.change, control, treated)
    more_referred = treated.referred / treated.cases - control.referred / control.cases
    if verdict == "better" and problem.referral_cost is None and more_referred > MOST_REFERRED:
        verdict, reason = CANNOT_TELL, TOO_MANY_REFERRED
    return RollOut(
        model_version=version,
        verdict=verdict,
        reason=reason,
        cases_needed=needed and round(needed * len(cases) / spend.change.cases),
        control=control,
        treated=treated,
        spend=spend.shown(),
        error_cost=errors and errors.shown(),
        total_cost=total and total.shown(),
        wrong_labels=wrong and wrong.shown(of_shares=True),
        seconds_to_label=seconds and seconds.shown(with_interval=_are_timed(cases)),
    )


def _arm(cases: list[TrialCase]) -> Arm:
    labelled = [case for case in cases if case.label]
    with_outcome = sum(bool(case.outcome) for case in labelled)
    referred = sum(case.was_referred for case in cases)
    return Arm(
        cases=len(cases), labelled=len(labelled), with_outcome=with_outcome, referred=referred
    )


def _contrast(measure: _Measure, cases: Sequence[TrialCase], passed_over: int) -> _Contrast | None:
    """Measure both arms under each live share, and average the differences by their precision."""
    sizes, olds, changes = [], [], []
    for share in sorted({case.live_share for case in cases}):
        drawn = [case for case in cases if case.live_share == share]
        old, new = ([case for case in drawn if case.follows_model is arm] for arm in (False, True))
        if old and new:
            sizes.append(len(old) * len(new) / len(drawn))
            olds.append(measure(old))
            changes.append(less(measure(new), olds[-1]))
    if not sizes:
        return None
    weights = [size / sum(sizes) for size in sizes]
    parts = list(zip(weights, changes, strict=True))
    change = combined(parts, sum(each.effective_cases for each in changes))
    level = sum(weight * each.mean for weight, each in zip(weights, olds, strict=True))
    return _Contrast(level, replace(change, passed_over=passed_over))


def _plain(arm: list[TrialCase], amounts: list[float], dearest: float = 0) -> RunningMean:
    even, groups = Weighting.even(np.zeros(len(arm), bool)), codes([case.draw for case in arm])
    return even.running_mean(np.array(amounts), max(dearest, *amounts), groups=groups)


def _are_timed(cases: Sequence[TrialCase]) -> bool:
    """Tell whether nearly all cases of both arms have their time. The others' has no bound."""
    return all(
        np.mean([c.is_open and c.seconds_to_label is None for c in cases if c.follows_model is arm])
        <= _MOST_UNTIMED
        for arm in (False, True)
    )


def _spend(problem: Problem, arm: list[TrialCase]) -> RunningMean:
    so_far = _plain(arm, [case.spend for case in arm], float(problem.full_price))
    return _with_open_cases(so_far, problem, arm)


def _total(problem: Problem, arm: list[TrialCase], loss: Floats, referral: float) -> RunningMean:
    return _with_open_cases(_errors(problem, arm, loss, referral, with_spend=True), problem, arm)


def _with_open_cases(so_far: RunningMean, problem: Problem, arm: list[TrialCase]) -> RunningMean:
    """Allow for each open case to get every test yet."""
    left = sum(max(float(problem.full_price) - case.spend, 0) for case in arm if case.is_open)
    down, up = so_far.unknown
    return replace(so_far, unknown=(down, up + left / len(arm)))


def _errors(
    problem: Problem,
    arm: list[TrialCase],
    loss: Floats,
    referral: float = 0,
    *,
    with_spend: bool = False,
) -> RunningMean:
    """Estimate the mean `loss`, which has a row for each outcome and a column for each label."""
    places = {label: at for at, label in enumerate(problem.labels)}
    label = np.array([places.get(case.label or "", -1) for case in arm])
    truth = np.array([places.get(case.outcome or "", -1) for case in arm])
    is_labelled, is_told = label >= 0, (label >= 0) & (truth >= 0)
    amounts = loss[truth, label] * is_told
    by_outcome = np.where(truth >= 0, loss.max(axis=1)[truth], loss.max())
    worst = np.where(is_labelled, loss.max(axis=0)[label], by_outcome)
    kinds = codes([(case.label, case.is_measured) for case in arm])
    if not problem.is_defined_by_tests:  # there, a random draw has chosen the cases with one
        kinds = kinds_for_outcomes(kinds, is_told, label != truth)
    besides = [referral * case.was_referred + with_spend * case.spend for case in arm]
    return (
        Weighting.even(~is_labelled)
        .by_outcomes(is_labelled, is_told, kinds)
        .running_mean(
            amounts,
            float(loss.max()),
            (np.zeros(len(arm)), worst * ~is_told),
            plus=np.array(besides),
            groups=codes([case.draw for case in arm]),
        )
    )


def _verdict(
    total: RunningMean | None, control: Arm, treated: Arm
) -> tuple[Verdict | Literal["cannot tell"], str, int | None]:
    if total is None and not control.labelled:
        return CANNOT_TELL, "Today's practice has not told its labels; post them.", None
    if total is None:
        return UNDECIDED, "It takes outcomes in both arms.", None
    if sign := total.sign():
        way = "lower" if sign < 0 else "higher"
        return "better" if sign < 0 else "worse", f"Its spend and errors together are {way}.", None
    needed, is_enough = total.cases_needed(), total.effective_cases >= LEAST_CASES
    if needed is None and is_enough and any(total.unknown):
        return CANNOT_TELL, _lack(control, treated), None
    return UNDECIDED, "The interval of the difference in total cost includes 0.", needed


def _lack(*arms: Arm) -> str:
    if unlabelled := sum(arm.cases - arm.labelled for arm in arms):
        lack = f"{counted(unlabelled, 'case')} without a label could still cost anything"
        return f"{lack}. Label the referred ones, and post today's labels."
    return "Too few outcomes can be used. Post more, or raise the fully tested share."
