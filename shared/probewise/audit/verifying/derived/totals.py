"""The running totals behind the metrics, the overview and the spend report."""

from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal
from functools import partial
from typing import Any

from sqlalchemy import Connection

from probewise.audit.verifying.terms import TermsCheck
from probewise.audit.verifying.unit_records import CheckedHistory
from probewise.cases.totals.standing import CaseAmounts, TotalsGroup
from probewise.cases.totals.tally import Before, ChargeKey, Charges, Tally
from probewise.store import scans, tables
from probewise.store.catalog import Catalog
from probewise.store.totals import BUCKETS

_MEASURED = {*BUCKETS, "http_requests"}  # times and traffic, which no event records


class TotalsCheck:
    def __init__(self, connection: Connection, terms: TermsCheck) -> None:
        self._connection, self._terms = connection, terms
        self._catalog = Catalog(model_bytes=0)

    def count(self, tally: Tally, history: CheckedHistory) -> None:
        case, _, news, compact = history
        model = case.problem, case.model_version
        compare_spend = partial(self._catalog.compared_spend, self._connection, *model)
        tally.count(case, news, Before(), self._terms.bins[model], compare_spend, compact)

    def findings(self, tally: Tally) -> Iterator[str]:
        """Yield the stored totals that are wrong, given the tally of every case."""
        connection = self._connection
        charges = scans.sums(connection, tables.spend, ChargeKey._fields, Charges._fields)
        yield from _compare("the spend", tally.charges, charges)
        cases = scans.sums(connection, tables.case_totals, TotalsGroup._fields, CaseAmounts._fields)
        yield from _compare("the totals of cases", tally.cases, cases)

        tallies = scans.sums(connection, tables.tallies, ["name", "labels"], ["amount"])
        found = {
            (name, *labels): amount for (name, labels), amount in tallies if name not in _MEASURED
        }
        expected = {key: (amount,) for key, amount in tally.sums.items()}
        yield from _compare("the tally", expected, found.items())


def _compare(
    title: str,
    expected: Mapping[Any, tuple[Any, ...]],
    found: Iterable[tuple[tuple[Any, ...], tuple[Any, ...]]],
) -> Iterator[str]:
    """Yield the totals that differ from those expected. A total that is absent is zero."""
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
