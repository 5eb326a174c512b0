"""The running totals behind the metrics, the overview and the spend report."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from functools import partial
from typing import Any

from sqlalchemy import Connection

from probewise.audit.terms import Terms
from probewise.cases import events
from probewise.cases.chain import Event
from probewise.cases.standing import Amounts, Group, has_saving
from probewise.cases.state import Case
from probewise.cases.tally import Before, ChargeKey, Charges, Tally
from probewise.store import scans, tables
from probewise.store.catalog import Catalog
from probewise.store.totals import BUCKETS

_MEASURED = {*BUCKETS, "http_requests"}  # times and traffic, which no event records
_ZERO = Decimal(0)


class TotalsCheck:
    def __init__(self, connection: Connection, terms: Terms) -> None:
        self._connection, self._terms = connection, terms
        self._catalog = Catalog(model_bytes=0)
        self._tally = Tally()
        self._least_avoided: dict[str, Decimal] = defaultdict(Decimal)
        self._most_avoided: dict[str, Decimal] = defaultdict(Decimal)

    def count(self, case: Case, history: Sequence[Event]) -> None:
        model = case.problem, case.model_version
        today_spend = partial(self._catalog.today_spend, self._connection, *model)
        self._tally.count(case, history, Before(), self._terms.bins[model], today_spend)
        if case.finished_at:
            least, most = self._avoided(case, history)
            self._least_avoided[case.problem] += least
            self._most_avoided[case.problem] += most

    def findings(self) -> Iterator[str]:
        """Once every case has been counted."""
        connection, tally = self._connection, self._tally
        charges = scans.sums(connection, tables.spend, ChargeKey._fields, Charges._fields)
        yield from _compare("the spend", tally.charges, charges)
        cases = scans.sums(connection, tables.case_totals, Group._fields, Amounts._fields)
        yield from _compare("the totals of cases", tally.cases, cases)

        tallies = scans.sums(connection, tables.tallies, ["name", "labels"], ["amount"])
        found = {
            (name, *labels): amount for (name, labels), amount in tallies if name not in _MEASURED
        }
        expected = {key: (amount,) for key, amount in tally.sums.items()}
        for problem, most in self._most_avoided.items():
            (amount,) = found.get(("spend_avoided", problem), (_ZERO,))
            nearest = min(max(amount, self._least_avoided[problem]), most)
            expected["spend_avoided", problem] = (nearest,)
        yield from _compare("the tally", expected, found.items())

    def _avoided(self, case: Case, history: Sequence[Event]) -> tuple[Decimal, Decimal]:
        """The least and the most that the case can have added to `spend_avoided`.

        They differ for a person's label, which names no revision and which only the first release
        always counted; and for a label that was taken back, perhaps before it was counted.
        """
        prices = self._terms.by_model[case.problem, case.model_version].prices
        changes = [event.data for event in history]
        at, label = next((i, c) for i, c in enumerate(changes) if isinstance(c, events.Labelled))
        if not label.automatic:
            return _ZERO, max(max(each.full_price for each in prices.values()) - label.spent, _ZERO)
        decision = next(c for c in reversed(changes[:at]) if isinstance(c, events.DecisionMade))
        avoided = max(prices[decision.revision].full_price - label.spent, _ZERO)
        has_stood = has_saving(case) and not any(
            isinstance(c, events.Referred) for c in changes[at:]
        )
        return avoided if has_stood else _ZERO, avoided


def _compare(
    title: str,
    expected: Mapping[Any, tuple[Any, ...]],
    found: Iterable[tuple[tuple[Any, ...], tuple[Any, ...]]],
) -> Iterator[str]:
    """A total that is absent is zero."""
    awaited = {tuple(map(str, key)): amounts for key, amounts in expected.items()}
    for key, amounts in found:
        wanted = awaited.pop(tuple(map(str, key)), (0,) * len(amounts))
        if tuple(amounts) != tuple(wanted):
            name = f"{title} for {_text(key)}"
            yield f"{name}: it has {_text(amounts)}, and the events give {_text(wanted)}"
    for key, wanted in awaited.items():
        if any(wanted):
            yield f"{title} for {_text(key)}: it is missing, and the events give {_text(wanted)}"


def _text(parts: Iterable[object]) -> str:
    texts = (f"{part.normalize():f}" if isinstance(part, Decimal) else str(part) for part in parts)
    return ", ".join(filter(None, texts))
