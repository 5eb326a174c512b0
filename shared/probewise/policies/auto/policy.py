"""The default policy. docs/explanation/auto.md describes it."""

from dataclasses import dataclass
from functools import partial

from probewise.deciding.arrays import Arrays
from probewise.deciding.protocol import Decider, Policy
from probewise.deciding.tariff import Tariff
from probewise.deciding.training_set import Training
from probewise.policies.auto.planners import MIXTURE, for_planner, planner_of
from probewise.wording import unknown

_METHODS = ("mixture", "blend")


@dataclass
class Auto(Policy):
    """A policy that orders a test while what it is expected to save is more than its price.

    Args:
        method: "mixture" fits only the mixture, which is quick and suits a small table. "blend"
            adds a network, which a blend of models teaches. By default the table's size decides.
    """

    name = "auto"
    learns_from_blanks = True
    learns_from_costs = True

    method: str | None = None

    def fit(self, training: Training) -> Arrays:
        from probewise.deciding.model import Model
        from probewise.policies.auto.mixture.ensemble import fit_mixture
        from probewise.policies.auto.teaching import fit_with_network, needs_network

        training.refuse_if_too_wide(self.name)
        if self.method is not None and self.method not in _METHODS:
            raise unknown("method", self.method, _METHODS)
        if self.method == "mixture" or not needs_network(training, self.method == "blend"):
            return for_planner(MIXTURE, fit_mixture(training))
        return fit_with_network(training, partial(Model, training.problem, Auto))

    @staticmethod
    def bind(arrays: Arrays, tariff: Tariff) -> Decider:
        return planner_of(arrays, tariff)
