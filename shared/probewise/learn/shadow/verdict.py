"""Whether a model in shadow keeps its limit, and costs less than today's practice.

Every bound here stays valid however often it is read.
"""

from collections import Counter
from dataclasses import replace

import numpy as np

from probewise.deciding.arrays import Flags
from probewise.deciding.miss_rate.monitor import NEARLY_ALL, Ending, MissRate, miss_rate
from probewise.learn.comparison.roll_out import CANNOT_TELL, MOST_REFERRED, TOO_MANY_REFERRED
from probewise.learn.comparison.sequence import LEAST_CASES, RunningMean, cases_until
from probewise.learn.comparison.verdict import UNDECIDED
from probewise.learn.comparison.weighting import Weighting, codes, kinds_for_outcomes
from probewise.learn.shadow.shapes import Shadow
from probewise.learn.shadow.watched import Watched
from probewise.wording import percent


def give_verdict(shadow: Shadow, watched: Watched, passed_over: int) -> None:
    """Fill in the verdict and its grounds, from cases that the model has not trained on."""
    change = replace(_cost_change(watched), passed_over=passed_over)
    misses, problem = _Misses(watched), watched.table.problem
    shadow.total_cost_change = change.estimate()
    shadow.misses = [misses.of(label) for label in problem.labels]

    def decided(times: float) -> tuple[int, str] | None:
        rates = [misses.of(label, times) for label in problem.max_miss]
        if broken := next((rate for rate in rates if rate.status == "broken"), None):
            limit = percent(broken.limit or 0)
            return 1, f"It misses more than {limit} of the {broken.outcome} cases."
        sign = change.grown(times).sign()
        if sign > 0:
            return 1, "Its spend and errors together are higher than today's."
        if sign < 0 and all(rate.status == "within" for rate in rates):
            keeps = ", and it keeps its limit" if rates else ""
            return -1, f"Its spend and errors together are lower than today's{keeps}."
        return None

    sign, reason = decided(1) or (0, "")
    referred = _referred_for_free(watched)
    if not shadow.with_outcome:
        shadow.reason = "No case has an outcome yet."
    elif sign <= 0 and len(referred) >= LEAST_CASES and referred.mean() > MOST_REFERRED:
        shadow.verdict, shadow.reason = CANNOT_TELL, TOO_MANY_REFERRED
    elif sign:
        shadow.verdict, shadow.reason = "better" if sign < 0 else "worse", reason
    else:
        shadow.cases_needed = cases_until(lambda times: bool(decided(times)), len(watched.cases))
        _explain(shadow, watched, change)


def _referred_for_free(watched: Watched) -> Flags:
    problem = watched.table.problem
    is_referred: Flags = (watched.replay.given == len(problem.labels)) & ~watched.cannot_tell
    return is_referred & (problem.referral_cost is None)


def _explain(shadow: Shadow, watched: Watched, change: RunningMean) -> None:
    """Say why there is no verdict, and whether more cases would bring one."""
    is_cheaper = change.sign() < 0
    shadow.verdict, shadow.reason = (
        UNDECIDED,
        "Its total cost may be higher than today's, or lower.",
    )
    if is_cheaper:
        shadow.reason = "It costs less than today's practice, but its limit is not shown yet."
    if shadow.cases_needed or change.effective_cases < LEAST_CASES:
        return
    why = []
    if not (is_cheaper or watched.has_given_label.all()):
        why.append("Today's errors are not all known. Post the labels that today's practice gave.")
    if watched.cannot_tell.any():
        why.append("It orders tests that were not run. A live share would show the rest.")
    if not (why or watched.has_outcome.all()) and (is_cheaper or any(change.unknown)):
        why.append("The outcomes seem to be of chosen cases. Post the others, or a sample of them.")
    if why:
        shadow.verdict, shadow.reason = CANNOT_TELL, " ".join(why)


def _cost_change(watched: Watched) -> RunningMean:
    """Estimate the model's spend and errors less today's. Agreeing cases need no outcome.

    Unless a referral has a cost of its own, a person is taken to go on as today.
    """
    table, replay, today = watched.table, watched.replay, watched.given
    spend, errors, loss = watched.weighted.spend, watched.weighted.error_cost, table.tariff.loss
    is_open, has_outcome, is_given = (
        watched.cannot_tell,
        watched.has_outcome,
        watched.has_given_label,
    )
    as_today = _referred_for_free(watched)
    differs = (is_open | (replay.given != today)) & ~as_today
    more_spend = spend.value - watched.practice.spend
    worst = np.where(has_outcome, errors.most, max(errors.most.max(), loss.max()))

    # Each side's error cost is taken as 0 where it is not known, with room up to its worst.
    own = errors.value * (has_outcome & ~is_open)
    own_room = np.where(has_outcome & ~is_open, 0, worst)
    todays = loss[table.labels, today] * (has_outcome & is_given)
    todays_room = np.where(is_given, loss.max(axis=0)[today] * ~has_outcome, worst)
    down = todays_room * differs + (spend.value - spend.least) * is_open
    up = own_room * differs + (spend.most - spend.value) * is_open

    kinds = codes(list(zip(replay.given.tolist(), today.tolist(), strict=True)))
    if table.problem.label_from:  # someone chose the cases that have an outcome
        kinds = kinds * 2 + has_outcome
    else:
        is_wrong = np.where(is_given, today, replay.given) != table.labels
        kinds = kinds_for_outcomes(kinds, has_outcome, is_wrong)
    return (
        Weighting.even(is_open | ~is_given)
        .by_outcomes(differs & ~is_open, has_outcome, kinds)
        .running_mean(
            (own - todays) * differs,
            float(loss.max()),
            (down, up),
            plus=np.where(as_today, more_spend.clip(0), more_spend),
        )
    )


class _Misses:
    """The monitor's bounds on miss rates. A case that cannot be told counts against each bound."""

    def __init__(self, watched: Watched) -> None:
        self._problem = problem = watched.table.problem
        names = np.array([*problem.labels, ""], object)
        # Where a test gives the outcome, the monitor trusts only cases that got it regardless.
        self._stratum = "sampled" if watched.has_outcome.mean() >= NEARLY_ALL else "routine"
        answers = names[watched.replay.given]
        answers[watched.cannot_tell] = None
        outcomes = np.where(watched.has_outcome, names[watched.table.labels], "")
        self._counts = Counter(zip(answers, outcomes, names[watched.given], strict=True))

    def of(self, label: str, times: float = 1) -> MissRate:
        """Bound the rate, or forecast the bounds for `times` as many cases."""
        other = next(each for each in self._problem.labels if each != label)
        best, worst = (self._if_untold_got(answer, label, times) for answer in (label, other))
        told = self._if_untold_got(None, label, times)
        status = best.status if best.status == "broken" else worst.status
        if status == "broken" != best.status:
            status = "undecided"
        bounds = {"low": best.low, "high": max(worst.high, best.low), "status": status}
        alarms = {"low": worst.false_alarms.low, "high": best.false_alarms.high}
        return told.model_copy(
            update=bounds | {"false_alarms": told.false_alarms.model_copy(update=alarms)}
        )

    def _if_untold_got(self, stand_by: str | None, label: str, times: float) -> MissRate:
        endings: Counter[Ending] = Counter()
        for (answer, outcome, today), count in self._counts.items():
            if (given := stand_by if answer is None else answer) is not None:
                endings[Ending(self._stratum, given, outcome, today or given)] += round(
                    count * times
                )
        rate = miss_rate(endings, self._problem, label)
        return rate.model_copy(update={"known_misses": rate.wrong_answers})
