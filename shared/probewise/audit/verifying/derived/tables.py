"""All that the database holds besides events, seals, models and definitions."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from sqlalchemy import Connection

from probewise.audit.record import StoredChain
from probewise.audit.verifying.administration import Administration
from probewise.audit.verifying.derived import rows
from probewise.audit.verifying.derived.feed import FeedCheck, Reinstated
from probewise.audit.verifying.derived.totals import TotalsCheck
from probewise.audit.verifying.terms import TermsCheck
from probewise.audit.verifying.unit_records import CheckedHistory
from probewise.cases.archived import summary_of
from probewise.cases.totals.tally import Tally


@dataclass
class Expected:
    """What some cases' events lead one to expect of the tables that belong to no one case."""

    tally: Tally = field(default_factory=Tally)
    reinstated: Reinstated = field(default_factory=dict)

    def include(self, other: "Expected") -> None:
        self.tally.include(other.tally)
        self.reinstated |= other.reinstated


class DerivedTables:
    def __init__(
        self, connection: Connection, administration: Administration, terms: TermsCheck
    ) -> None:
        self._connection, self._administration = connection, administration
        self.feed = FeedCheck(connection, administration)
        self._totals = TotalsCheck(connection, terms)

    def faults_in(
        self, stored: StoredChain, history: CheckedHistory | None, expected: Expected
    ) -> list[tuple[int, str]]:
        """List the faults in the rows that are derived from a sound history, or from none."""
        assert stored.rows
        last, case = max(len(stored.bodies), 1), history.case if history else None
        if history and stored.archived:
            if stored.archived.bundle not in self._administration.archives:
                return [(last, "it is in a bundle of the archive that no event records")]
            case = summary_of(history.case, history.events, stored.archived)
        faults = [(last, fault) for fault in rows.case_faults(self._connection, stored.rows, case)]
        if history:
            self._totals.count(expected.tally, history)
            expected.reinstated |= self.feed.reinstated_by(history.case)
            faults += self.feed.faults_in(history.case, history.news, stored.rows.messages)
        elif stored.rows.messages:
            faults.append((last, "the feed has messages of it, and it has no history"))
        return faults

    def administrative_findings(self) -> Iterator[str]:
        return rows.administrative_findings(self._connection, self._administration)

    def findings_over_all_cases(self, expected: Expected, *, with_totals: bool) -> Iterator[str]:
        """Yield the faults that take every case to find. The totals need every one to be sound."""
        yield from rows.stray_references(self._connection)
        yield from rows.held_messages(self._connection, self._administration)
        yield from self.feed.other_findings(expected.reinstated)
        if with_totals:
            yield from self._totals.findings(expected.tally)
