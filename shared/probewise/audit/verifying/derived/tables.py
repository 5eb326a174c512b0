"""All that the database holds besides events, seals, models and definitions."""

from collections.abc import Iterator

from sqlalchemy import Connection

from probewise.audit.verifying.administration import Administration
from probewise.audit.verifying.derived import rows
from probewise.audit.verifying.derived.feed import FeedCheck
from probewise.audit.verifying.derived.totals import TotalsCheck
from probewise.audit.verifying.terms import TermsCheck
from probewise.audit.verifying.unit_records import CheckedHistory
from probewise.store.scans import ChainRows


class DerivedTables:
    def __init__(
        self, connection: Connection, administration: Administration, terms: TermsCheck
    ) -> None:
        self._connection, self._administration = connection, administration
        self.feed = FeedCheck(connection, administration)
        self._totals = TotalsCheck(connection, terms)

    def faults_in(self, stored: ChainRows, history: CheckedHistory | None) -> list[tuple[int, str]]:
        """List the faults in the rows that are derived from a sound history, or from none."""
        last, case = max(len(stored.events), 1), history.case if history else None
        faults = [(last, fault) for fault in rows.case_faults(self._connection, stored, case)]
        if history:
            self._totals.count(history)
            faults += self.feed.faults_in(history.case, history.news, stored.messages)
        elif stored.messages:
            faults.append((last, "the feed has messages of it, and it has no history"))
        return faults

    def other_findings(self, *, with_totals: bool) -> Iterator[str]:
        """Yield the faults that belong to no one case.

        Call this once every case has been checked. The totals are known only if all were sound.
        """
        yield from rows.other_findings(self._connection, self._administration)
        yield from self.feed.other_findings()
        if with_totals:
            yield from self._totals.findings()
