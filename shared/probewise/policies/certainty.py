"""Order the test that most raises an SVM's certainty, net of its price.

This is Algorithm 1 of Y. F. Tan and M.-Y. Kan, "Cost-sensitive Attribute Value Acquisition for
Support Vector Machines". Equation numbers are theirs.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from probewise.deciding.arrays import Arrays, Flags, Floats, Indices
from probewise.deciding.batch import Batch
from probewise.deciding.protocol import Decider, Policy, PolicyDecisions
from probewise.deciding.tariff import Offer, Tariff
from probewise.deciding.training_set import Training
from probewise.errors import InputError
from probewise.policies.fitting.linear import LINEAR_C, fit_linear
from probewise.policies.fitting.norms import exact_squares, linear_terms, weak_kernel_terms
from probewise.policies.fitting.svm import Svm, fit_svm
from probewise.terms.money import PLACES


@dataclass(kw_only=True)
class SvmPolicy(Policy):
    """The base of the policies that follow Tan and Kan's method.

    `tests_per_round` caps a round. By default it is one, as in the paper, unless the problem has a
    cost or a cap on rounds: then a round takes every test that still pays.
    """

    tests_per_round: int | None = None

    def _with_norms(self, svm: Arrays, terms: Floats | None) -> Arrays:
        if self.tests_per_round is not None and self.tests_per_round < 1:
            raise InputError("must be at least 1", field="tests_per_round")
        everything = np.ones((1, svm["owner"].max() + 1), bool)
        whole = linear_terms(svm).sum() if "weights" in svm else exact_squares(svm, everything)[0]
        norms = {"whole": np.array(whole)} | ({} if terms is None else {"terms": terms})
        return {**svm, **norms, "tests_per_round": np.array(self.tests_per_round or 0)}

    @staticmethod
    def bind(arrays: Arrays, tariff: Tariff) -> Decider:
        return _Certainty(arrays, tariff)


@dataclass(kw_only=True)
class SvmLinear(SvmPolicy):
    """Tan and Kan's method on a linear SVM, or on `classifier`: any fitted linear classifier."""

    name = "svm-linear"
    classifier: Any = None
    C: Sequence[float] = LINEAR_C

    def fit(self, training: Training) -> Arrays:
        training.refuse_if_too_wide(self.name)
        svm = fit_linear(training, self.classifier, self.C)
        return self._with_norms(svm, linear_terms(svm))


@dataclass(kw_only=True)
class _Kernel(SvmPolicy):
    exact: bool = False

    @property
    def rows_to_profile(self) -> int:
        return 0 if self.exact else super().rows_to_profile

    def _fit_kernel(self, training: Training, kernel: str, **choices: Sequence[float]) -> Arrays:
        combinations = product(*map(np.atleast_1d, choices.values()))
        grid = [{"kernel": kernel, **dict(zip(choices, c, strict=True))} for c in combinations]
        svm = fit_svm(training, grid)
        return self._with_norms(svm, None if self.exact else weak_kernel_terms(svm, training.seed))


@dataclass(kw_only=True)
class SvmPoly(_Kernel):
    """The method with the kernel (x.y + 1) ** degree. `exact` uses Equation 9, which is slow."""

    name = "svm-poly"
    C: Sequence[float] = (0.01, 0.1, 1.0, 10.0)
    degree: Sequence[int] = (2, 3)

    def fit(self, training: Training) -> Arrays:
        training.refuse_if_too_wide(self.name)
        return self._fit_kernel(training, "poly", degree=self.degree, C=self.C)


@dataclass(kw_only=True)
class SvmRbf(_Kernel):
    """The method with the RBF kernel. `gamma` is relative to one over the total variance."""

    name = "svm-rbf"
    C: Sequence[float] = (1.0, 10.0, 100.0)
    gamma: Sequence[float] = (0.05, 0.25, 1.0)

    def fit(self, training: Training) -> Arrays:
        training.refuse_if_too_wide(self.name)
        return self._fit_kernel(training, "rbf", gamma=self.gamma, C=self.C)


class _Certainty:
    def __init__(self, arrays: Arrays, tariff: Tariff) -> None:
        self._arrays, self._svm, self._tariff = arrays, Svm(arrays), tariff
        self._per_round = int(arrays["tests_per_round"]) or (
            len(tariff.tests) if tariff.rounds_matter else 1
        )

    def decide(self, cases: Batch, offer: Offer) -> PolicyDecisions:
        tariff = self._tariff
        label, probabilities = self._svm.belief(cases.values)
        sure = probabilities[np.arange(len(cases)), label]
        stake = self._stake(label, probabilities)
        known, hidden = ~np.isnan(cases.values), ~cases.closed
        stop_cost = (1 - self._factor(self._squares(known)) * sure) * stake  # Equation 11

        def savings_of(order: Flags, among: Flags) -> Floats:
            """(n, T) Equation 11 less Equation 12, if `order` were in already."""
            have = known | (hidden & (order @ tariff.yields > 0))
            now = self._factor(self._squares(have))[:, None]
            after = self._factor(self._squares_with_each(have, hidden & ~have, among))
            saved: Floats = (after - now) * (sure * stake)[:, None]
            return saved

        order, gained = np.zeros_like(offer.open), np.zeros(len(cases))
        savings = first_savings = savings_of(order, offer.open)
        beside = offer
        for taken in range(1, self._per_round + 1):
            net = (savings - beside.cost).round(PLACES)  # Equation 20
            added = tariff.best(net, beside.open & (net > 0))
            order, gained = order | added, gained + (net * added).sum(axis=1)
            if taken == self._per_round or not added.any():
                break
            beside = tariff.offer_beside(cases, offer, order)
            savings = savings_of(order, beside.open)
        worth = gained > tariff.round_cost
        return PolicyDecisions(
            order & worth[:, None], label, probabilities, stop_cost, first_savings
        )

    def _stake(self, label: Indices, probabilities: Floats) -> Floats:
        """(n,) the cost if `label` is wrong: the mean over the other labels, by probability."""
        others = (probabilities + 1e-12) * (np.arange(probabilities.shape[1]) != label[:, None])
        stake: Floats = (others * self._tariff.loss.T[label]).sum(axis=1) / others.sum(axis=1)
        return stake

    def _factor(self, squares: Floats) -> Floats:
        """Compute the factor of Equation 10.

        With a kernel the ratio can pass 1, and its approximation fall below 0.
        """
        factor: Floats = np.sqrt((squares / (float(self._arrays["whole"]) or 1)).clip(0, 1))
        return factor

    def _squares(self, known: Flags) -> Floats:
        if "terms" in self._arrays:
            squares: Floats = known.astype(float) @ self._arrays["terms"]
            return squares
        return exact_squares(self._arrays, known) * known.any(axis=1)

    def _squares_with_each(self, known: Flags, hidden: Flags, among: Flags) -> Floats:
        """(n, T) the squared norm once each test in `among` has revealed its hidden attributes."""
        yields, now = self._tariff.yields, self._squares(known)[:, None]
        if "terms" in self._arrays:
            squares: Floats = now + (hidden * self._arrays["terms"]) @ yields.T
            return squares
        squares = np.repeat(now, len(yields), axis=1)
        rows, tests = among.nonzero()
        if rows.size:
            squares[rows, tests] = self._squares(known[rows] | (hidden[rows] & (yields[tests] > 0)))
        return squares
