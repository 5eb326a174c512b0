"""Conditional requests: those that create, or update, only if the stored Observations allow it."""

from collections.abc import Iterable
from dataclasses import dataclass
from urllib.parse import parse_qsl

from probewise.connectors.fhir.elements import Identifier
from probewise.errors import ConflictError, InputError
from probewise.store.ids import digest
from probewise.store.rows import ObservationRow


class PreconditionError(ConflictError):
    """A request's condition does not hold. FHIR answers that with 412."""


@dataclass(frozen=True)
class Criteria:
    """A search that names one Observation, by its id or by an identifier."""

    field: str  # where the request states it
    id: str | None = None
    identifier: str | None = None  # as a digest

    @classmethod
    def parse(cls, query: str, field: str) -> "Criteria":
        """Read a query. Other parameters are refused, since ignoring one would widen it."""
        parameters = parse_qsl(query.rpartition("?")[2], keep_blank_values=True)
        name, token = parameters[0] if len(parameters) == 1 else ("", "")
        if name not in ("identifier", "_id") or "," in token or not token.rpartition("|")[2]:
            raise InputError("must be identifier=SYSTEM|VALUE or _id=ID, and no more", field=field)
        return cls(field, id=token) if name == "_id" else cls(field, identifier=digest(token))

    def match_among(self, rows: Iterable[ObservationRow]) -> ObservationRow | None:
        found = [row for row in rows if row.id == self.id or self.identifier in row.identifiers]
        if len(found) > 1:
            raise PreconditionError("matches more than one Observation", field=self.field)
        return next(iter(found), None)


@dataclass(frozen=True)
class Conditions:
    if_none_exist: Criteria | None = None  # nothing is stored if an Observation matches
    target: Criteria | None = None  # the Observation to update, in place of an id
    if_match: str = ""  # the versions, one of which the Observation must have
    if_none_match: str = ""  # the versions that it must not have

    def __bool__(self) -> bool:
        return bool(self.criteria or self.if_match or self.if_none_match)

    @property
    def criteria(self) -> list[Criteria]:
        return [each for each in (self.if_none_exist, self.target) if each]

    def check_version(self, stored: ObservationRow | None) -> None:
        """Raise unless the stored Observation, or the lack of one, is what the request expects."""
        if self.if_match and not _has_version(stored, self.if_match):
            raise PreconditionError("If-Match (ifMatch): this is not the Observation's version")
        if self.if_none_match and _has_version(stored, self.if_none_match):
            raise PreconditionError("If-None-Match (ifNoneMatch): there is such an Observation")


def search_keys(identifiers: Iterable[Identifier]) -> list[str]:
    """List a digest of each token by which a search can name one of these identifiers."""
    stated = (each for each in identifiers if each.value)
    return sorted(
        {digest(t) for each in stated for t in (f"{each.system}|{each.value}", each.value)}
    )


def _has_version(stored: ObservationRow | None, tags: str) -> bool:
    named = {tag.strip().removeprefix("W/").strip('"') for tag in tags.split(",")}
    return stored is not None and not named.isdisjoint(["*", str(len(stored.versions))])
