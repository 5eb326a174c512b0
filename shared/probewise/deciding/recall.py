"""Remembers a flow chart's decisions, so that a lone case need not go through the arrays.

Ordinary values matter only through the place in the chart to which they lead. So two cases get the
same decision if they are at the same place, and alike in all but those values. Any case with a
value that a safeguard, a rule or the label's definition could heed is decided afresh.
"""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import fields
from decimal import Decimal
from operator import attrgetter
from typing import Any, Protocol, runtime_checkable

import numpy as np

from probewise.deciding.batch import Known
from probewise.deciding.decision import Decision
from probewise.deciding.domain import Domain
from probewise.terms.problem import Problem

_MOST_KEPT = 1024
_OTHER_FIELDS = attrgetter(*(field.name for field in fields(Known)[1:]))


@runtime_checkable
class HasPlaces(Protocol):
    def place_of(self, values: Mapping[int, float]) -> int:
        """Find where exact values lead. They are numbers or category codes, by column."""


class Recall:
    def __init__(self, problem: Problem, domain: Domain, decider: HasPlaces) -> None:
        self._decider, self._kept = decider, dict[Hashable, tuple[Any, ...]]()
        rules = (*problem.all_rules, *problem.defining_rules)
        heeded = {condition.attribute for rule in rules for condition in rule.when}
        ranges = domain.accepted(problem).T.tolist()
        self._numbers: dict[str, tuple[int, float, float]] = {}
        self._categories: dict[tuple[str, str], tuple[int, int]] = {}
        for column, (name, attribute) in enumerate(problem.attributes.items()):
            if name in heeded:
                continue
            if not attribute.categories:
                self._numbers[name] = column, ranges[column][0], ranges[column][1]
            for code in np.flatnonzero(domain.categories[column, : len(attribute.categories)]):
                self._categories[name, attribute.categories[code]] = column, int(code)

    def decide(self, case: Known, afresh: Callable[[Known], Decision]) -> Decision:
        """Give the decision that `afresh` would give. Its reasons are worked out when read."""
        if (key := self._key(case)) is None:
            return afresh(case)
        if (kept := self._kept.get(key)) is None:
            if len(self._kept) >= _MOST_KEPT:
                self._kept.clear()
            decision = afresh(case)
            self._kept[key] = (
                decision.order,
                decision.label,
                decision.referred,
                dict(decision.probabilities),
            )
            return decision
        (order, label, referred, probabilities), values = kept, dict(case.values)
        return Decision(
            order,
            label,
            referred,
            dict(probabilities),
            _explain=lambda given: afresh(Known(values, *key[2:]))._explain(given),  # noqa: SLF001
        )

    def _key(self, case: Known) -> tuple[Any, ...] | None:
        """Return the place, the attributes and then the case's other fields, or else None."""
        values: dict[int, float] = {}
        for name, raw in case.values.items():
            if isinstance(raw, str) and (name, raw) in self._categories:
                column, code = self._categories[name, raw]
                values[column] = code
            elif name in self._numbers and (isinstance(raw, float) or type(raw) is int):
                column, low, high = self._numbers[name]
                if not (low <= raw <= high and abs(raw) < 1e300):
                    return None
                values[column] = float(raw)
            else:
                return None
        others = (
            part if part is None or isinstance(part, int | float | Decimal) else frozenset(part)
            for part in _OTHER_FIELDS(case)
        )
        return self._decider.place_of(values), frozenset(values), *others
