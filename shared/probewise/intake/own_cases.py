"""Lets the results of today's practice open their own cases, while a problem is in shadow."""

from collections.abc import Mapping, Sequence

from probewise.intake import openings, results
from probewise.intake.addressed import AddressedResult
from probewise.intake.finder import attributes_in
from probewise.intake.messages import Address, OpeningByResult
from probewise.intake.stages import Handled, Incoming, Parsed
from probewise.store.access import ALL_PROBLEMS
from probewise.store.unit_of_work import UnitOfWork
from probewise.terms.problem import Problem


def with_own_cases(work: UnitOfWork, prepared: Sequence[Handled]) -> list[Handled]:
    """Open a case for each result that may have its own, and prepare those that waited again."""
    waiting = {place: each for place, each in enumerate(prepared) if each.awaits}
    if not waiting:
        return list(prepared)
    in_use = work.terms_in_use(ALL_PROBLEMS)
    wanted: dict[str, dict[str | None, Parsed]] = {}  # by problem and reference
    for each in waiting.values():
        if opening := _opening_for(each, in_use):
            incoming = Incoming(opening.kind, opening, each.incoming.sender)
            of_problem = wanted.setdefault(opening.problem, {})
            of_problem.setdefault(opening.reference, Parsed(incoming, opening))
    if not wanted:
        return list(prepared)
    for name in sorted(wanted):
        openings.open_cases(work, list(wanted[name].values()))
    again = [Parsed(each.incoming, each.message) for each in waiting.values() if each.message]
    found = dict(zip(waiting, results.prepare(work, again), strict=True))
    return [found.get(place, each) for place, each in enumerate(prepared)]


def _opening_for(waiting: Handled, in_use: Mapping[str, Problem]) -> OpeningByResult | None:
    """Make the opening for a result, if only one problem can be meant, and that is in shadow."""
    message, scope = waiting.message, waiting.incoming.sender.scope
    assert isinstance(message, Address)
    meant = [
        (name, terms, sent)
        for name, terms in in_use.items()
        if message.problem in (None, name) and scope.allows(name)
        if (sent := attributes_in(message, terms))
    ]
    if len(meant) != 1:
        return None
    [(name, terms, sent)] = meant
    names = message.names(terms.match_by)
    reference = next(iter([*names.of_sample, *names.others]), None)
    is_rehearsal = isinstance(message, AddressedResult) and message.rehearsal
    if not (reference and (is_rehearsal or _may_open(terms, sent))):
        return None
    return OpeningByResult(problem=name, reference=reference, rehearsal=is_rehearsal)


def _may_open(terms: Problem, sent: set[str]) -> bool:
    """With `opened_by`, a sample that has only a later test would have no case live either."""
    is_in_hand = not (terms.opened_by and terms.known) or not sent.isdisjoint(terms.known)
    return terms.live_share_in_force < 1 and is_in_hand
