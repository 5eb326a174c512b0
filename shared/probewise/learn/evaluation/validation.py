"""What each policy would cost per case, measured on rows that it was not trained on."""

import os
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, cast

import numpy as np

from probewise.deciding.arrays import Indices
from probewise.deciding.protocol import Policy
from probewise.errors import InputError
from probewise.learn.estimator import AcquisitionClassifier, model_of
from probewise.learn.evaluation.blanks import blank_figures
from probewise.learn.evaluation.choice import YARDSTICKS
from probewise.learn.evaluation.figures import baseline_figures, policy_figures
from probewise.learn.evaluation.flow_charts import (
    OwnChart,
    cases_trained_on,
    chart_views,
    compared_figures,
    own_charts,
    size_figures,
    sizes_beside,
)
from probewise.learn.evaluation.line import (
    LINE_YARDSTICKS,
    plans_of,
    recommendation,
    spec_limit_notes,
)
from probewise.learn.evaluation.miss_rate import miss_rate_figures
from probewise.learn.evaluation.missed_cases import missed_cases
from probewise.learn.evaluation.results import FORMAT, Evaluation, PolicyFigures, Validation
from probewise.learn.evaluation.scoring import (
    ScoredPolicy,
    Scoring,
    cross_validated,
    held_out_scored,
    saved_model_scored,
    tuned_and_scored,
)
from probewise.learn.evaluation.subgroups import (
    attributes_in_hand,
    subgroup_figures,
    worse_subgroups,
)
from probewise.learn.evaluation.terms import basis_figures
from probewise.learn.evaluation.trade_off import trade_off
from probewise.learn.evaluation.trials import Trials
from probewise.learn.exports.view import has_chart, view_of
from probewise.policies.chart.policy import Chart, chart_policy_of, is_grown_chart, is_own_chart
from probewise.policies.limits.policy import DropByCpk, Limits, Plan, StopOnFirstFail
from probewise.policies.model_file import ModelFile
from probewise.policies.registry import DEFAULT_POLICY, policy_named
from probewise.progress import Progress, between, unreported
from probewise.tables.stated_terms import StatedTerms
from probewise.terms.money import money_text
from probewise.terms.problem import Problem
from probewise.terms.values import category_text
from probewise.training.cases import About, TrainingCases
from probewise.training.replay.practice import PastPractice

USUAL = (DEFAULT_POLICY, "chart", "svm-linear", "adg", "fixed-panel", "random", "all", "none")
USUAL_ON_A_LINE = (Plan.name, Limits.name, DropByCpk.name, StopOnFirstFail.name)


class Evaluated(NamedTuple):
    figures: Evaluation
    model: ModelFile | None  # that they are all of; None where each fold has its own


def evaluate(
    estimator: AcquisitionClassifier,
    X: Any,
    y: Any = None,
    *,
    policies: Sequence[str | Policy] = USUAL,
    compare: Sequence[str | os.PathLike[str]] = (),
    folds: int = 5,
    time: Any = None,
    groups: Any = None,
    sampled: Any = None,
    given: Any = None,
    prefit: bool = False,
    progress: Progress | None = None,
) -> dict[str, Any]:
    """Estimate what `policies` would cost live, under the prices and costs of `estimator`.

    Returns JSON-ready figures, cheapest policy first; docs/reference/evaluation.md describes them.
    They describe one policy closely: that of a fitted `estimator` if it is among them, or else the
    cheapest.

    Under a maximum miss rate there are no folds. One policy is chosen without the cases that are
    held out to show that rate, and comes first. It alone is trained as `fit` would train it, and
    scored on those cases. The others' figures come from the cases that made the choice.

    Args:
        compare: The paths of chart files, which are scored beside the policies.
        time: Each case's date or running number. Earlier cases train, and later ones are scored.
        groups: Each case's lot or patient. A group never both trains a model and scores it.
        sampled: Whether each case was chosen at random to get every test.
        given: The label that each case was given at the time, for the baseline's errors.
        prefit: Score the fitted `estimator` as it is on all the cases, and train nothing.
    """
    about = About(sampled, given, time, groups)
    progress = progress or unreported
    found = evaluation_of(
        estimator, X, y, about, policies, folds, progress, compare=compare, prefit=prefit
    )
    return dict(found.figures)


def held_out_evaluation(
    estimator: AcquisitionClassifier, X: Any, y: Any, about: About, progress: Progress
) -> Evaluated:
    """Evaluate an estimator that was just fitted to these cases, under a maximum miss rate."""
    trials, model = trials_of(estimator, X, y, about, prefit=False), model_of(estimator)
    practice = PastPractice(trials.table, trials.cases.given, trials.cases.groups)
    scoring = held_out_scored(trials, model, between(progress, 0, 0.1))
    return _figures(trials, practice, scoring, [], model.policy, between(progress, 0.1, 1))


