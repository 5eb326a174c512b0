"""A model names its planner's version, and so decides for ever as it did when it was trained."""

from collections.abc import Callable

import numpy as np

from probewise.deciding.arrays import Arrays
from probewise.deciding.protocol import Decider
from probewise.deciding.tariff import Tariff
from probewise.errors import InputError
from probewise.policies.auto.blend.planner import GreedyPlanner
from probewise.policies.auto.lookahead.first_rounds import FirstLookaheadPlanner
from probewise.policies.auto.lookahead.planner import LookaheadPlanner

FIRST_LOOKAHEAD, LOOKAHEAD, GREEDY = (
    1,
    2,
    3,
)  # a model of release 0.1.0 names none, and has the first
_PLANNERS: dict[int, Callable[[Arrays, Tariff], Decider]] = {
    FIRST_LOOKAHEAD: FirstLookaheadPlanner,
    LOOKAHEAD: LookaheadPlanner,
    GREEDY: GreedyPlanner,
}


def for_planner(version: int, arrays: Arrays) -> Arrays:
    return {**arrays, "planner": np.array(version)}


def planner_of(arrays: Arrays, tariff: Tariff) -> Decider:
    version = int(arrays.get("planner", FIRST_LOOKAHEAD))
    if version not in _PLANNERS:
        raise InputError(
            f"the model needs planner {version}, and this Probewise has up to {max(_PLANNERS)}; "
            "upgrade Probewise"
        )
    return _PLANNERS[version](arrays, tariff)
