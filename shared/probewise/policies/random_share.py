"""Tan and Kan's baseline: buy a random share of the missing values, and let the SVM label."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from probewise.deciding.arrays import Arrays
from probewise.deciding.batch import Batch
from probewise.deciding.protocol import Decider, Policy, PolicyDecisions
from probewise.deciding.tariff import Offer, Tariff
from probewise.deciding.training_set import Training
from probewise.errors import InputError
from probewise.policies.certainty import SvmLinear, SvmPolicy
from probewise.policies.fitting.svm import Svm


@dataclass(kw_only=True)
class RandomShare(Policy):
    """Order `share` of the tests that a case lacks, then label with the classifier of `svm`."""

    name = "random"
    share: float = 0.5
    svm: SvmPolicy = field(default_factory=SvmLinear)

    def fit(self, training: Training) -> Arrays:
        training.refuse_if_too_wide(self.name)
        return self.with_svm(self.svm.fit(training), training.seed)

    def with_svm(self, svm: Arrays, seed: int) -> Arrays:
        if not 0 <= self.share <= 1:
            raise InputError("must be between 0 and 1", field="share")
        return {**svm, "share": np.array(self.share), "seed": np.array(seed)}

    @staticmethod
    def bind(arrays: Arrays, tariff: Tariff) -> Decider:
        return _Draw(arrays, tariff)


class _Draw:
    """The decider that orders a random share of the tests.

    The draw is a hash of the case's values, so that a decision can be replayed.
    """

    def __init__(self, arrays: Arrays, tariff: Tariff) -> None:
        self._svm, self._share = Svm(arrays), float(arrays["share"])
        rng = np.random.default_rng(int(arrays["seed"]))
        self._test_salts, self._attribute_salts = (
            rng.integers(2**63, size=size).astype(np.uint64) for size in tariff.yields.shape
        )

    def decide(self, cases: Batch, offer: Offer) -> PolicyDecisions:
        bits = np.nan_to_num(cases.values, nan=-1.5).view(np.uint64)
        draws = _mixed(_mixed(bits ^ self._attribute_salts).sum(axis=1)[:, None] ^ self._test_salts)
        bought = cases.ordered.sum(axis=1)
        quota = np.floor(self._share * (bought + offer.possible.sum(axis=1)) + 0.5) - bought
        # Cases with nothing known all hash alike; after one result they draw apart.
        quota = np.where(cases.closed.any(axis=1), quota, np.minimum(quota, 1))
        rank = np.where(offer.open, draws >> 1, 2**63).argsort(axis=1).argsort(axis=1)
        order = offer.open & (rank < quota[:, None])
        return PolicyDecisions(
            order, *self._svm.belief(cases.values), why_stop="Its share has been tested."
        )


def _mixed(bits: NDArray[Any]) -> NDArray[Any]:
    """The finaliser of SplitMix64."""
    bits = (bits ^ (bits >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> 27)) * np.uint64(0x94D049BB133111EB)
    mixed: NDArray[Any] = bits ^ (bits >> 31)
    return mixed
