"""The work of an evaluation: training on some rows and replaying others, perhaps in parallel."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import check_random_state

from probewise.deciding.arrays import Indices
from probewise.deciding.model import Model
from probewise.deciding.protocol import Policy
from probewise.learn.evaluation.parallel import run_jobs
from probewise.learn.evaluation.splits import Split
from probewise.policies.chart.policy import is_grown_chart
from probewise.progress import Progress, between, part_of
from probewise.terms.problem import Problem
from probewise.terms.values import folded
from probewise.training.cases import TrainingCases
from probewise.training.drafting import completed, problem_from_arguments
from probewise.training.past_table import PastTable
from probewise.training.replay.cases import Replay, WeightedReplay
from probewise.training.trainer import Trainer
from probewise.wording import validated

_CELLS_WORTH_PROCESSES = 20_000  # in a smaller table, starting them takes longer than the work


class Trial(NamedTuple):
    """The replay of one model on some rows of the table."""

    model: Model
    rows: Indices
    replay: Replay
    refusal: str | None = None  # why the model is not within its maximum miss rate


class Trials:
    """The training and replaying of policies on one table.

    `arguments` are those of the estimator, with which each fold's problem is drafted anew.
    """

    def __init__(self, cases: TrainingCases, arguments: Mapping[str, Any]) -> None:
        self.cases, self.table, self.seed = cases, cases.table, cases.seed
        self._arguments = arguments

    @cached_property
    def _declared(self) -> Problem:
        declared = problem_from_arguments(self._arguments)
        return _without_learned_categories(self.table.problem, declared)

    def run(self, jobs: Sequence[Callable[[Progress], Any]], progress: Progress) -> list[Any]:
        is_large = self.table.values.size >= _CELLS_WORTH_PROCESSES
        return run_jobs(jobs, progress, in_parallel=is_large)

    def trainer(self, rows: Indices) -> Trainer:
        frame = self.cases.frame.iloc[rows]
        problem = completed(self._declared, frame, self.table.problem.labels)
        seed = int(check_random_state(self.seed).randint(2**31))
        groups = None if self.cases.groups is None else self.cases.groups[rows]
        times = None if self.cases.times is None else self.cases.times[rows]
        return Trainer(self.as_seen_under(problem, rows), frame, seed, groups=groups, times=times)

    def train_on_all(self, policy: Policy, progress: Progress) -> Model:
        if is_grown_chart(policy):  # the report draws the very chart that training gives
            return self.cases.trainer().train(policy, progress).model
        return self.trainer(np.arange(len(self.cases.frame))).fit(policy, progress)

    def train_and_replay(
        self, policies: Sequence[Policy], split: Split, progress: Progress
    ) -> list[Trial]:
        trainer, trials = self.trainer(split[0]), []
        for at, policy in enumerate(policies):
            own = part_of(progress, at, len(policies))
            model = trainer.fit(policy, between(own, 0, 0.6))
            trials += self.replay([model], split[1], between(own, 0.6, 1))
        return trials

    def tune_and_replay(
        self, trainer: Trainer, policies: Sequence[Policy], progress: Progress
    ) -> list[Trial]:
        """Train each policy under the maximum miss rate, and replay it on its held-out rows.

        Each model is the one that training would give.
        """
        assert trainer.split
        trials, held = [], trainer.split.held
        for at, policy in enumerate(policies):
            own = part_of(progress, at, len(policies))
            model, refusal = trainer.train(policy, between(own, 0, 0.9))
            [trial] = self.replay([model], held, between(own, 0.9, 1))
            trials.append(trial._replace(refusal=refusal))
        return trials

    def replay(self, models: Sequence[Model], rows: Indices, progress: Progress) -> list[Trial]:
        """Replay each model on `rows`. The models must have learned from the same rows."""
        table = self.as_seen_under(models[0].problem, rows)
        return [
            Trial(model, rows, Replay.of(model, table, part_of(progress, at, len(models))))
            for at, model in enumerate(models)
        ]

    def weighted(self, trials: Sequence[Trial], groups: Indices | None = None) -> WeightedReplay:
        """Join one policy's trials into a weighted replay. `groups` is for the whole table."""
        rows = np.concatenate([trial.rows for trial in trials])
        replay = Replay.joined([trial.replay for trial in trials])
        return WeightedReplay(
            replay, self.table.take(rows), None if groups is None else groups[rows]
        )

    def as_seen_under(self, problem: Problem, rows: Indices) -> PastTable:
        """Return these rows, with the categories of a model that learned from others."""
        names = self.table.problem.labels
        positions = np.array([problem.labels.index(problem.label(name)) for name in names])
        labels, sampled = positions[self.table.labels[rows]], self.table.sampled[rows]
        return PastTable.of(problem, self.cases.frame.iloc[rows], labels, self.cases.blank, sampled)


def _without_learned_categories(problem: Problem, declared: Problem) -> Problem:
    """The problem without the categories that only the table shows: each fold finds its own."""
    stated = {folded(name): a.categories for name, a in declared.attributes.items()}
    conditions = [when for rule in (*problem.rules, *problem.defining_rules) for when in rule.when]
    document = problem.document()
    for name, attribute in problem.attributes.items():
        in_rules = [c for when in conditions if when.attribute == name for c in when.one_of]
        named = (*stated.get(folded(name), ()), *in_rules, *attribute.category_codes.values())
        codes = set(map(attribute.category_code, named))
        kept = [c for at, c in enumerate(attribute.categories) if attribute.limits or at in codes]
        document["attributes"][name]["categories"] = kept
    return validated(Problem, document)
