"""A model names its planner's version, and so decides for ever as it did when it was trained."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from probewise.deciding.arrays import Arrays
from probewise.deciding.batch import Batch
from probewise.deciding.protocol import Decider, PolicyDecisions
from probewise.deciding.tariff import Offer, Tariff
from probewise.errors import InputError
from probewise.policies.auto.earlier.first_rounds import FirstLookaheadPlanner
from probewise.policies.auto.earlier.votes import Votes, VotingPlanner
from probewise.policies.auto.lookahead.planner import LookaheadPlanner
from probewise.policies.auto.network.belief import MixtureWithNetwork
from probewise.policies.auto.network.planner import AskingPlanner


class NetworkPlanner:
    """It looks ahead if every way of testing a case can be worked out, and is greedy otherwise."""

    def __init__(
        self, arrays: Arrays, tariff: Tariff, model: MixtureWithNetwork | None = None
    ) -> None:
        self._arrays, self._tariff = arrays, tariff
        self._model = model or MixtureWithNetwork(arrays)

    def under(self, tariff: Tariff) -> "NetworkPlanner":
        return NetworkPlanner(self._arrays, tariff, self._model)

    def decide(self, cases: Batch, offer: Offer) -> PolicyDecisions:
        return self._planner.decide(cases, offer)

    @cached_property
    def _planner(self) -> Decider:
        lookahead = LookaheadPlanner(self._arrays, self._tariff, self._model)
        if lookahead.covers_every_way:
            return lookahead
        return AskingPlanner(self._arrays, self._tariff, self._model)


FIRST, MIXTURE, VOTING, NETWORK = 1, 2, 3, 4  # a model of release 0.1.0 names none
_PLANNERS: dict[int, Callable[[Arrays, Tariff], Decider]] = {
    FIRST: FirstLookaheadPlanner,
    MIXTURE: LookaheadPlanner,
    VOTING: lambda arrays, tariff: VotingPlanner(arrays, tariff, Votes(arrays)),
    NETWORK: NetworkPlanner,
}


def for_planner(version: int, arrays: Arrays) -> Arrays:
    return {**arrays, "planner": np.array(version)}


def planner_of(arrays: Arrays, tariff: Tariff) -> Decider:
    version = int(arrays.get("planner", FIRST))
    if version not in _PLANNERS:
        raise InputError(
            f"the model needs planner {version}, and this Probewise has up to {max(_PLANNERS)}; "
            "upgrade Probewise"
        )
    return _PLANNERS[version](arrays, tariff)
