"""The policies, by name: ours, and those that users have registered."""

from importlib.metadata import entry_points
from typing import TypeVar

from probewise.deciding.protocol import Policy
from probewise.errors import InputError
from probewise.policies.agreement.policy import Agreement
from probewise.policies.auto.policy import Auto
from probewise.policies.certainty import SvmLinear, SvmPoly, SvmRbf
from probewise.policies.chart.policy import Chart
from probewise.policies.fixed.policy import All, FixedPanel, NoTests
from probewise.policies.limits.policy import DropByCpk, Limits, Plan, StopOnFirstFail
from probewise.policies.random_share import RandomShare
from probewise.policies.settling.policy import Adg, CheapestFirst, IndexOrder, WeightPerCost
from probewise.terms.problem import Problem
from probewise.wording import quoted, unknown

POLICIES: dict[str, type[Policy]] = {
    policy.name: policy
    for policy in (
        Auto,
        Chart,
        Limits,
        Plan,
        DropByCpk,
        StopOnFirstFail,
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
ENTRY_POINTS = "probewise.policies"

_PolicyClass = TypeVar("_PolicyClass", bound=type[Policy])


def register_policy(policy: _PolicyClass) -> _PolicyClass:
    """Let this process find a policy by its name, and so load its model files.

    It can be used as a decorator.
    """
    if not (isinstance(policy, type) and issubclass(policy, Policy)):
        raise InputError(f"{policy!r} is not a subclass of Policy")
    holder = POLICIES.get(policy.name, policy)
    # A class may replace its earlier self, as when a notebook's cell is run again.
    if (holder.__module__, holder.__qualname__) != (policy.__module__, policy.__qualname__):
        raise name_taken(policy)
    POLICIES[policy.name] = policy
    return policy


def policy_class(name: str) -> type[Policy]:
    """Find the class of a registered or installed policy by its name.

    A model file only names its policy, so no code is run that was not installed for this.
    """
    if isinstance(name, str) and name in POLICIES:
        return POLICIES[name]
    installed = {entry.name: entry for entry in entry_points(group=ENTRY_POINTS)}
    if not isinstance(name, str) or name not in installed:
        error = unknown("policy", name, [*POLICIES, *installed])
        raise InputError(
            f"{error.message}. A policy of your own must be registered: with register_policy in "
            f'Python, or by a package\'s entry point in the group "{ENTRY_POINTS}"'
        )
    try:
        policy: type[Policy] = installed[name].load()
    except (ImportError, AttributeError) as error:
        raise InputError(f"the policy {quoted(name)} cannot be imported: {error}") from error
    if register_policy(policy).name != name:
        raise InputError(
            f"the entry point {quoted(name)} leads to a policy named {quoted(policy.name)}; "
            "give both the same name"
        )
    return policy


def default_policy(problem: Problem) -> str:
    """Name the policy to train. On a line, it must never fail a unit on a guess."""
    return Limits.name if problem.has_spec_limits else DEFAULT_POLICY


def policy_named(name: str) -> Policy:
    """Create the named policy with its default options."""
    return policy_class(name)()


def name_taken(policy: type[Policy]) -> InputError:
    return InputError(
        f"another policy is named {quoted(policy.name)}; give {policy.__name__} a name of its own"
    )
