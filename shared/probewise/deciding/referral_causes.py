"""Why a case goes to a person. docs/reference/referrals.md explains each cause."""

from typing import Literal

ReferralCause = Literal[
    "held-result",
    "invalid-value",
    "unusual-value",
    "missing-value",
    "missing-test",
    "risk",
    "policy",
    "rule",
    "switch",
    "changed-result",
    "verdict",
    "error",
]

MENDABLE: tuple[ReferralCause, ...] = (
    "held-result",
    "invalid-value",
    "unusual-value",
    "missing-value",
    "missing-test",
)
"""The causes that a result or a confirmation can remove, after which the case goes on."""
