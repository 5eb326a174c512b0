"""The public names that are about policies and their decisions. They need only NumPy."""

from probewise.deciding.batch import Batch
from probewise.deciding.decision import Decision
from probewise.deciding.miss_rate.evidence import FalseAlarmWarning
from probewise.deciding.protocol import Decider, Policy, PolicyDecisions
from probewise.deciding.simulation import Simulation
from probewise.deciding.tariff import Offer, Tariff
from probewise.deciding.training_set import Training
from probewise.policies.agreement.policy import Agreement
from probewise.policies.auto.policy import Auto
from probewise.policies.certainty import SvmLinear, SvmPoly, SvmRbf
from probewise.policies.chart.policy import Chart
from probewise.policies.fixed.policy import All, FixedPanel, NoTests
from probewise.policies.limits.policy import DropByCpk, Limits, Plan, StopOnFirstFail
from probewise.policies.random_share import RandomShare
from probewise.policies.registry import register_policy
from probewise.policies.settling.policy import Adg, CheapestFirst, IndexOrder, WeightPerCost

__all__ = [
    "Adg",
    "Agreement",
    "All",
    "Auto",
    "Batch",
    "Chart",
    "CheapestFirst",
    "Decider",
    "Decision",
    "DropByCpk",
    "FalseAlarmWarning",
    "FixedPanel",
    "IndexOrder",
    "Limits",
    "NoTests",
    "Offer",
    "Plan",
    "Policy",
    "PolicyDecisions",
    "RandomShare",
    "Simulation",
    "StopOnFirstFail",
    "SvmLinear",
    "SvmPoly",
    "SvmRbf",
    "Tariff",
    "Training",
    "WeightPerCost",
    "register_policy",
]
