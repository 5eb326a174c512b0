"""The decisions for a batch of cases, as arrays."""

from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

from probewise.deciding.arrays import Flags, Floats, Indices
from probewise.deciding.batch import Batch
from probewise.deciding.protocol import PolicyDecisions
from probewise.deciding.referral_causes import ReferralCause
from probewise.deciding.tariff import Offer


class DecidedBy(IntEnum):
    POLICY = 0
    RULE = 1
    BLOCKED_RULE = 2  # a rule requires a test that cannot be had
    SWITCH = 3
    SAMPLE = 4  # the case is in the share that gets every test
    MEASUREMENT = 5  # the test that defines the label has given it


class Doubts(NamedTuple):
    """What the safeguards have found in n cases. Each is a reason to refer its case."""

    held: Flags  # (n, A) attributes with a result that could not be used
    invalid: Flags  # (n, A) values that the problem does not allow
    unusual: Flags  # (n, A) values far outside those of training
    lacking: Flags  # (n, A) values in hand that are not there, and results that settle nothing
    missing: Flags  # (n, T) tests that are worth their price or required, and cannot be had
    savings: Floats  # (n, T) what those would save; NaN if the policy gives no estimate


@dataclass
class BatchDecisions:
    """The decisions for n cases and T tests, once the rules and the off switch apply."""

    cases: Batch
    offer: Offer
    by_policy: PolicyDecisions
    order: Flags  # (n, T)
    label: Indices  # (n,) what the case gets if it stops and is not referred
    risk: Floats  # (n,) expected error cost of the policy's label
    refer: Flags  # (n,)
    waiting: Flags  # (n,) has open orders, or awaits values
    decided_by: Indices  # (n,) of `DecidedBy`
    rules: Flags  # (n, rules) those that made the decision
    is_switched_off: bool  # the off switch refers every case
    required: Flags  # (n, T) the tests of the rules that apply
    owed: Flags | None = None  # (n, T) a program's tests that the case must have, and lacks
    doubts: Doubts | None = None

    @property
    def finished(self) -> Flags:
        finished: Flags = ~(self.order.any(axis=1) | self.waiting)
        return finished

    def cause(self, row: int) -> ReferralCause:
        """Say why the case in this row, which must be a referred one, is referred."""
        if self.is_switched_off:
            return "switch"
        if self.decided_by[row] == DecidedBy.BLOCKED_RULE:
            return "rule"
        if self.doubts and self.doubts.held[row].any():
            return "held-result"
        if self.doubts and self.doubts.invalid[row].any():
            return "invalid-value"
        if self.doubts and self.doubts.unusual[row].any():
            return "unusual-value"
        if self.doubts and self.doubts.lacking[row].any():
            return "missing-value"
        if self.doubts and self.doubts.missing[row].any():
            return "missing-test"
        is_by_policy = self.by_policy.refer is not None and self.by_policy.refer[row]
        return "policy" if is_by_policy else "risk"
