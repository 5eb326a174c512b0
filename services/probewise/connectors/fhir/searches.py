"""Reads a search's parameters. Commas mean "or", and a repeated parameter means "and"."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from probewise.connectors.fhir.resources import REQUEST_STATUSES, SEARCHES
from probewise.errors import InputError
from probewise.store.ids import as_case_id, split_order_id
from probewise.store.rows import CaseSearch, OrderSearch
from probewise.store.unit_of_work import UnitOfWork
from probewise.terms.problem import Problem
from probewise.usecases import orders, problems
from probewise.wording import listed, quoted

_Found = TypeVar("_Found")
_PAGE, _LARGEST_PAGE = 100, 1000
_ABOUT_THE_ANSWER = ("_count", "_after", "_summary", "_total", "_totalMethod", "_format", "_pretty")
_FOR_SPECIMEN = ("specimen:identifier", "specimen.identifier", "specimen:Specimen")
_UNUSED_STATUSES = ("draft", "on-hold", "entered-in-error", "unknown")


class Token(NamedTuple):
    text: str
    system: str | None  # None for any
    code: str


@dataclass(frozen=True)
class Search:
    criteria: list[tuple[str, list[Token]]]
    count: int
    after: str | None
    wants_total: bool

    def allowed(
        self, name: str, meaning: Callable[[Token], Iterable[_Found | None]]
    ) -> set[_Found] | None:
        """Return what fits every use of this parameter, or None if it is not used."""
        uses = [
            {found for token in tokens for found in meaning(token) if found is not None}
            for each, tokens in self.criteria
            if each == name
        ]
        return set.intersection(*uses) if uses else None


def described(kind: str) -> list[dict[str, Any]]:
    """Describe a resource's search parameters for OpenAPI."""
    names = [
        *SEARCHES[kind],
        *_FOR_SPECIMEN[:1] * ("specimen" in SEARCHES[kind]),
        *_ABOUT_THE_ANSWER,
    ]
    return [{"name": name, "in": "query", "schema": {"type": "string"}} for name in names]


def parse(kind: str, query: Iterable[tuple[str, str]]) -> Search:
    """Parse the query of a FHIR search.

    A parameter that is not known is refused, since ignoring it would widen the search.
    """
    criteria, controls = [], {}
    for sent, value in query:
        name = "specimen" if sent in _FOR_SPECIMEN else sent
        if name in _ABOUT_THE_ANSWER:
            controls[name] = value
        elif name not in SEARCHES[kind]:
            raise InputError(f"is not one of {listed(SEARCHES[kind])}", field=sent[:60])
        elif value:
            criteria.append((name, _tokens(value)))
    count, summary = controls.get("_count") or str(_PAGE), controls.get("_summary") or "false"
    if not re.fullmatch("[0-9]{1,9}", count):
        raise InputError("must be a whole number, or 0 for the total alone", field="_count")
    if summary not in ("count", "false", "data"):
        raise InputError("must be count, false or data", field="_summary")
    size = 0 if summary == "count" else min(int(count), _LARGEST_PAGE)
    wants_total = size == 0 or controls.get("_total", "none") != "none"
    return Search(criteria, size, controls.get("_after"), wants_total)


def for_orders(work: UnitOfWork, search: Search) -> OrderSearch:
    statuses = search.allowed("status", _order_statuses)
    keys = search.allowed("_id", lambda token: [split_order_id(orders.full_id(work, token.code))])
    terms = problems.terms_of_every_model(work, None) if "code" in dict(search.criteria) else {}

    def tests(token: Token) -> Iterator[tuple[str, str]]:
        for model, each in terms.items():
            yield from (
                (model.problem, test) for test in each.tests if _has_code(token, each, test)
            )

    return OrderSearch(
        statuses=sorted(statuses or ()),
        keys=() if statuses == set() else keys,
        problems=search.allowed("category", _names),
        samples=search.allowed("specimen", _samples),
        case_ids=search.allowed("requisition", _case_ids),
        problems_tests=search.allowed("code", tests),
    )


def for_cases(search: Search) -> CaseSearch:
    return CaseSearch(
        ids=search.allowed("_id", _case_ids),
        problems=search.allowed("category", _names),
        samples=search.allowed("specimen", _samples),
    )


def _tokens(value: str) -> list[Token]:
    """Split a search value into tokens.

    A backslash makes the next comma, bar or backslash plain text.
    """

    def plain(text: str) -> str:
        return re.sub(r"\\([,|$\\])", r"\1", text)

    tokens = []
    for each in re.findall(r"(?:\\.?|[^,\\])+", value, re.DOTALL):
        split = re.fullmatch(r"((?:\\.|[^|\\])*)\|(.*)", each, re.DOTALL)
        system, code = (plain(split[1]), plain(split[2])) if split else (None, plain(each))
        tokens.append(Token(plain(each), system, code))
    return (
        tokens if value in (token.text for token in tokens) else [*tokens, Token(value, None, "")]
    )


def _names(token: Token) -> list[str]:
    """List the names that a token may stand for.

    Our names have no system, and may hold a bar or a comma.
    """
    return [token.text, token.code]


def _samples(token: Token) -> list[str]:
    return [*_names(token), re.sub(r"^(.*/)?Specimen/", "", token.code)]


def _case_ids(token: Token) -> list[str | None]:
    return [as_case_id(token.code)]


def _order_statuses(token: Token) -> list[str]:
    if token.code and token.code not in (*REQUEST_STATUSES.values(), *_UNUSED_STATUSES):
        raise InputError(f"{quoted(token.code)} is not a request's status", field="status")
    return [ours for ours, theirs in REQUEST_STATUSES.items() if theirs == token.code]


def _has_code(token: Token, terms: Problem, test: str) -> bool:
    """Tell whether a token names this test.

    Systems are compared where both the search and the problem give one.
    """
    system, _, code = terms.code_of(test).rpartition("|")
    if token.system is None:
        return token.text in (code, test)
    if not token.code:
        return token.system == system
    return token.code == code and system in (token.system, "")
