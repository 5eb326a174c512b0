"""The policies, by name."""

from probewise.learn.policies.agreement import Agreement
from probewise.learn.policies.auto import Auto
from probewise.learn.policies.baselines import All, FixedPanel, NoTests
from probewise.learn.policies.certainty import SvmLinear, SvmPoly, SvmRbf
from probewise.learn.policies.protocol import Policy
from probewise.learn.policies.random_share import RandomShare
from probewise.learn.policies.settling import Adg, CheapestFirst, IndexOrder, WeightPerCost
from probewise.wording import unknown

POLICIES: dict[str, type[Policy]] = {
    policy.name: policy
    for policy in (
        Auto,
        Agreement,
        SvmLinear,
        SvmPoly,
        SvmRbf,
        Adg,
        IndexOrder,
        CheapestFirst,
        WeightPerCost,
        FixedPanel,
        RandomShare,
        All,
        NoTests,
    )
}
DEFAULT_POLICY = Auto.name


def policy_named(name: str) -> Policy:
    """The named policy with its default options."""
    if not isinstance(name, str) or name not in POLICIES:
        raise unknown("policy", name, POLICIES)
    return POLICIES[name]()
