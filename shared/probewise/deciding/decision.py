"""One decision for one case, as the library and the service hand it out."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any


@dataclass(eq=False, repr=False)
class Decision:
    """One decision for one case.

    Attributes:
        order: The tests to run now. Empty when the case is finished or must wait.
        label: None until the case is finished, and when it is referred.
        referred: Whether a person should give the label.
        probabilities: Of each label, given what is known.
    """

    order: tuple[str, ...]
    label: Any
    referred: bool
    probabilities: dict[Any, float]
    _explain: Callable[["Decision"], dict[str, Any]] = field(kw_only=True)

    @property
    def finished(self) -> bool:
        return self.referred or self.label is not None

    @cached_property
    def reasons(self) -> dict[str, Any]:
        """The reasons as JSON data: a summary, the cost of stopping now, the best candidates."""
        return self._explain(self)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Decision) and self._fields() == other._fields()

    def __repr__(self) -> str:
        return "Decision(order={!r}, label={!r}, referred={!r}, probabilities={!r})".format(
            *self._fields()
        )

    def _fields(self) -> tuple[object, ...]:
        return self.order, self.label, self.referred, self.probabilities
