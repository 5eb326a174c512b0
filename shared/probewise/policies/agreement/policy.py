"""Order tests until the label agrees, with a chosen probability, with a validated classifier."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np

from probewise.deciding.arrays import Arrays, Floats, Indices
from probewise.deciding.batch import Batch
from probewise.deciding.folds import stratified_folds, stratified_sample
from probewise.deciding.protocol import Decider, Policy, PolicyDecisions
from probewise.deciding.tariff import Offer, Tariff
from probewise.deciding.training_set import Training
from probewise.errors import InputError
from probewise.policies.agreement.gaussian import NormalScore, fit_covariance
from probewise.policies.auto.lookahead.prospects import Prospects, partly_known_panels
from probewise.policies.auto.mixture.belief import Mixture
from probewise.policies.fitting.features import Features, fit_features
from probewise.policies.fitting.linear import linear_form
from probewise.policies.fitting.probing import ask, own_rows
from probewise.progress import unreported

_CALIBRATION_ROWS = 2000
_MADE_UP_ROWS = 6000
_FOLDS = 4


class AgreementWarning(UserWarning):
    """The chosen probability of agreement was not reached on held-out rows."""


@dataclass(kw_only=True)
class Agreement(Policy):
    """A policy that tests until it is likely to agree with `classifier`, which is any fitted one.

    Without a classifier, it agrees with the labels in `y`.

    A linear classifier is kept exactly. Any other is imitated, since a model file holds no code.
    """

    name = "agreement"
    classifier: Any = None
    probability: float = 0.99

    def fit(self, training: Training) -> Arrays:
        training.refuse_if_too_wide(self.name)
        if not 0.5 <= self.probability < 1:
            raise InputError("must be at least 0.5 and less than 1", field="probability")
        exact = None
        if self.classifier is not None:
            exact = linear_form(training, self.classifier)
            training = replace(training, labels=self._labels_of(training, own_rows(training))[0])
        fits: list[Callable[[Indices], Arrays]] = [
            lambda rows: self._fit_score(training, rows, exact)
        ]
        if exact is None:
            fits.append(lambda rows: self._fit_mixture(training, rows))
        trials = []
        for fit in fits:
            trials.append((*self._calibrate(training, fit), fit))
            training.progress(len(trials) / (len(fits) + 0.2))
        reached, _, threshold, fit = max(trials, key=lambda t: (t[0], -t[1]))
        if reached < self.probability:
            warnings.warn(
                f"at best {reached:.1%} of held-out rows agreed, not {self.probability:.1%}; "
                "more rows help, and so does giving the classifier itself",
                AgreementWarning,
                stacklevel=2,
            )
        return {**fit(np.arange(len(training.labels))), "threshold": np.array(threshold)}

    @staticmethod
    def bind(arrays: Arrays, tariff: Tariff) -> Decider:
        return _UntilSure(arrays, tariff)

    def _labels_of(self, training: Training, picks: Indices) -> tuple[Indices, Floats]:
        answers, values = ask(self.classifier, "predict", training, picks)
        return np.searchsorted(self.classifier.classes_, answers), values

    def _lessons(self, training: Training, rows: Indices) -> Training:
        """These rows and, if there is a classifier to label them, blends of them."""
        values, labels = training.values[rows], training.labels[rows]
        if self.classifier is not None and len(rows) < _MADE_UP_ROWS:
            rng, shape = np.random.default_rng(training.seed), (_MADE_UP_ROWS, values.shape[1])
            picks = np.where(
                rng.random(shape) < 0.2, rng.choice(rows, shape), rng.choice(rows, (shape[0], 1))
            )
            more_labels, more_values = self._labels_of(training, picks)
            values, labels = np.vstack([values, more_values]), np.concatenate([labels, more_labels])
        # A label that the classifier never gives gets a row that says nothing else.
        absent = np.setdiff1d(np.arange(len(training.problem.labels)), labels)
        values = np.vstack([values, np.full((len(absent), values.shape[1]), np.nan)])
        return replace(
            training,
            values=values,
            labels=np.concatenate([labels, absent]),
            progress=unreported,
        )

    def _fit_score(self, training: Training, rows: Indices, linear: Arrays | None) -> Arrays:
        from sklearn.linear_model import LogisticRegression

        values = training.values[rows]
        failed = np.isnan(values)
        if linear is None:
            lessons = self._lessons(training, rows)
            encoding = fit_features(lessons, "deviation")
            design = np.hstack([Features(encoding).of(lessons.values), np.isnan(lessons.values)])
            model = LogisticRegression(C=30, max_iter=2000).fit(design, lessons.labels)
            weights, blank = np.split(model.coef_.T, [len(encoding["owner"])])
            linear = {**encoding, "weights": weights, "bias": model.intercept_}
            noise = 1.7**2  # makes the normal curve match the logistic one
        else:
            scores, _ = ask(
                self.classifier, "decision_function", training, own_rows(training)[rows]
            )
            rest = scores.reshape(len(rows), -1) - Features(linear).of(values) @ linear["weights"]
            blank, noise = np.linalg.lstsq(failed.astype(float), rest - linear["bias"])[0], 0.0
        return {
            **linear,
            "blank": blank,
            "noise": np.array(noise),
            "covariance": fit_covariance(linear, values),
        }

    def _fit_mixture(self, training: Training, rows: Indices) -> Arrays:
        from probewise.policies.auto.mixture.ensemble import fit_mixture

        return fit_mixture(self._lessons(training, rows))

    def _calibrate(
        self, training: Training, fit: Callable[[Indices], Arrays]
    ) -> tuple[float, float, float]:
        """Find the lowest sound threshold, and return (agreement, spend, threshold).

        The agreement is at most the chosen one.
        """
        judged = stratified_sample(training.labels, _CALIBRATION_ROWS, training.seed)
        grid = np.append(np.geomspace(0.1, 200, 160), np.inf)
        wrong, spend = np.zeros(len(grid)), np.zeros(len(grid))
        for rows, held in stratified_folds(training.labels, _FOLDS, training.seed):
            held = np.intersect1d(held, judged)
            decider = _UntilSure({**fit(rows), "threshold": np.array(np.inf)}, training.tariff)
            odds, labels, spent = decider.trace(training.values[held])
            stops = np.minimum(
                (np.maximum.accumulate(odds)[..., None] < grid).sum(axis=0), len(odds) - 1
            )
            every = np.arange(len(held))[:, None]
            wrong += (labels[stops, every] != training.labels[held, None]).sum(axis=0)
            spend += spent[stops, every].sum(axis=0)
        # A few hundred rows hold only a miss or two, too few to set a threshold alone. So going
        # below the model's own odds must allow for one more miss, as in conformal risk control,
        # and going above them takes more misses than the chosen rate would be expected to give.
        expected = (1 - self.probability) * len(judged)
        is_bold = grid < np.log(self.probability / (1 - self.probability))
        allowed = np.where(is_bold, expected - 1, np.ceil(expected))
        chosen = int(np.argmax(wrong <= np.maximum(allowed, wrong.min())))
        is_borne_out = wrong[chosen] <= np.ceil(expected)
        reached = self.probability if is_borne_out else 1 - wrong[chosen] / len(judged)
        return reached, spend[chosen] / len(judged), grid[chosen]


class _UntilSure:
    def __init__(self, arrays: Arrays, tariff: Tariff) -> None:
        self._tariff, self._threshold = tariff, float(arrays["threshold"])
        if "covariance" in arrays:
            self._score, self._odds_and_gains = NormalScore(arrays), self._by_score
        else:
            self._mixture, self._odds_and_gains = Mixture(arrays), self._by_mixture
            self._prospects = lru_cache(16)(
                lambda known: Prospects(self._mixture, tariff, np.frombuffer(known, bool))
            )

    def decide(self, cases: Batch, offer: Offer) -> PolicyDecisions:
        return self._decisions_and_odds(cases, offer)[0]

    def _decisions_and_odds(self, cases: Batch, offer: Offer) -> tuple[PolicyDecisions, Floats]:
        chances, odds, gains = self._odds_and_gains(cases)
        unsure = odds.round(6) < self._threshold
        wanted = offer.open & unsure[:, None] & (gains > 1e-14)
        order = self._tariff.best(np.log(gains.clip(1e-14)) - np.log(offer.cost + 1e-9), wanted)
        last_round = offer.rounds_left == 1
        order[last_round] = self._tariff.cover(cases.closed, wanted)[last_round]
        short = unsure & ~order.any(axis=1) & ~cases.pending.any(axis=1)
        notes = {"The chosen probability of agreement is not reached for this case.": short}
        why = "No further test is needed, or of use, for agreement with the classifier."
        return PolicyDecisions(
            order, chances.round(9).argmax(axis=1), chances, notes=notes, why_stop=why
        ), odds

    def trace(self, values: Floats) -> tuple[Floats, Indices, Floats]:
        """(steps, n) log odds, labels and spend along the way to testing everything."""
        tariff, cases, steps = self._tariff, Batch.blank(self._tariff.problem, len(values)), []
        while True:
            offer = tariff.offer(cases)
            decisions, odds = self._decisions_and_odds(cases, offer)
            steps.append((odds, decisions.label, cases.spent.copy()))
            order = tariff.within_budget(tariff.ready(decisions.order, offer), offer)
            if not order.any():
                odds, labels, spent = map(np.array, zip(*steps, strict=True))
                return odds, labels, spent
            cases.buy(np.arange(len(cases)), order, tariff.bill(order, offer.fees_due))
            cases.reveal(np.arange(len(cases)), order @ tariff.yields > 0, values)

    def _by_score(self, cases: Batch) -> tuple[Floats, Floats, Floats]:
        chances, odds, gains = self._score.odds_and_gains(cases)
        return chances, odds, gains @ self._tariff.yields.T

    def _by_mixture(self, cases: Batch) -> tuple[Floats, Floats, Floats]:
        """Return the chances, log odds and gains under the mixture.

        A gain is the expected fall in the root of the impurity, which heeds the tails.
        """
        weights = self._mixture.weights(cases)
        chances = self._mixture.by_label(weights)
        gains = np.empty(cases.ordered.shape)
        patterns, which = np.unique(
            partly_known_panels(self._tariff, cases.closed), axis=0, return_inverse=True
        )
        for number, known in enumerate(patterns):
            outcomes, rows = self._prospects(known.tobytes()).outcomes, which == number
            after = outcomes.by_part(_impurity(outcomes.joint(weights[rows])))
            gains[rows] = _impurity(chances[rows].T)[:, None] - after
        ranked = np.sort(chances, axis=1)
        return chances, np.log(ranked[:, -1]) - np.log(ranked[:, :-1].sum(axis=1) + 1e-300), gains


def _impurity(joint: Floats) -> Floats:
    impurity: Floats = np.sqrt(np.maximum((joint * (joint.sum(axis=0) - joint)).sum(axis=0), 0))
    return impurity
