"""What every use case works on: one transaction, on behalf of one caller."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from sqlalchemy import Connection

from probewise.cases.administration import AdministrativeChange
from probewise.cases.archived import case_of
from probewise.cases.history.chain import Event
from probewise.cases.state import Case
from probewise.config.settings import Settings
from probewise.errors import UnauthenticatedError, UnavailableError
from probewise.store import archived, cases, events, keys, problems
from probewise.store.access import Caller, Scope
from probewise.store.backlog import Backlog
from probewise.store.catalog import Catalog
from probewise.store.rows import ProblemRow, StoredCase
from probewise.terms.problem import Problem


@dataclass(frozen=True, slots=True)
class UnitOfWork:
    connection: Connection
    catalog: Catalog
    caller: Caller
    settings: Settings
    backlog: Backlog | None = None  # if the caller can be told to come back later

    def problem(self, name: str) -> ProblemRow:
        """Fetch a problem by its name.

        What is out of the caller's reach is not found, just like what does not exist.
        """
        return problems.get(self.connection, self.caller.scope, name)

    def case(self, case_id: str) -> StoredCase:
        """Fetch a case. An archived one is read from the archive."""
        stored = cases.get(self.connection, self.caller.scope, case_id)
        return replace(stored, case=self.whole(stored.case)) if stored.case.archived else stored

    def case_or_summary(self, case_id: str) -> StoredCase:
        """Fetch a case for a purpose that its summary serves too, should the archive be away."""
        stored = cases.get(self.connection, self.caller.scope, case_id)
        return self.whole_where_possible([stored])[0] if stored.case.archived else stored

    def whole(self, case: Case) -> Case:
        """Return the case itself or, for the summary of an archived one, all of that case."""
        return (
            self._unfolded(case, archived.history(self.settings, case)) if case.archived else case
        )

    def whole_where_possible(self, found: Sequence[StoredCase]) -> list[StoredCase]:
        """Read the archived cases among `found`. One that cannot be read gets `archive_fault`."""
        summaries = [each for each in found if each.case.archived]
        histories = archived.read(self.settings, [each.case for each in summaries])
        by_id = {
            stored.case.id: replace(stored, archive_fault=str(history))
            if isinstance(history, UnavailableError)
            else replace(stored, case=self._unfolded(stored.case, history))
            for stored, history in zip(summaries, histories, strict=True)
        }
        return [by_id.get(each.case.id, each) for each in found]

    def _unfolded(self, summary: Case, history: list[Event]) -> Case:
        return replace(case_of(history, self.terms), archived=summary.archived)

    def terms(self, problem: str, revision: int) -> Problem:
        return self.catalog.problem(self.connection, problem, revision)

    def terms_in_use(self, scope: Scope) -> dict[str, Problem]:
        """Return the terms of the active model of each problem that is not retired."""
        listed = problems.listing(self.connection, scope)
        found = {each.name: self.terms(each.name, each.revision) for each in listed}
        return {name: terms for name, terms in found.items() if not terms.retired}

    def check_backlog(self, problem: str) -> None:
        if self.backlog:
            self.backlog.check(self.connection, problem)

    def record(self, change: AdministrativeChange) -> Event:
        """Append a change to the administrative history.

        The caller's key is checked again, so that no event of it follows its revocation.
        """
        events.lock_administration(self.connection)
        if (name := self.caller.key_name) and not keys.is_valid(self.connection, name):
            raise UnauthenticatedError("the key has expired or been revoked")
        return events.append_administrative(self.connection, change, self.caller.actor)
