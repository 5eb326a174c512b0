"""What each policy would cost per case, measured on rows that it was not trained on."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from probewise.errors import InputError
from probewise.learn.batch import Indices
from probewise.learn.estimator import AcquisitionClassifier, model_of
from probewise.learn.evaluation.blanks import blank_figures
from probewise.learn.evaluation.closer_look import closer_look
from probewise.learn.evaluation.figures import policy_figures, today_figures
from probewise.learn.evaluation.splits import validation_splits
from probewise.learn.evaluation.today import Today, given_labels
from probewise.learn.evaluation.trials import Trials
from probewise.learn.implausible import implausible_values
from probewise.learn.money import money_text
from probewise.learn.past_table import per_case
from probewise.learn.policies import DEFAULT_POLICY, policy_named
from probewise.learn.policies.protocol import Policy
from probewise.learn.times import read_times
from probewise.learn.training import Progress, between, unreported
from probewise.learn.values import category_text
from probewise.wording import quoted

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
    group_codes = None if groups is None else _group_codes(per_case(groups, frame, "groups"))
    moments = None if time is None else per_case(time, frame, "time")
    times = None if moments is None else read_times(moments)
    given_codes = given_labels(given, frame, problem)

    chosen = [] if prefit else _distinct(policies)
    own = model_of(estimator) if hasattr(estimator, "classes_") else None
    jobs: list[Callable[[Progress], Any]]
    if prefit:
        jobs = [partial(trials.replay, [model_of(estimator)], np.arange(len(frame)))]
    else:
        splits = validation_splits(trials.table, folds, trials.seed, times, group_codes)
        jobs = [partial(trials.train_and_replay, chosen, split) for split in splits]
    folds_run = len(jobs)
    if own is None:
        # The report mostly describes the first policy, and the last fold leaves a core idle.
        jobs.append(partial(trials.train_on_all, chosen[0]))
    trained = (len(chosen) + 1) / (len(chosen) + 3)  # the share of the work, roughly
    results = trials.run(jobs, between(progress, 0, trained))
    by_policy = list(zip(*results[:folds_run], strict=True))

    scored = np.concatenate([trial.rows for trial in by_policy[0]])
    today = Today(trials.table, given_codes, group_codes).take(scored)
    rows = []
    for at, by_fold in enumerate(by_policy):
        figures = policy_figures(trials.evidence(by_fold, group_codes), today)
        rows.append({"policy": by_fold[0].model.policy, **figures})
        progress(trained + 0.03 * (at + 1) / len(by_policy))
    ranking = sorted(range(len(rows)), key=lambda at: rows[at]["total_cost"]["mean"])

    its_own = [at for at in ranking if own and rows[at]["policy"] == own.policy]
    described = (its_own or ranking)[0]
    deployed = model_of(estimator) if its_own else chosen[described]
    if own is None and described == 0:
        deployed = results[-1]
    closer = closer_look(
        trials, deployed, by_policy[described], between(progress, trained + 0.03, 0.99)
    )
    progress(1)
    blind_costs = map(today.sample.mean, today.table.tariff.loss[today.table.labels].T)
    return {
        "format": FORMAT,
        "cases": len(frame),
        "folds": folds_run,
        "validation": _validation(prefit, scored, moments, times, today.groups),
        "labels": list(problem.labels),
        "full_price": money_text(problem.full_price),
        "blind_cost": min(blind_costs),
        "blanks": blank_figures(trials.table),
        "notes": list(implausible_values(problem, frame)),
        "today": today_figures(today),
        "policies": [rows[at] for at in ranking],
        "best": rows[ranking[0]]["policy"],
        "described": rows[described]["policy"],
        **closer,
    }


def _distinct(policies: Sequence[str | Policy]) -> list[Policy]:
    chosen = [policy if isinstance(policy, Policy) else policy_named(policy) for policy in policies]
    if not chosen:
        raise InputError("must name at least one policy", field="policies")
    return [policy for at, policy in enumerate(chosen) if policy not in chosen[:at]]


def _group_codes(groups: pd.Series) -> Indices:
    if (unnamed := groups.isna()).any():
        raise InputError(
            "has no group", field=f"row {unnamed.idxmax()}, column {quoted(groups.name)}"
        )
    codes: Indices = pd.factorize(groups.map(category_text))[0]
    return codes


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
