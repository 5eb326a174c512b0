"""Which cases are old enough to count. Otherwise a slow test would seem not to have been run."""

from collections.abc import Sequence

import numpy as np

_SETTLED = 0.99  # of the cases have had their last result
_MINUTE, _DAY = 60, 86_400


def settling_seconds(waits: Sequence[float]) -> int:
    """Find the age by which nearly all cases had their last result, in whole minutes."""
    return int(np.quantile(waits or [0], _SETTLED, method="higher")) // _MINUTE * _MINUTE


def may_go_on(age_seconds: float, label: str | None) -> bool:
    """Tell whether today's practice may still be at work on a case, which it never announces."""
    return label is None and age_seconds < _DAY
