"""A shadow report in plain sentences."""

from collections.abc import Mapping

from probewise.deciding.miss_rate.monitor import MissRate
from probewise.learn.comparison.roll_out import CANNOT_TELL, TOO_MANY_REFERRED
from probewise.learn.comparison.table import reason_text
from probewise.learn.evaluation.line_findings import line_sentences
from probewise.learn.evaluation.population_findings import not_scored_sentence
from probewise.learn.evaluation.results import Evaluation, PolicyFigures
from probewise.learn.evaluation.subgroup_findings import worse_subgroups_warning
from probewise.learn.shadow.shapes import Shadow
from probewise.terms.money import mean_text
from probewise.wording import counted, listed, percent, quoted

_DRIFTED, _CASES_TO_SHOW_DRIFT = 0.25, 200  # as in the alert on drift
_CASES = {"shadow": "in shadow", "rehearsal": "of a rehearsal", "live": "of the live model"}
_STATUSES = {"within": "is kept", "broken": "is broken", "undecided": "is not shown yet"}
_MOST_LABELS, _MOST_TESTS = 4, 10


def describe(shadow: Shadow, figures: Evaluation) -> None:
    """Fill in the summary and the warnings. Beside a live model, its comparison decides."""
    is_ruled_out = shadow.verdict == "worse" or shadow.reason == TOO_MANY_REFERRED
    if (found := shadow.comparison) and not is_ruled_out:
        shadow.verdict = found.verdict or CANNOT_TELL
        shadow.reason, shadow.cases_needed = found.reason, found.cases_needed
        shadow.total_cost_change = found.total_cost.difference if found.total_cost else None
        if found.cases:
            shadow.reason += f" That is by the comparison on {counted(found.cases, 'case')}."
    shadow.summary = [f"Verdict: {shadow.verdict}. {reason_text(shadow.model_dump())}"]
    if shadow.cases:
        [row] = figures["policies"]
        shadow.summary += [_cases(shadow), *_costs(shadow, figures, row)]
        rates = [rate for rate in shadow.misses if rate.limit] or shadow.misses[:_MOST_LABELS]
        shadow.summary += [_misses(rate) for rate in rates if rate.cases and "line" not in row]
        if row["referrals"]:
            shadow.summary.append(_referrals(shadow, figures, row["referrals"]))
        if shadow.with_given_label:
            differing = counted(shadow.disagreeing_cases, "case")
            shadow.summary.append(f"It disagrees with today's practice on {differing}.")
    if shadow.pending:
        shadow.summary.append(
            f"The latest {counted(shadow.pending, 'case')} will count once their results are in."
        )
    shadow.warnings = list(filter(None, _warnings(shadow, figures)))


def _cases(shadow: Shadow) -> str:
    return (
        f"Of {counted(shadow.cases, 'case')} {_CASES[shadow.source]}, {shadow.with_outcome:,} have "
        f"an outcome and {shadow.with_given_label:,} have today's label."
    )


def _costs(shadow: Shadow, figures: Evaluation, row: PolicyFigures) -> list[str]:
    today, spend = figures["today"]["spend"]["mean"], row["spend"]
    about = mean_text(spend["mean"])
    if shadow.cannot_tell:
        about = f"{mean_text(spend['low'])} to {mean_text(spend['high'])}"
    said = [
        f"Today's practice ran {counted(shadow.todays_orders, 'test')}, and spent "
        f"{mean_text(today)} a case. The model would have ordered "
        f"{'at least ' * bool(shadow.cannot_tell)}{shadow.orders:,}, and spent {about}."
    ]
    if sampling := row["fully_tested_share"]:
        said[0] += f" Live, the fully tested share adds up to {mean_text(sampling['spend'])}."
    if "line" in row:
        said += line_sentences(figures, row)
    change = shadow.total_cost_change
    if change and change.low is not None and change.high is not None and shadow.with_outcome:
        low, high = (mean_text(end, signed=True) for end in (change.low, change.high))
        by = f"{low} to {high} a case"
        if not shadow.with_given_label:
            by = f"{high} a case at worst, even if today's practice never errs"
        said.append(f"Spend and errors together would change by {by}.")
    return said


def _referrals(shadow: Shadow, figures: Evaluation, by_cause: Mapping[str, int]) -> str:
    causes = ", ".join(f"{cause} {count:,}" for cause, count in by_cause.items())
    said = f"It would have referred {counted(sum(by_cause.values()), 'case')} ({causes})"
    if shadow.comparison or "referral_cost" in figures["terms"]:
        return f"{said}."
    why = "Its spend lacks what a person would then run"
    return f"{said}. {why}, so the verdict counts no saving on them."


def _misses(rate: MissRate) -> str:
    said = (
        f"It would have mislabelled {rate.missed:,} of {rate.cases:,} {rate.outcome} cases "
        f"(a rate of {percent(rate.low)} to {percent(rate.high)})"
    )
    if not (rate.limit and rate.status):
        return f"{said}."
    alarms = rate.false_alarms
    return (
        f"{said}, with {counted(alarms.raised, 'false alarm')} among {alarms.cases:,} others. "
        f"The limit of {percent(rate.limit)} {_STATUSES[rate.status]}."
    )


def _warnings(shadow: Shadow, figures: Evaluation) -> list[str | None]:
    said: list[str | None] = []
    if shadow.cannot_tell and (lack := figures["policies"][0]["cannot_tell"]):
        said.append(
            f"Cannot tell for {counted(shadow.cannot_tell, 'case')}: the model orders "
            f"{listed(lack['tests'], 4)}, which they never got. They count neither as right nor "
            "as wrong, and the intervals hold whatever would follow."
        )
    if failed := [f"{quoted(test)} ({units:,})" for test, units in shadow.failed_skips.items()]:
        said.append(
            "Units have failed tests that the model skips, and none that it runs as far as they "
            f"got: {', '.join(failed[:_MOST_TESTS])}. Reinstate those tests before it goes live."
        )
    if left_out := sum(rate.cases_left_out for rate in shadow.misses):
        said.append(
            f"{counted(left_out, 'outcome')} cannot show a miss rate, since they seem to be of "
            "chosen cases. The counts of errors are of those cases alone."
        )
    if count := figures.get("trained_on"):
        said.append(
            f"The model was trained on {count:,} of these cases, which flatter its figures. They "
            "have no say in the verdict."
        )
    if shadow.lacking_in_hand:
        lacking = counted(shadow.lacking_in_hand, "case")
        said.append(
            f"Left out for lack of a value in hand: {lacking}. Live, each would wait for it."
        )
    if not_scored := figures.get("not_scored"):
        said.append(not_scored_sentence(not_scored))
    drifted = [name for name, distance in shadow.drift.items() if distance > _DRIFTED]
    if drifted and shadow.cases > _CASES_TO_SHOW_DRIFT:
        said.append(f"The values of {listed(drifted)} have drifted from those of training.")
    return [*said, worse_subgroups_warning(figures.get("worse_subgroups", []))]
