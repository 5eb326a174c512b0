"""What a user's `perform` function returns for a test."""

from collections.abc import Mapping, Sequence
from typing import Any

from probewise import errors


def performed_values(test: str, attributes: Sequence[str], performed: Any) -> dict[str, Any]:
    if not isinstance(performed, Mapping):
        if performed is not None and len(attributes) > 1:
            raise errors.InputError(
                f"{test} is a panel: return a mapping with {', '.join(attributes)}"
            )
        performed = dict.fromkeys(attributes, performed)
    if absent := [name for name in attributes if name not in performed]:
        raise errors.InputError(f"{test} gave no {', '.join(absent)}; None stands for unobtainable")
    return {name: None if value != value else value for name, value in performed.items()}  # NaN
