"""The ways to score policies on cases that they have not learned from."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from probewise.deciding.arrays import Indices
from probewise.deciding.model import Model
from probewise.deciding.protocol import Policy
from probewise.learn.evaluation.choice import choose_under_max_miss
from probewise.learn.evaluation.population import without_strangers
from probewise.learn.evaluation.results import ChoiceFigures, NotScored
from probewise.learn.evaluation.splits import validation_splits
from probewise.learn.evaluation.trials import Trial, Trials
from probewise.policies.chart.policy import is_grown_chart
from probewise.progress import Progress


class ScoredPolicy(NamedTuple):
    trials: list[Trial]  # one for each fold
    deployed: Model | Policy  # what would go live: a model, or a policy still to be trained
    title: str | None = None  # what a user's own chart is called

    @property
    def name(self) -> str:
        return self.title or self.trials[0].model.policy

    @property
    def rows(self) -> Indices:
        return np.concatenate([trial.rows for trial in self.trials])


class Scoring(NamedTuple):
    policies: list[ScoredPolicy]
    is_of_saved_model: bool = False
    not_scored: NotScored | None = None  # the cases that a saved model is not for
    is_ranked: bool = False  # the policies' order stands, whatever their costs
    choice: ChoiceFigures | None = None  # how the first one was chosen
    sizes: Sequence[list[Trial]] = ()  # of charts with other numbers of ends, by fold


def saved_model_scored(trials: Trials, model: Model, progress: Progress) -> Scoring:
    """Score a trained model on all the cases that it is made for."""
    [trial] = trials.replay([model], np.arange(len(trials.table.labels)), progress)
    trial, not_scored = without_strangers(trial, trials.table)
    return Scoring([ScoredPolicy([trial], model)], is_of_saved_model=True, not_scored=not_scored)


def held_out_scored(trials: Trials, model: Model, progress: Progress) -> Scoring:
    """Score a model that was just trained to a maximum miss rate, on the cases that showed it."""
    split = trials.cases.trainer().split
    assert split
    return Scoring(
        [ScoredPolicy(trials.replay([model], split.held, progress), model)], is_ranked=True
    )


def tuned_and_scored(
    trials: Trials,
    policies: list[Policy],
    sizes: list[Policy],
    settled_on: str | None,
    progress: Progress,
) -> Scoring:
    """Choose one policy under a maximum miss rate, and score it on the cases that show the rate."""
    choice = choose_under_max_miss(trials, policies, sizes, settled_on, progress)
    scored = [ScoredPolicy([trial], trial.model) for trial in choice.trials]
    return Scoring(
        scored, is_ranked=True, choice=choice.figures, sizes=[[trial] for trial in choice.sizes]
    )


def cross_validated(
    trials: Trials,
    policies: list[Policy],
    sizes: list[Policy],
    own: Model | None,
    folds: int,
    progress: Progress,
) -> Scoring:
    """Score each policy on each fold, with a model of the other folds or of earlier cases."""
    cases = trials.cases
    splits = validation_splits(cases.table, folds, cases.seed, cases.times, cases.groups)
    jobs: list[Callable[[Progress], Any]]
    everyone = [*policies, *(size for size in sizes if size not in policies)]
    jobs = [partial(trials.train_and_replay, everyone, split) for split in splits]
    deployed = [own if own and policy.name == own.policy else policy for policy in policies]
    # The report mostly describes the first policy, and draws the chart. Training them now uses the
    # core that the last fold leaves idle.
    charts = [at for at, policy in enumerate(deployed) if is_grown_chart(policy)]
    shown = sorted({*charts[:1], *([] if own else [0])})
    jobs += [partial(trials.train_on_all, policies[at]) for at in shown]
    results = trials.run(jobs, progress)
    for at in reversed(shown):
        deployed[at] = results.pop()
    by_policy = [list(by_fold) for by_fold in zip(*results, strict=True)]
    of_sizes = [by_policy[everyone.index(size)] for size in sizes]
    return Scoring(list(map(ScoredPolicy, by_policy, deployed)), sizes=of_sizes)
