"""What a page says has happened, and the banners above every page.

A notice is worded from the case as it stands after the action, never from what the action meant.
"""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from probewise.cases.events import RequestIgnored, ResultRecorded
from probewise.cases.history.story import value_text
from probewise.console.formats import case_name, moment, zone_of
from probewise.deciding.basis import label_text
from probewise.deciding.miss_rate.monitor import MissRate
from probewise.store.rows import OrderSearch, ProblemRow, StoredCase
from probewise.store.unit_of_work import UnitOfWork
from probewise.terms.problem import Problem
from probewise.usecases import cases, miss_rates, orders
from probewise.usecases.entries import Entry
from probewise.wording import listed, percent

_RECENT_EVENTS = 1000
_MOST_VALUES = 4
DEEDS = {
    "result": "Saved for {}.",
    "correct": "Corrected for {}.",
    "withdraw": "Withdrawn for {}.",
    "keep": "Nothing of yours was stored for {}.",
    "label": "Label saved for {}.",
    "outcome": "Outcome saved for {}.",
    "order": "Ordered for {}.",
    "confirm": "Confirmed for {}.",
    "cancel": "Cancelled {}.",
    "retry": "Gave {} back to the workers.",
    "open": "Opened {}.",
    "resubmit": "The held message was used for {}.",
}
MODES = {
    "model": "The model decides",
    "shadow": "The model is in shadow, and cases follow today's practice",
    "order-everything": "Every case gets every test",
    "refer-everything": "Every case is referred to a person",
}


class Notice(NamedTuple):
    text: str
    is_warning: bool = False
    is_failure: bool = False
    offers_sign_in: bool = False


class Banner(NamedTuple):
    problem: str
    text: str


def notice_after(
    work: UnitOfWork, deed: str, stored: StoredCase, values: Mapping[str, Entry]
) -> Notice | None:
    """Write the notice that follows an action on a case.

    `deed` is what the caller has just done to the case, and `values` are those that it was about.
    """
    if deed not in DEEDS:
        return None
    name = case_name(stored.case)
    if values:
        name += f": {', '.join(values) if deed == 'withdraw' else _values_text(values)}"
    if deed == "cancel" and stored.status == "cancelled":
        return Notice(DEEDS[deed].format(name))
    if deed in ("outcome", "keep", "open", "retry") or stored.deciding:
        setbacks = []
    else:
        setbacks = _setbacks(work, stored)
    standing = _standing(stored)
    if setbacks:
        text = f"For {name}, something is noted but does not count. {' '.join(setbacks)}"
        return Notice(text if stored.status == "cancelled" else f"{text} {standing.text}", True)
    return standing._replace(text=f"{DEEDS[deed].format(name)} {standing.text}")


def _values_text(values: Mapping[str, Entry]) -> str:
    said = [
        f"{name} {entry.text}" if entry.text == value_text(None) else f"{name} = {entry.text}"
        for name, entry in values.items()
    ]
    return ", ".join(said[:_MOST_VALUES]) + (", and more" if said[_MOST_VALUES:] else "")


def _standing(stored: StoredCase) -> Notice:
    case = stored.case
    if stored.fault:
        return Notice(f"The workers have quarantined it: {stored.fault}", is_warning=True)
    if stored.deciding:
        return Notice("The decision is still to come.")
    if case.status == "cancelled":
        return Notice("It is cancelled.", is_warning=True)
    if case.shadow:
        return Notice("It is in shadow: go on as you do today.")
    if case.open_orders:
        return Notice(f"Next: {', '.join(order.test for order in case.open_orders)}.")
    if case.awaited:
        return Notice(f"It waits for {', '.join(case.awaited)}.")
    if case.status == "referred":
        return Notice(f"It is referred, and has no label. {case.summary}", is_warning=True)
    label = label_text(case.label, case.basis)
    if case.flagged:
        return Notice(f"It is labelled {label}, and flagged for review.", is_warning=True)
    return Notice(f"It is labelled {label}, and needs no more tests.")


def _setbacks(work: UnitOfWork, stored: StoredCase) -> list[str]:
    """Why the caller's latest input, or a part of it, has changed nothing."""
    after = max(stored.case.sequence - _RECENT_EVENTS, 0)
    recent = cases.history(work, stored.case.id, after=after, limit=_RECENT_EVENTS)
    own = [event for event in recent if event.actor == work.caller.actor]
    reasons = []
    for change in (event.data for event in own if event.time == own[-1].time):
        if isinstance(change, RequestIgnored):
            reasons.append(change.reason)
        elif isinstance(change, ResultRecorded) and change.effect == "none" and change.note:
            reasons.append(change.note)
    return list(dict.fromkeys(reasons))


def mode_text(terms: Problem) -> str:
    if terms.mode == "shadow" and (share := terms.live_share_in_force):
        return f"{percent(share)} of new cases follow the model, and the rest today's practice."
    if not terms.mode_until:
        return f"{MODES[terms.mode]}."
    return f"{MODES[terms.mode]} until {moment(terms.mode_until, zone_of(terms))}."


def banners_for(work: UnitOfWork, in_force: Mapping[ProblemRow, Problem]) -> list[Banner]:
    banners = []
    for problem, terms in in_force.items():
        if terms.retired and not orders.count(work, OrderSearch(problem=problem.name)):
            continue
        rates = miss_rates.limited_rates(work, problem.name, problem.active_model, terms)
        if sentences := [*broken_limits(rates), *_switches(terms)]:
            banners.append(Banner(problem.name, " ".join(sentences)))
    return banners


def broken_limits(rates: Iterable[MissRate]) -> list[str]:
    return [
        f"The model's limit is broken: it misses more than {percent(rate.limit or 0)} of the "
        f"{rate.outcome} cases."
        for rate in rates
        if rate.status == "broken"
    ]


def _switches(terms: Problem) -> Iterator[str]:
    if terms.mode != "model":
        yield f"The model is off. {mode_text(terms)}" if terms.off_switch else mode_text(terms)
    if terms.unavailable:
        yield f"Tests that are down: {listed(terms.unavailable, 3)}."
    if terms.reinstated:
        yield f"Brought back by the safety net: {listed(terms.reinstated, 3)}."
