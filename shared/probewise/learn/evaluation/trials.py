"""The work of an evaluation: training on some rows and replaying others, perhaps in parallel."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import check_random_state

from probewise.deciding.arrays import Indices
from probewise.deciding.model import Model
from probewise.deciding.protocol import Policy
from probewise.learn.estimator import AcquisitionClassifier, model_of
from probewise.learn.evaluation.parallel import run_jobs
from probewise.learn.evaluation.splits import Split
from probewise.progress import Progress, between, part_of
from probewise.tables.blanks import checked_blank
from probewise.terms.problem import Problem
from probewise.terms.values import folded
from probewise.training.arguments import problem_from_arguments, rows_for_problem, training_rows
from probewise.training.drafting import completed
from probewise.training.model_fit import ModelFit
from probewise.training.past_table import PastTable
from probewise.training.replay.cases import Replay, WeightedReplay
from probewise.training.trainer import Trainer
from probewise.wording import validated

_CELLS_WORTH_PROCESSES = 20_000  # in a smaller table, starting them takes longer than the work


class Trial(NamedTuple):
    """One model, on some rows of the table."""

    model: Model
    rows: Indices
    replay: Replay
    refusal: str | None = None  # why the model is not within its problem's limit on misses


class Trials:
    def __init__(
        self, estimator: AcquisitionClassifier, X: Any, y: Any, sampled: Any, *, prefit: bool
    ) -> None:
        if prefit:
            problem = model_of(estimator).problem
            self.frame, labels = rows_for_problem(problem, X, y)
            self.classes = estimator.classes_
        else:
            arguments = estimator.get_params(deep=False)
            problem, self.frame, self.classes, labels = training_rows(arguments, X, y)
            self._declared = _without_learned_categories(problem, problem_from_arguments(arguments))
        self.blank = checked_blank(estimator.blank)
        self.table = PastTable.of(problem, self.frame, labels, self.blank, sampled)
        self.seed = int(check_random_state(estimator.random_state).randint(2**31))

    def run(self, jobs: Sequence[Callable[[Progress], Any]], progress: Progress) -> list[Any]:
        is_large = self.table.values.size >= _CELLS_WORTH_PROCESSES
        return run_jobs(jobs, progress, in_parallel=is_large)

    def trainer(self, rows: Indices) -> Trainer:
        frame = self.frame.iloc[rows]
        problem = completed(self._declared, frame, self.table.problem.labels)
        seed = int(check_random_state(self.seed).randint(2**31))
        return Trainer(self.as_seen_under(problem, rows), frame, seed)

    def train_on_all(self, policy: Policy, progress: Progress) -> Model:
        return self.trainer(np.arange(len(self.frame))).train(policy, progress)

    def train_and_replay(
        self, policies: Sequence[Policy], split: Split, progress: Progress
    ) -> list[Trial]:
        trainer, trials = self.trainer(split[0]), []
        for at, policy in enumerate(policies):
            own = part_of(progress, at, len(policies))
            model = trainer.train(policy, between(own, 0, 0.6))
            trials += self.replay([model], split[1], between(own, 0.6, 1))
        return trials

    def tune_and_replay(
        self, fit: ModelFit, policies: Sequence[Policy], progress: Progress
    ) -> list[Trial]:
        """Each model is the one that training gives under the limit, on its held-out rows."""
        assert fit.split
        trials, held = [], fit.split.held
        for at, policy in enumerate(policies):
            own = part_of(progress, at, len(policies))
            model, refusal = fit.fit(policy, between(own, 0, 0.9))
            [trial] = self.replay([model], held, between(own, 0.9, 1))
            trials.append(trial._replace(refusal=refusal))
        return trials

    def replay(self, models: Sequence[Model], rows: Indices, progress: Progress) -> list[Trial]:
        """The models must have learned from the same rows."""
        table = self.as_seen_under(models[0].problem, rows)
        return [
            Trial(model, rows, Replay.of(model, table, part_of(progress, at, len(models))))
            for at, model in enumerate(models)
        ]

    def weighted(self, trials: Sequence[Trial], groups: Indices | None = None) -> WeightedReplay:
        """Of one policy's trials together. `groups` is for the whole table."""
        rows = np.concatenate([trial.rows for trial in trials])
        replay = Replay.joined([trial.replay for trial in trials])
        return WeightedReplay(
            replay, self.table.take(rows), None if groups is None else groups[rows]
        )

    def as_seen_under(self, problem: Problem, rows: Indices) -> PastTable:
        """These rows, with the categories of a model that learned from others."""
        names = self.table.problem.labels
        positions = np.array([problem.labels.index(problem.label(name)) for name in names])
        labels, sampled = positions[self.table.labels[rows]], self.table.sampled[rows]
        return PastTable.of(problem, self.frame.iloc[rows], labels, self.blank, sampled)


def _without_learned_categories(problem: Problem, declared: Problem) -> Problem:
    """The problem without the categories that only the table shows: each fold finds its own."""
    stated = {folded(name): a.categories for name, a in declared.attributes.items()}
    conditions = [when for rule in problem.rules for when in rule.when]
    document = problem.document()
    for name, attribute in problem.attributes.items():
        in_rules = [c for when in conditions if when.attribute == name for c in when.one_of]
        named = (*stated.get(folded(name), ()), *in_rules, *attribute.category_codes.values())
        kept = [
            c for c in attribute.categories if attribute.limits or folded(c) in map(folded, named)
        ]
        document["attributes"][name]["categories"] = kept
    return validated(Problem, document)
