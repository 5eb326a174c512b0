"""Train, run and evaluate policies that decide which test to order next and when to stop.

The names in `__all__` are the public library. They load on first use, so that the service, which
needs only part of this package, does not pay for importing scikit-learn and pandas.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from probewise.learn.batch import Batch
    from probewise.learn.decision import Decision
    from probewise.learn.estimator import AcquisitionClassifier
    from probewise.learn.evaluation.validation import evaluate
    from probewise.learn.files.table import read_table
    from probewise.learn.miss_limit.evidence import FalseAlarmWarning
    from probewise.learn.policies import register_policy
    from probewise.learn.policies.agreement import Agreement
    from probewise.learn.policies.auto import Auto
    from probewise.learn.policies.baselines import All, FixedPanel, NoTests
    from probewise.learn.policies.certainty import SvmLinear, SvmPoly, SvmRbf
    from probewise.learn.policies.limits import Limits
    from probewise.learn.policies.protocol import Decider, Policy, PolicyDecisions
    from probewise.learn.policies.random_share import RandomShare
    from probewise.learn.policies.settling import Adg, CheapestFirst, IndexOrder, WeightPerCost
    from probewise.learn.simulation import Simulation
    from probewise.learn.tariff import Offer, Tariff
    from probewise.learn.training import Training

_HOMES = {
    "AcquisitionClassifier": "estimator",
    "Agreement": "policies.agreement",
    "Auto": "policies.auto",
    "Limits": "policies.limits",
    "All": "policies.baselines",
    "FixedPanel": "policies.baselines",
    "NoTests": "policies.baselines",
    "SvmLinear": "policies.certainty",
    "SvmPoly": "policies.certainty",
    "SvmRbf": "policies.certainty",
    "RandomShare": "policies.random_share",
    "Adg": "policies.settling",
    "CheapestFirst": "policies.settling",
    "IndexOrder": "policies.settling",
    "WeightPerCost": "policies.settling",
    "Simulation": "simulation",
    "Decision": "decision",
    "Batch": "batch",
    "Decider": "policies.protocol",
    "Policy": "policies.protocol",
    "PolicyDecisions": "policies.protocol",
    "Offer": "tariff",
    "Tariff": "tariff",
    "Training": "training",
    "register_policy": "policies",
    "FalseAlarmWarning": "miss_limit.evidence",
    "evaluate": "evaluation.validation",
    "read_table": "files.table",
}

__all__ = [
    "AcquisitionClassifier",
    "Adg",
    "Agreement",
    "All",
    "Auto",
    "Batch",
    "CheapestFirst",
    "Decider",
    "Decision",
    "FalseAlarmWarning",
    "FixedPanel",
    "IndexOrder",
    "Limits",
    "NoTests",
    "Offer",
    "Policy",
    "PolicyDecisions",
    "RandomShare",
    "Simulation",
    "SvmLinear",
    "SvmPoly",
    "SvmRbf",
    "Tariff",
    "Training",
    "WeightPerCost",
    "evaluate",
    "read_table",
    "register_policy",
]


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
