"""The default policy: order what most lowers the expected total cost, looking ahead."""

from dataclasses import dataclass

from probewise.learn.auto.lookahead.planner import LookaheadPlanner
from probewise.learn.policies.protocol import Decider, Policy
from probewise.learn.tariff import Tariff
from probewise.learn.training import Arrays, Training


@dataclass
class Auto(Policy):
    """Value of information on an ensemble of mixtures. It has no options to tune."""

    name = "auto"
    learns_from_blanks = True

    def fit(self, training: Training) -> Arrays:
        from probewise.learn.auto.mixture.ensemble import fit_mixture

        return fit_mixture(training)

    @staticmethod
    def bind(arrays: Arrays, tariff: Tariff) -> Decider:
        return LookaheadPlanner(arrays, tariff)