def evaluation_of(
    estimator: AcquisitionClassifier,
    X: Any,
    y: Any,
    about: About,
    policies: Sequence[str | Policy],
    folds: int,
    progress: Progress,
    *,
    compare: Sequence[str | os.PathLike[str]] = (),
    prefit: bool,
    with_yardsticks: bool = False,
) -> Evaluated:
    """Do the work of `evaluate`: score the policies in one of three ways, then add up figures."""
    trials = trials_of(estimator, X, y, about, prefit=prefit)
    cases, problem = trials.cases, trials.table.problem
    practice = PastPractice(cases.table, cases.given, cases.groups)
    own = model_of(estimator) if hasattr(estimator, "classes_") else None
    yardsticks = (
        [each.name for each in LINE_YARDSTICKS] if problem.has_spec_limits else ["all", "none"]
    )
    settled_on = own.policy if own else None
    if policies is USUAL and problem.has_spec_limits:
        policies = USUAL_ON_A_LINE
    elif with_yardsticks and policies is not USUAL:
        if problem.has_spec_limits and len(policies) == 1:
            settled_on = settled_on or _distinct(policies)[0].name
        policies = [*policies, *yardsticks]
    if own and has_chart(own) and not prefit:
        its_policy = chart_policy_of(own.arrays)
        policies = [its_policy if each == Chart.name else each for each in policies]
        if next(filter(is_grown_chart, policies), None) != its_policy:  # no row would be its own
            own = settled_on = None
    files = [compare] if isinstance(compare, str | os.PathLike) else compare
    given = [*filter(is_own_chart, policies), *(Chart(file=path) for path in dict.fromkeys(files))]
    compared = own_charts(trials, given, unreported)  # first, so that a bad file is refused at once
    others = [policy for policy in policies if not is_own_chart(policy)]
    chosen = [] if prefit else _distinct(others or (yardsticks if given else ()))
    sizes = sizes_beside(chosen)
    scored_at = (len(chosen) + 1) / (len(chosen) + 3)  # the share of the work, roughly
    scoring_progress = between(progress, 0, scored_at)
    if prefit:
        scoring = saved_model_scored(trials, model_of(estimator), scoring_progress)
    elif problem.max_miss:
        scoring = tuned_and_scored(trials, chosen, sizes, settled_on, scoring_progress)
    else:
        scoring = cross_validated(trials, chosen, sizes, own, folds, scoring_progress)
    looking = between(progress, scored_at, 0.99)
    found = _figures(trials, practice, scoring, compared, settled_on, looking)
    logged, program = StatedTerms.of(X).program, problem.program
    if (
        prefit
        and logged
        and program
        and (why := program.why_all_tests(logged.name, logged.revision))
    ):
        found.figures["other_program"] = why
    progress(1)
    return found


def trials_of(
    estimator: AcquisitionClassifier, X: Any, y: Any, about: About, *, prefit: bool
) -> Trials:
    """Read the cases under the estimator's arguments or, with `prefit`, for its model."""
    arguments = estimator.get_params(deep=False)
    if not prefit:
        return Trials(TrainingCases.of(arguments, X, y, about), arguments)
    problem = model_of(estimator).problem
    cases = TrainingCases.for_model(problem, estimator.classes_, arguments, X, y, about)
    return Trials(cases, arguments)


def _distinct(policies: Sequence[str | Policy]) -> list[Policy]:
    chosen = [policy if isinstance(policy, Policy) else policy_named(policy) for policy in policies]
    if not chosen:
        raise InputError("must name at least one policy", field="policies")
    return [policy for at, policy in enumerate(chosen) if policy not in chosen[:at]]


