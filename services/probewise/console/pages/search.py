"""Searching cases, and the queues of those that need a person."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import tzinfo
from itertools import chain
from typing import NamedTuple, get_args

from fastapi import Response

from probewise.api.call import Call
from probewise.api.guard import READERS, may
from probewise.api.paging import parsed
from probewise.api.routes.cases import Filters
from probewise.cases.state import Status
from probewise.console.addresses import pager
from probewise.console.formats import zone_of
from probewise.console.forms import refuse
from probewise.console.guard import console_router
from probewise.console.periods import Period
from probewise.console.render import page, redirect
from probewise.errors import InputError
from probewise.store.ids import as_case_id
from probewise.store.rows import CaseSearch, StoredCase, ValueSearch
from probewise.store.unit_of_work import UnitOfWork
from probewise.terms.problem import Problem
from probewise.terms.subgroups import subgroup_values
from probewise.usecases import cases, problems
from probewise.wording import unknown, validated

router = console_router()
_PAGE = 50
_FIELDS = ("reference", "problem", "status", "label", "outcome", "missed", "test", *Period._fields)


class Queue(NamedTuple):
    newest: list[StoredCase]
    total: int


@router.get("/cases", **may(*READERS))
def search(call: Call) -> Response:
    """Show the cases that match the search form.

    It also takes the API's other filters, which its form then keeps.
    """
    given = {name: text.strip() for name, text in call.request.query_params.items() if text.strip()}
    if case_id := as_case_id(given.get("reference", "")):
        return redirect(f"/cases/{case_id}")
    found, pages = None, None
    with call.read() as work:
        terms = problems.terms_in_force(work)
        chosen = terms.get(given.get("problem", ""))
        within = problems.terms_of_every_model(work, given["problem"] if chosen else None).values()
        zone = zone_of(chosen) if chosen else call.request.state.zone
        try:
            wanted, before = _wanted(given, zone, chosen), parsed(given.get("after"), as_case_id)
        except InputError as error:
            refuse(call.request, "search", given, error)
        else:
            found = cases.summaries(work, wanted, before=before, limit=_PAGE + 1)
            found, last = found[:_PAGE], found[_PAGE - 1].case.id if len(found) > _PAGE else None
            place = cases.place(work, wanted, before, _PAGE)
            pages = pager("/cases", given, place, len(found), last)
    return page(
        call.request,
        "cases",
        found=found,
        given=given,
        others={name: text for name, text in given.items() if name not in (*_FIELDS, "after")},
        problems=list(terms),
        labels=_options(given, ("label", "outcome"), (each.labels for each in within)),
        tests=_options(given, ("test",), (each.tests for each in within)),
        zone=zone,
        statuses=get_args(Status),
        pager=pages,
    )


def _options(
    given: Mapping[str, str], fields: Iterable[str], of_models: Iterable[Iterable[str]]
) -> list[str]:
    """List what the models have, and what is asked for, so that the form shows the true filter."""
    return sorted({*chain(*of_models), *(given[field] for field in fields if field in given)})


def _wanted(given: Mapping[str, str], zone: tzinfo, terms: Problem | None) -> CaseSearch:
    period = Period.between(given)
    wanted = validated(
        Filters, {k: v for k, v in given.items() if k not in (*Period._fields, "subgroup")}
    ).search()
    return replace(
        wanted,
        value=_subgroup(given["subgroup"], terms) if "subgroup" in given else None,
        reference=None,
        reference_contains=wanted.reference or wanted.reference_contains,
        opened_from=period.start(zone) or wanted.opened_from,
        opened_before=period.end(zone) or wanted.opened_before,
    )


def _subgroup(name: str, terms: Problem | None) -> ValueSearch:
    if terms is None:
        raise InputError("needs a problem", field="subgroup")
    known = {
        f"{attribute} {subgroup}": ValueSearch(attribute, among)
        for attribute, cuts in terms.subgroups.items()
        for subgroup, among in subgroup_values(terms.attributes[attribute], cuts).items()
    }
    if name not in known:
        raise unknown("subgroup", name, known, "subgroup")
    return known[name]


@router.get("/review", **may(*READERS))
def review(call: Call) -> Response:
    with call.read() as work:
        return page(
            call.request,
            "review",
            live="/review",
            referred=_queue(work, CaseSearch(status="referred", flagged=False)),
            flagged=_queue(work, CaseSearch(flagged=True)),
            set_aside=_queue(work, CaseSearch(set_aside=True)),
        )


def _queue(work: UnitOfWork, wanted: CaseSearch) -> Queue:
    return Queue(
        cases.summaries(work, wanted, limit=_PAGE), cases.place(work, wanted, None, 0).total
    )
