"""The scikit-learn face of a model."""

import os
import warnings
from collections.abc import Collection, Iterable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from decimal import Decimal
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from probewise.deciding.arrays import Floats
from probewise.deciding.batch import Batch, Known, chunks
from probewise.deciding.decision import Decision
from probewise.deciding.miss_rate.evidence import FalseAlarmWarning
from probewise.deciding.model import Model
from probewise.deciding.protocol import Policy, PolicyDecisions
from probewise.deciding.simulation import Simulation
from probewise.disk import write_bytes
from probewise.errors import InputError
from probewise.learn.exports.formats import exported
from probewise.policies.chart.policy import Chart, chart_policy_of, is_own_chart
from probewise.policies.model_file import ModelFile, read_model, write_model
from probewise.policies.registry import default_policy, policy_named
from probewise.progress import Progress, unreported
from probewise.tables.defined_labels import defined_labels
from probewise.tables.frames import as_frame, encode_frame, has_names
from probewise.tables.table import TableWarning
from probewise.terms.amendment import amended
from probewise.terms.blanks import NOT_ORDERED, checked_blank
from probewise.terms.money import to_money
from probewise.training.cases import About, TrainingCases
from probewise.training.drafting import TERMS
from probewise.training.labels import rows_for_problem
from probewise.training.own_chart import train_own_chart
from probewise.training.past_table import PastTable
from probewise.training.replay.cases import simulate_table


class AcquisitionClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A classifier that pays for the values it looks at, and stops when none is worth its price.

    Args:
        prices: Attribute -> price; a list in column order; the path of a price file; or
            `{"tests": ..., "fees": ...}` as in a problem file, for panels and shared fees.
        error_costs: True label -> cost of getting it wrong, or -> {given label -> cost}; a list
            of costs, or of lists, in the order of the sorted labels; or one cost for every error.
        policy: A policy's name, or a policy object with options. By default "auto", or "limits"
            where there are spec limits.
        problem: The path of a problem file, or its content. The other arguments outrank it.
        limits: Attribute -> (low, high), with None for no limit; or the path of a table of spec
            limits. A value outside them fails its case.
        price_each: The price of every test that has no other.
        sites: How many units a tester tests at once. By default, as many as its logs show.
        budget: The most that the policy may spend on one case.
        round_cost: The cost of waiting for one round of results.
        max_rounds: The most rounds that the policy may take.
        referral_cost: The cost of having a person give the label. With None, risk alone
            refers no case.
        prevalence: Label -> its share of real cases, if the training table was enriched.
        max_miss: Label -> the highest share of its cases that may get another label. Training
            holds cases out to show that, and raises an `InputError` if they cannot.
        confidence: At which `max_miss` is shown; 0.95 unless the problem says otherwise.
        known: The attributes that a case has in hand at its opening. They need no price.
        label_from: A test that defines the label, such as `{"attribute": "ferritin", "below": 15,
            "label": "deficient", "otherwise": "replete"}`. `y` may then be left out.
        confirm: The labels that are given only on that test's result.
        subgroups: Attribute -> its cuts, for figures by range. Without cuts, the groups are its
            categories or its quartiles.
        blank: What an empty cell of past cases means. "not-ordered": nobody ran the test.
            "unobtainable": it was paid for, and failed.
        random_state: Seeds training. Deciding is never random.
    """

    _model: Model
    _evaluation: dict[str, Any] | None  # in its latest file, whose hash an export states
    classes_: NDArray[Any]

    def __init__(
        self,
        prices: Any = None,
        error_costs: Mapping[Any, Any] | Sequence[Any] | float | Decimal | None = None,
        policy: str | Policy | None = None,
        *,
        problem: Any = None,
        limits: Any = None,
        price_each: float | Decimal | str | None = None,
        sites: int | None = None,
        budget: float | Decimal | None = None,
        round_cost: float | Decimal | None = None,
        max_rounds: int | None = None,
        referral_cost: float | Decimal | None = None,
        prevalence: Mapping[Any, float] | None = None,
        max_miss: Mapping[Any, float | str] | None = None,
        confidence: float | str | None = None,
        known: Sequence[str] | None = None,
        label_from: Mapping[str, Any] | None = None,
        confirm: Sequence[Any] | None = None,
        subgroups: Mapping[str, Sequence[float]] | None = None,
        blank: str = NOT_ORDERED,
        random_state: Any = None,
    ) -> None:
        self.prices = prices
        self.error_costs = error_costs
        self.policy = policy
        self.problem = problem
        self.limits = limits
        self.price_each = price_each
        self.sites = sites
        self.budget = budget
        self.round_cost = round_cost
        self.max_rounds = max_rounds
        self.referral_cost = referral_cost
        self.prevalence = prevalence
        self.max_miss = max_miss
        self.confidence = confidence
        self.known = known
        self.label_from = label_from
        self.confirm = confirm
        self.subgroups = subgroups
        self.blank = blank
        self.random_state = random_state

    def fit(
        self,
        X: Any,
        y: Any = None,
        *,
        sampled: Any = None,
        given: Any = None,
        time: Any = None,
        groups: Any = None,
        fit_only: Any = None,
        progress: Progress | None = None,
    ) -> Self:
        """Train on past cases.

        Args:
            sampled: Whether each case was chosen at random to get every test.
            given: The label that each case was given at the time, for the baseline's errors.
            time: Each case's date or running number. The latest cases show `max_miss`.
            groups: Each case's lot or patient. No group both fits the model and shows `max_miss`.
            fit_only: Whether each case must be kept from those that show `max_miss`.
            progress: Is called with the share of the work that is done.
        """
        about = About(sampled, given, time, groups, fit_only)
        cases = TrainingCases.of(self.get_params(deep=False), X, y, about)
        return fit_to(self, cases, progress or unreported)

    @property
    def miss_limit_(self) -> dict[str, Any] | None:
        """The maximum miss rate and its evidence, or None if the model has none.
        docs/explanation/miss-rate.md describes the fields."""
        model = model_of(self)
        return (
            model.miss_rate_evidence.document(model.problem) if model.miss_rate_evidence else None
        )

    def decide(
        self,
        values: Mapping[str, Any] | None = None,
        *,
        pending: Collection[str] = (),
        unavailable: Collection[str] = (),
        ordered: Collection[str] | None = None,
        spent: float | Decimal | str | None = None,
        rounds: int = 0,
        prices: Mapping[str, Any] | None = None,
        confirmed: Collection[str] = (),
    ) -> Decision:
        """Decide one case: which tests to run now, or its label.

        Args:
            values: What is known, in order of arrival. None could not be obtained. While one of the
                problem's `known` values is absent, the decision is to wait.
            pending: Tests whose results are awaited. Until they are in, only rules act.
            unavailable: Tests that cannot be run for this case.
            ordered: Tests that have been run. By default, those that would have given `values`.
            spent: Counted against the budget. By default, the price of `ordered` and `pending`.
            rounds: Rounds of orders so far, counted against `max_rounds`.
            prices: Test -> price, for this decision only.
            confirmed: Attributes whose unusual value a person has checked.
        """
        model = model_of(self)
        if prices:
            model = model.under(amended(model.problem, {"prices": prices}))
        case = self._known(values, _names(pending), ordered and _names(ordered), spent)
        case.unavailable, case.rounds = _names(unavailable), rounds
        case.confirmed = _names(confirmed)
        return self._with_classes(model.decide([case]))[0]

    def decide_many(self, cases: Iterable[Mapping[str, Any]]) -> list[Decision]:
        """Do what `decide(values)` does for each of many cases, in one array operation."""
        return self._with_classes(model_of(self).decide([self._known(case) for case in cases]))

    def predict(self, X: Any) -> NDArray[Any]:
        """Give the best guess from the values given, buying nothing. NaN is unknown.

        This is for scikit-learn's metrics, which need a class for each row, so it cannot refer a
        case. Real cases go through `decide`.
        """
        positions = np.concatenate([belief.label for belief in self._believe(X)])
        labels: NDArray[Any] = self.classes_[positions]
        return labels

    def predict_proba(self, X: Any) -> Floats:
        """Return (n, labels) probabilities from the values given, in the order of `classes_`."""
        return np.concatenate([belief.probabilities for belief in self._believe(X)])

    def simulate(self, X: Any, y: Any = None, *, known: Any = None) -> Simulation:
        """Work up past cases, revealing only what is ordered, and count what that costs.

        An empty cell means what `blank` says. A case for which the model orders a test that was
        not ordered at the time is blocked, and similar cases stand in for it in the means.

        `known` marks further values that are there at the start, free, besides the problem's own:
        (n, attributes) or (attributes,) booleans.
        """
        model = model_of(self)
        names = list(model.problem.attributes)
        if y is None and model.problem.label_from:
            y = defined_labels(model.problem, as_frame(X, names))
        frame, truth = rows_for_problem(model.problem, X, y, self.classes_.tolist())
        table = PastTable.of(model.problem, frame, truth, checked_blank(self.blank))
        shape = table.values.shape
        try:
            mask = known[names] if has_names(known) else known
            known = np.broadcast_to(np.asarray(False if mask is None else mask, bool), shape)
        except (KeyError, ValueError):
            raise InputError(f"must have the shape of X, {shape}", field="known") from None
        run = simulate_table(model, table, known)
        labels = np.array(list(map(self._classes.get, run.labels)), object)
        return replace(
            run, labels=labels if run.referred.any() else labels.astype(self.classes_.dtype)
        )

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return minus the mean total cost in `simulate`, so a grid search finds the cheapest."""
        run = self.simulate(X, y)
        weights = run.weights if sample_weight is None else run.weights * np.asarray(sample_weight)
        return -float(np.average(run.total_cost, weights=weights))

    def amend(self, **changes: Any) -> Self:
        """Return a copy with other terms, without retraining.

        Takes `prices` (by test), `fees`, `error_costs`, `budget`, `round_cost`, `max_rounds`,
        `referral_cost`, `rules`, `confirm` and `unavailable`. None removes a cap.
        """
        model = model_of(self)
        if hasattr(costs := changes.get("error_costs"), "items"):
            changes["error_costs"] = {model.problem.label(k): v for k, v in costs.items()}  # type: ignore[union-attr]
        revised = model.under(amended(model.problem, changes))
        twin = with_model(copy(self), revised, self.classes_)
        replaced = dict.fromkeys(["prices", "price_each", "limits", "sites", *TERMS])
        twin.set_params(problem=revised.problem.document(), **replaced)
        return twin

    def save(
        self, path: str | os.PathLike[str], *, evaluation: dict[str, Any] | None = None
    ) -> None:
        """Write a model file: JSON and arrays, with a format version and a content hash.

        `evaluation`, from `evaluate`, is kept in the file for the console to show. Its list of
        missed cases is not, since that holds patients' values.
        """
        kept = evaluation and {
            key: each for key, each in evaluation.items() if key != "missed_cases"
        }
        write_model(Path(path), ModelFile(model_of(self), self.classes_.tolist(), kept))
        self._evaluation = kept

    def export(self, path: str | os.PathLike[str]) -> None:
        """Write the model's flow chart, or a line's plan, in the form that `path` ends in.

        A chart can be .svg, .toml, .dmn or .csv, and a plan .html, .svg or .csv.
        """
        stored = ModelFile(model_of(self), self.classes_.tolist(), self._evaluation)
        write_bytes(Path(path), exported(stored, Path(path)))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        stored = read_model(Path(path))
        model = stored.model
        policy = chart_policy_of(model.arrays) if model.policy == Chart.name else model.policy
        estimator = cls(policy=policy, problem=model.problem.document())
        with_model(estimator, model, np.array(stored.classes))._evaluation = stored.evaluation  # noqa: SLF001
        return estimator

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags

    @property
    def _classes(self) -> dict[str, Any]:
        """The problem's labels, and each as it was in `y`."""
        return dict(zip(self._model.problem.labels, self.classes_.tolist(), strict=True))

    def _known(
        self,
        values: Mapping[str, Any] | None,
        pending: Collection[str] = (),
        ordered: Collection[str] | None = None,
        spent: float | Decimal | str | None = None,
    ) -> Known:
        if not isinstance(values, dict):
            if values is not None and not hasattr(values, "items"):
                raise InputError("must map attributes to their values", field="values")
            values = (
                {} if values is None else {k: None if v is pd.NA else v for k, v in values.items()}
            )
        problem = self._model.problem
        if spent is None and problem.budget is not None:
            bought = {*(problem.cover(values) if ordered is None else ordered), *pending}
            spent = problem.price_of(bought & set(problem.tests))
        known = Known(values, ordered, pending, spent=0.0 if spent is None else to_money(spent))
        if ordered is not None:  # the tests in it have their own fees counted
            known.free_blanks = [name for name, value in values.items() if pd.isna(value)]
        return known

    def _with_classes(self, decisions: list[Decision]) -> list[Decision]:
        """`decisions` with labels of the type that `y` had."""
        classes = self._classes
        if any(label != given for label, given in classes.items()):
            for decision in decisions:
                decision.label = classes.get(decision.label)
                chances = decision.probabilities.values()
                decision.probabilities = dict(zip(classes.values(), chances, strict=True))
        return decisions

    def _believe(self, X: Any) -> list[PolicyDecisions]:
        model = model_of(self)
        values, sides, *_ = encode_frame(model.problem, as_frame(X, list(model.problem.attributes)))
        cases = Batch.of_values(model.problem, values, sides)
        return [model.believe(cases.take(rows)) for rows in chunks(len(cases))]


