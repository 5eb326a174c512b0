"""Policies that order the same tests for every case: all of them, none, or one best panel."""

from dataclasses import dataclass

import numpy as np

from probewise.deciding.arrays import Arrays, Flags
from probewise.deciding.batch import Batch
from probewise.deciding.folds import stratified_folds, stratified_sample
from probewise.deciding.protocol import Decider, Policy, PolicyDecisions
from probewise.deciding.tariff import Offer, Tariff
from probewise.deciding.training_set import Training
from probewise.policies.fitting.features import Features, fit_features
from probewise.policies.fitting.platt import softmax
from probewise.policies.fixed.logistic import Logistic, fit_logistic

_SEARCH_ROWS = 5_000
_ROWS_PER_ADDITION = 45_000  # rows times the candidates that are cross-validated for each addition
_PATIENCE = 2  # additions that may fail to lower the cost before the search ends


class _Panel:
    def __init__(self, arrays: Arrays, tariff: Tariff) -> None:
        self._panel, self._logistic, self._tariff = arrays["panel"], Logistic(arrays), tariff
        self._passing_label = arrays.get("passing_label")

    def decide(self, cases: Batch, offer: Offer) -> PolicyDecisions:
        probabilities = self._logistic.probabilities(cases.values)
        labels = self._tariff.cheapest_label(probabilities)
        return PolicyDecisions(
            order=self._tariff.cover(cases.closed, offer.open & self._panel),
            label=labels
            if self._passing_label is None
            else np.full_like(labels, self._passing_label),
            probabilities=probabilities,
            why_stop="The policy has no further test to order.",
            sure=self._panel,
        )


@dataclass
class _SameForAll(Policy):
    @staticmethod
    def bind(arrays: Arrays, tariff: Tariff) -> Decider:
        return _Panel(arrays, tariff)


def _fit_panel(training: Training, panel: Flags, used: Flags) -> Arrays:
    """Order the tests in `panel`, and label from the attributes in `used`."""
    encoding = fit_features(training, "deviation")
    columns = used[encoding["owner"]]
    features = Features(encoding).of(training.values)[:, columns]
    weights = np.zeros((len(columns), len(training.prior)))
    weights[columns], bias = fit_logistic(features, training.labels, training.prior)
    return {**encoding, "weights": weights, "bias": bias, "prior": training.prior, "panel": panel}


@dataclass
class All(_SameForAll):
    """Test everything, then give the label of least expected cost under logistic regression.

    With spec limits, a unit that breaks none of them passes.
    """

    name = "all"
    measures = "always"

    def fit(self, training: Training) -> Arrays:
        tests, attributes = training.tariff.yielding.shape
        arrays = _fit_panel(training, np.ones(tests, bool), np.ones(attributes, bool))
        if training.problem.has_spec_limits:
            return {**arrays, "passing_label": np.array(1 - training.problem.fail_position)}
        return arrays


@dataclass
class NoTests(_SameForAll):
    """Test nothing. Values that a case comes with are used."""

    name = "none"
    measures = "only to confirm"

    def fit(self, training: Training) -> Arrays:
        tests, attributes = training.tariff.yielding.shape
        return _fit_panel(training, np.zeros(tests, bool), np.ones(attributes, bool))


@dataclass
class FixedPanel(_SameForAll):
    """One set of tests for all cases, by forward selection on cross-validated total cost."""

    name = "fixed-panel"
    learns_from_costs = True

    def fit(self, training: Training) -> Arrays:
        training.refuse_if_too_wide(self.name)
        search, tariff = _Search(training), training.tariff
        blank = Batch.blank(training.problem, 1)
        best = panel = np.zeros(len(tariff.tests), bool)
        least, misses = search.total_cost(panel), 0
        while misses < _PATIENCE:
            blank.ordered[0], blank.spent[0] = panel, search.price(panel)
            offer = tariff.offer(blank)
            larger = [
                panel | (offer.needs[t][0] if t in offer.needs else np.arange(len(panel)) == t)
                for t in tariff.by_name
                if offer.open[0, t]
                and not tariff.is_defining[t]
                and blank.spent[0] + offer.cost[0, t] < least
            ]
            if not larger:
                break
            larger = search.most_promising(panel, larger)
            costs = [search.total_cost(candidate) for candidate in larger]
            panel, misses = larger[int(np.argmin(costs))], misses + 1
            if min(costs) < least:
                best, least, misses = panel, min(costs), 0
            training.progress(1 - 0.8 ** int(panel.sum()))
        return _fit_panel(training, best, _seen_with(best, tariff))


def _seen_with(panel: Flags, tariff: Tariff) -> Flags:
    """Find the (A,) attributes that a case has once it has had the tests in `panel`."""
    seen: Flags = (panel @ tariff.yields > 0) | tariff.in_hand
    return seen


class _Search:
    def __init__(self, training: Training) -> None:
        rows = stratified_sample(training.labels, _SEARCH_ROWS, training.seed)
        self._encoder = Features(fit_features(training, "deviation"))
        self._features, self._labels = (
            self._encoder.of(training.values[rows]),
            training.labels[rows],
        )
        self._folds = stratified_folds(self._labels, 5, training.seed)
        self._prior, self._tariff = training.prior, training.tariff

    def price(self, panel: Flags) -> float:
        return float(self._tariff.bill_afresh(panel[None])[0])

    def most_promising(self, panel: Flags, candidates: list[Flags]) -> list[Flags]:
        """Shortlist the candidates, or keep all of them if that is affordable.

        Otherwise half are those that explain most of what `panel` leaves open (by Rao's score), and
        the rest those that do so for their price.
        """
        most = _ROWS_PER_ADDITION // len(self._labels)
        if len(candidates) <= most:
            return candidates
        tariff, features, owner = self._tariff, self._features, self._encoder.owner
        used = features[:, _seen_with(panel, tariff)[owner]]
        shares = np.bincount(self._labels) / len(self._labels)
        weights, bias = fit_logistic(used, self._labels, shares)
        residuals = np.eye(len(shares))[self._labels] - softmax(used @ weights + bias)
        news = features - used @ np.linalg.lstsq(used, features)[0] if used.size else features
        scores = ((news.T @ residuals) ** 2).sum(axis=1) / ((news**2).sum(axis=0) + 1e-6)
        added = np.array(candidates) & ~panel
        explained = (added @ tariff.yields > 0)[:, owner] @ scores
        prices = np.array([self.price(each) for each in candidates]) - self.price(panel)
        orders = (-explained, -explained / (prices + tariff.small_price / 10))
        in_turns = np.column_stack([order.argsort(kind="stable") for order in orders]).ravel()
        return [candidates[at] for at in list(dict.fromkeys(in_turns.tolist()))[:most]]

    def total_cost(self, panel: Flags) -> float:
        tariff, labels = self._tariff, self._labels
        features = self._features[:, _seen_with(panel, tariff)[self._encoder.owner]]
        probabilities = np.empty((len(labels), len(self._prior)))
        for fit, held in self._folds:
            weights, bias = fit_logistic(features[fit], labels[fit], self._prior)
            probabilities[held] = softmax(features[held] @ weights + bias)
        errors = tariff.endings[tariff.cheapest_ending(probabilities), labels]
        mean_error = errors @ (self._prior / np.bincount(labels))[labels]
        return float(mean_error + self.price(panel) + tariff.round_cost * panel.any())
