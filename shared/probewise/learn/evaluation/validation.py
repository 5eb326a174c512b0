"""What each policy would cost per case, measured on rows that it was not trained on."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from probewise.deciding.arrays import Indices
from probewise.deciding.model import Model
from probewise.deciding.protocol import Policy
from probewise.errors import InputError
from probewise.learn.estimator import AcquisitionClassifier, model_of
from probewise.learn.evaluation.blanks import blank_figures
from probewise.learn.evaluation.choice import choose_under_max_miss
from probewise.learn.evaluation.closer_look import closer_look, paths_of
from probewise.learn.evaluation.figures import policy_figures, today_figures
from probewise.learn.evaluation.line import spec_limit_notes
from probewise.learn.evaluation.miss_rate import miss_rate_figures
from probewise.learn.evaluation.population import without_strangers
from probewise.learn.evaluation.splits import Split, validation_splits
from probewise.learn.evaluation.trials import Trial, Trials
from probewise.policies.limits.policy import Limits
from probewise.policies.model_file import ModelFile
from probewise.policies.registry import DEFAULT_POLICY, policy_named
from probewise.progress import Progress, between, unreported
from probewise.tables.times import read_times
from probewise.terms.money import money_text
from probewise.terms.values import category_text
from probewise.training.implausible import implausible_values
from probewise.training.model_fit import ModelFit
from probewise.training.past_table import group_codes, per_case
from probewise.training.provenance import were_trained_on
from probewise.training.replay.practice import PastPractice, given_labels

FORMAT = 1
USUAL = (DEFAULT_POLICY, "svm-linear", "adg", "fixed-panel", "random", "all", "none")


def evaluate(
    estimator: AcquisitionClassifier,
    X: Any,
    y: Any,
    *,
    policies: Sequence[str | Policy] = USUAL,
    folds: int = 5,
    time: Any = None,
    groups: Any = None,
    sampled: Any = None,
    given: Any = None,
    prefit: bool = False,
    progress: Progress | None = None,
) -> dict[str, Any]:
    """Estimate what `policies` would cost live, under the prices and costs of `estimator`.

    Returns JSON-ready figures, cheapest policy first; docs/evaluating.md describes them. They
    describe one policy closely: that of a fitted `estimator` if it is among them, or else the
    cheapest.

    Under a limit on misses there are no folds. One policy is chosen without the cases that are held
    out to show the limit, and comes first. It alone is trained as `fit` would train it, and scored
    on those cases. The others' figures come from the cases that made the choice.

    Args:
        time: Each case's date or running number. Earlier cases train, and later ones are scored.
        groups: Each case's lot or patient. A group never both trains a model and scores it.
        sampled: Whether each case was chosen at random to get every test.
        given: The label that each case was given at the time, for today's errors.
        prefit: Score the fitted `estimator` as it is on all the cases, and train nothing.
    """
    progress = progress or unreported
    trials = Trials(estimator, X, y, sampled, prefit=prefit)
    frame, problem = trials.frame, trials.table.problem
    codes = group_codes(groups, frame)
    moments = None if time is None else per_case(time, frame, "time")
    times = None if moments is None else read_times(moments)
    practice = PastPractice(trials.table, given_labels(given, frame, problem), codes)

    if policies is USUAL and problem.has_spec_limits:
        policies = (Limits.name, "all", "none")
    chosen = [] if prefit else _distinct(policies)
    own = model_of(estimator) if hasattr(estimator, "classes_") else None
    trained = (len(chosen) + 1) / (len(chosen) + 3)  # the share of the work, roughly
    training, on_all, choice = between(progress, 0, trained), None, None
    not_scored = None
    if prefit:
        [trial] = trials.replay([model_of(estimator)], np.arange(len(frame)), training)
        trial, not_scored = without_strangers(trial, trials.table)
        by_policy = [[trial]]
    elif problem.max_miss:
        table_only = replace(practice, groups=None)
        fit = ModelFit(table_only, X, trials.seed, times, codes, np.zeros(len(frame), bool))
        choice = choose_under_max_miss(trials, fit, chosen, own.policy if own else None, training)
        by_policy = [[trial] for trial in choice.trials]
    else:
        splits = validation_splits(trials.table, folds, trials.seed, times, codes)
        by_policy, on_all = _cross_validated(trials, splits, chosen, training, with_first=not own)

    scored = np.concatenate([trial.rows for trial in by_policy[0]])
    today, rows = practice.take(scored), []
    for at, by_fold in enumerate(by_policy):
        on_its_rows = practice.take(by_fold[0].rows) if choice and at else today
        figures = policy_figures(trials.weighted(by_fold, codes), on_its_rows)
        refusal = {"limit_refusal": by_fold[0].refusal} if problem.max_miss else {}
        rows.append({"policy": by_fold[0].model.policy, **figures, **refusal})
        progress(trained + 0.03 * (at + 1) / len(by_policy))
    ranking = list(range(len(rows)))
    if not choice:
        ranking.sort(key=lambda at: rows[at]["total_cost"]["mean"])

    its_own = [at for at in ranking if own and rows[at]["policy"] == own.policy]
    described = (its_own or ranking)[0]
    trial, looking = by_policy[described][0], between(progress, trained + 0.03, 0.99)
    closer: dict[str, Any]
    if problem.max_miss:
        closer = {
            "limit": miss_rate_figures(
                trials, trial, today.groups, today, between(looking, 0, 0.9)
            ),
            "choice": choice.figures if choice else None,
            "trade_off": [],
            "paths": paths_of(trials, trial.model, between(looking, 0.9, 1)),
        }
    else:
        deployed = model_of(estimator) if its_own else chosen[described]
        deployed = on_all if on_all and described == 0 else deployed
        closer = closer_look(trials, deployed, by_policy[described], looking)
    is_one_model = prefit or (problem.max_miss and not trial.refusal)
    stored = ModelFile(trial.model, trials.classes.tolist())
    progress(1)
    counts = np.bincount(trials.table.labels, minlength=len(problem.labels))
    blind_costs = map(today.sample.mean, today.table.tariff.loss[today.table.labels].T)
    return {
        "format": FORMAT,
        "cases": len(frame),
        "cases_by_label": dict(zip(problem.labels, counts.tolist(), strict=True)),
        "folds": len(by_policy[0]),
        "validation": _validation(prefit, scored, moments, times, today.groups),
        "model_sha256": stored.content_hash if is_one_model else None,
        "not_scored": not_scored,
        "trained_on": _trained_on(trial.model, trials) if prefit else 0,
        "labels": list(problem.labels),
        "full_price": money_text(problem.full_price),
        "blind_cost": min(blind_costs),
        "blanks": blank_figures(trials.table),
        "notes": [*implausible_values(problem, frame), *spec_limit_notes(trials.table)],
        "today": today_figures(today),
        "policies": [rows[at] for at in ranking],
        "best": rows[ranking[0]]["policy"],
        "described": rows[described]["policy"],
        **closer,
    }


def _trained_on(model: Model, trials: Trials) -> int:
    return int(were_trained_on(model.arrays, trials.table.values).sum())


def _distinct(policies: Sequence[str | Policy]) -> list[Policy]:
    chosen = [policy if isinstance(policy, Policy) else policy_named(policy) for policy in policies]
    if not chosen:
        raise InputError("must name at least one policy", field="policies")
    return [policy for at, policy in enumerate(chosen) if policy not in chosen[:at]]


def _cross_validated(
    trials: Trials,
    splits: list[Split],
    policies: list[Policy],
    progress: Progress,
    *,
    with_first: bool,
) -> tuple[list[list[Trial]], Model | None]:
    """Each policy's trials; and `with_first`, the first policy trained on the whole table."""
    jobs: list[Callable[[Progress], Any]]
    jobs = [partial(trials.train_and_replay, policies, split) for split in splits]
    if with_first:  # the report mostly describes that one, and the last fold leaves a core idle
        jobs.append(partial(trials.train_on_all, policies[0]))
    results = trials.run(jobs, progress)
    by_policy = [list(each) for each in zip(*results[: len(splits)], strict=True)]
    return by_policy, results[-1] if with_first else None


def _validation(
    prefit: bool, scored: Indices, moments: pd.Series | None, times: Any, groups: Indices | None
) -> dict[str, Any]:
    method = "saved model" if prefit else "random" if groups is None else "group"
    period = None
    if moments is not None:
        method = "saved model" if prefit else "time"
        ends = scored[[times[scored].argmin(), times[scored].argmax()]]
        period = [category_text(moment) for moment in moments.iloc[ends]]
    return {
        "method": method,
        "scored_cases": len(scored),
        "scored_period": period,
        "scored_groups": None if groups is None else len(np.unique(groups)),
    }
