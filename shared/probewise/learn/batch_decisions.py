"""The decisions for a batch of cases, as arrays."""

from dataclasses import dataclass
from enum import IntEnum

from probewise.learn.batch import Batch, Flags, Floats, Indices
from probewise.learn.policies.protocol import PolicyDecisions
from probewise.learn.tariff import Offer


class DecidedBy(IntEnum):
    POLICY = 0
    RULE = 1
    BLOCKED_RULE = 2  # a rule requires a test that cannot be had
    SWITCH = 3
    SAMPLE = 4  # the case is in the share that gets every test


@dataclass
class BatchDecisions:
    """For n cases and T tests: the policy's decisions, once the rules and the switch apply."""

    cases: Batch
    offer: Offer
    by_policy: PolicyDecisions
    order: Flags  # (n, T)
    label: Indices  # (n,) what the case gets if it stops and is not referred
    risk: Floats  # (n,) expected error cost of the policy's label
    refer: Flags  # (n,)
    waiting: Flags  # (n,) has open orders
    decided_by: Indices  # (n,) of `DecidedBy`
    rules: Flags  # (n, rules) those that made the decision

    @property
    def finished(self) -> Flags:
        finished: Flags = ~(self.order.any(axis=1) | self.waiting)
        return finished
