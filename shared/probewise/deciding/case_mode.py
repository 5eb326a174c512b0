"""The ways in which one case can be decided otherwise than the problem's terms say."""

from typing import Literal

CaseMode = Literal["order-everything", "plan"] | None
"""A station orders everything while it cannot trust its terms. A tester's log follows the plan."""