_Estimator = TypeVar("_Estimator", bound=AcquisitionClassifier)


def fit_to(estimator: _Estimator, cases: TrainingCases, progress: Progress) -> _Estimator:
    """Fit `estimator` to cases that have been read with its arguments."""
    chosen = default_policy(cases.table.problem) if estimator.policy is None else estimator.policy
    policy = chosen if isinstance(chosen, Policy) else policy_named(chosen)
    for note in cases.notes:
        warnings.warn(note, TableWarning, stacklevel=3)
    if is_own_chart(policy):
        (model, refusal), _ = train_own_chart(cases, policy, progress)
    else:
        trainer = cases.trainer()
        if trainer.split and trainer.split.shortage:
            raise InputError(trainer.split.shortage, field="max_miss")
        model, refusal = trainer.train(policy, progress)
    if refusal:
        raise InputError(refusal, field="max_miss")
    for note in model.miss_rate_evidence.warnings if model.miss_rate_evidence else ():
        warnings.warn(note, FalseAlarmWarning, stacklevel=3)
    return with_model(estimator, model, cases.classes)


def model_of(estimator: AcquisitionClassifier) -> Model:
    """Return a fitted estimator's model.

    This is for the package's own use, and is not a public name.
    """
    if not hasattr(estimator, "_model"):
        check_is_fitted(estimator)
    return estimator._model  # noqa: SLF001


def with_model(estimator: _Estimator, model: Model, classes: NDArray[Any]) -> _Estimator:
    """Make `estimator` a fitted one. `classes` are the model's labels, as they were in `y`."""
    estimator._model, estimator._evaluation = model, None  # noqa: SLF001
    estimator.classes_ = classes
    estimator.feature_names_in_ = np.array(list(model.problem.attributes), object)
    estimator.n_features_in_ = len(model.problem.attributes)
    return estimator


def _names(tests: Collection[str]) -> Collection[str]:
    return (tests,) if isinstance(tests, str) else tests