def _figures(
    trials: Trials,
    practice: PastPractice,
    scoring: Scoring,
    compared: list[OwnChart],
    settled_on: str | None,
    progress: Progress,
) -> Evaluated:
    cases, table, problem = trials.cases, trials.table, trials.table.problem
    baseline = practice.take(scoring.policies[0].rows)
    ranked = _ranked(trials, scoring, practice, baseline, between(progress, 0, 0.1))
    advice = None
    if problem.has_spec_limits and not scoring.is_ranked:
        advice = recommendation(
            {p.name: trials.weighted(p.trials, cases.groups) for p, _ in ranked}
        )
    wanted = settled_on or (advice and advice["policy"])
    described = _described([each for each, _ in ranked], wanted or None, problem)
    trial, looking = described.trials[0], between(progress, 0.1, 1)
    views = chart_views(trials, scoring, described, between(looking, 0, 0.3))
    scored_charts = [chart.scored_on(trials, described.rows) for chart in compared]
    ranked += [_with_figures(trials, each, practice.take(each.rows)) for each in scored_charts]
    if not scoring.is_ranked:
        ranked.sort(key=lambda pair: pair[1]["total_cost"]["mean"])
    is_one_model = scoring.is_of_saved_model or (problem.max_miss and not trial.refusal)
    stored = ModelFile(trial.model, cases.classes.tolist())
    figures: Evaluation = {
        "format": FORMAT,
        "cases": len(table.labels),
        "cases_by_label": table.cases_by_label,
        "folds": len(described.trials),
        "validation": _validation(cases, scoring, baseline.groups),
        "model_sha256": stored.content_hash if is_one_model else None,
        "not_scored": scoring.not_scored,
        "trained_on": cases_trained_on(trial.model, table) if scoring.is_of_saved_model else 0,
        "labels": list(problem.labels),
        "full_price": money_text(problem.full_price),
        "blind_cost": min(map(baseline.sample.mean, table.tariff.loss[baseline.table.labels].T)),
        "blanks": blank_figures(table),
        "notes": [*cases.notes, *spec_limit_notes(table)],
        "today": baseline_figures(baseline),
        "policies": [row for _, row in ranked],
        "best": ranked[0][0].name,
        "described": described.name,
    }
    figures |= cast(Evaluation, basis_figures(problem))
    if advice:
        figures["recommendation"] = advice
    if scoring.is_of_saved_model and (plans := plans_of(trial.model)):
        scored = (
            ScoredPolicy([each], each.model)
            for each in trials.replay(plans, trial.rows, unreported)
        )
        figures["yardsticks"] = [_with_figures(trials, each, baseline)[1] for each in scored]
    if defining := problem.defining_attribute:
        figures["defining_price"] = float(problem.price_of([problem.cheapest_test_for(defining)]))
    blanks = figures["blanks"]["attributes"]
    if lacking := {
        n: blanks[n]["share"] for n in problem.known if n in blanks and blanks[n]["share"]
    }:
        figures["lacking_in_hand"] = lacking
    if problem.max_miss:
        figures["limit"] = miss_rate_figures(trials, trial, baseline, between(looking, 0.3, 1))
        figures["choice"] = scoring.choice
    figures["trade_off"] = []
    # The curve over other maximum miss rates takes its place, and a chart heeds no other costs.
    if not (problem.max_miss or trial.model.policy_class.is_written_out):
        figures["trade_off"] = trade_off(trials, described.trials, between(looking, 0.3, 1))
    figures["charts"] = [*views, *(view_of(c.model) | {"policy": c.name} for c in compared)]
    if scoring.sizes:
        figures["chart_sizes"] = size_figures(trials, scoring)
    if compared:
        pairs = zip(compared, scored_charts, strict=True)
        figures["compared"] = [compared_figures(trials, *pair, described) for pair in pairs]
    _add_subgroups(figures, trials, described)
    return Evaluated(figures, stored if is_one_model else None)


def _described(ranked: list[ScoredPolicy], wanted: str | None, problem: Problem) -> ScoredPolicy:
    """Choose the policy that the figures describe closely: the `wanted` one, or else the first.

    With values in hand `none` can come first by chance, and yet is not what a lab has asked about.
    """
    trained = [each for each in ranked if each.name == wanted]
    asked = [each for each in ranked if problem.is_reflex and each.name not in YARDSTICKS]
    return (trained or (not problem.max_miss and asked) or ranked)[0]


def _add_subgroups(figures: Evaluation, trials: Trials, policy: ScoredPolicy) -> None:
    problem, weighted = trials.table.problem, trials.weighted(policy.trials, trials.cases.groups)
    if problem.subgroups:
        figures["subgroups"] = subgroup_figures(weighted)
    if attributes_in_hand(problem):
        figures["worse_subgroups"] = worse_subgroups(weighted)
    if problem.is_reflex or problem.subgroups:  # other reports hold no single case's values
        figures["missed_cases"] = missed_cases(weighted, trials.cases.frame.index[policy.rows])


def _ranked(
    trials: Trials,
    scoring: Scoring,
    practice: PastPractice,
    on_first_rows: PastPractice,
    progress: Progress,
) -> list[tuple[ScoredPolicy, PolicyFigures]]:
    """Pair each policy with its figures, the cheapest first unless one has been chosen."""
    ranked = []
    for number, policy in enumerate(scoring.policies, start=1):
        has_same_rows = np.array_equal(policy.rows, scoring.policies[0].rows)
        baseline = on_first_rows if has_same_rows else practice.take(policy.rows)
        ranked.append(_with_figures(trials, policy, baseline))
        progress(number / len(scoring.policies))
    if scoring.is_ranked:
        return ranked
    return sorted(ranked, key=lambda pair: pair[1]["total_cost"]["mean"])


def _with_figures(
    trials: Trials, policy: ScoredPolicy, baseline: PastPractice
) -> tuple[ScoredPolicy, PolicyFigures]:
    weighted = trials.weighted(policy.trials, trials.cases.groups)
    figures = policy_figures(policy.name, weighted, baseline)
    if trials.table.problem.max_miss:
        figures["limit_refusal"] = policy.trials[0].refusal
    return policy, figures


def _validation(cases: TrainingCases, scoring: Scoring, groups: Indices | None) -> Validation:
    """Say how the scored cases were chosen. `groups` are theirs."""
    scored, period = scoring.policies[0].rows, None
    method: Literal["random", "group", "time"] = "random" if groups is None else "group"
    if cases.moments is not None and cases.times is not None:
        method, times = "time", cases.times[scored]
        ends = cases.moments.iloc[scored[[times.argmin(), times.argmax()]]]
        period = [category_text(moment) for moment in ends]
    return {
        "method": "saved model" if scoring.is_of_saved_model else method,
        "scored_cases": len(scored),
        "scored_period": period,
        "scored_groups": None if groups is None else len(np.unique(groups)),
    }
