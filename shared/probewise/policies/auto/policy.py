"""The default policy. docs/explanation/auto.md describes it."""

from dataclasses import dataclass
from functools import partial

from probewise.deciding.arrays import Arrays
from probewise.deciding.protocol import Decider, Policy
from probewise.deciding.tariff import Tariff
from probewise.deciding.training_set import Training
from probewise.policies.auto.planners import planner_of
from probewise.wording import unknown

_METHODS = ("mixture", "blend")


@dataclass
class Auto(Policy):
    """A policy that orders a test while what it is expected to save is more than its price.

    Args:
        method: "mixture" suits small tables and trains quickly; "blend" suits large ones. By
            default the table's size decides, and then the cost on held-out rows.
    """

    name = "auto"
    learns_from_blanks = True
    learns_from_costs = True

    method: str | None = None

    def fit(self, training: Training) -> Arrays:
        from probewise.deciding.model import Model
        from probewise.policies.auto.choice import fit_auto

        training.refuse_if_too_wide(self.name)
        if self.method is not None and self.method not in _METHODS:
            raise unknown("method", self.method, _METHODS)
        return fit_auto(training, self.method, partial(Model, training.problem, Auto))

    @staticmethod
    def bind(arrays: Arrays, tariff: Tariff) -> Decider:
        return planner_of(arrays, tariff)
