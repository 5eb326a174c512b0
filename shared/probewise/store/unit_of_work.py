"""What every use case works on: one transaction, on behalf of one caller."""

from dataclasses import dataclass

from sqlalchemy import Connection

from probewise.cases.administration import AdministrativeChange
from probewise.cases.history.chain import Event
from probewise.config.settings import Settings
from probewise.errors import UnauthenticatedError
from probewise.store import cases, events, keys, problems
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
        return cases.get(self.connection, self.caller.scope, case_id)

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
