"""What a label rests on, and what a case waits for, in words that every page and message share."""

from collections.abc import Sequence
from typing import Literal

Basis = Literal["measured", "predicted"]
"""Whether the test that defines the label has given it, or was skipped."""

BASIS_TEXTS: dict[Basis, str] = {"measured": "measured", "predicted": "predicted, not measured"}


def label_text(label: str | None, basis: Basis | None) -> str:
    """Write a label with its basis, as in "replete (predicted, not measured)"."""
    return f"{label} ({BASIS_TEXTS[basis]})" if label and basis else label or ""


def waiting_text(attributes: Sequence[str]) -> str:
    return f"Wait for {', '.join(attributes)}, which will come without an order."
