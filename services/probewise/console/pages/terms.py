"""A problem's terms. A change is sent twice: for its preview, and then with a reason."""

from collections.abc import Mapping
from datetime import UTC, datetime, tzinfo
from functools import partial
from typing import Any

from fastapi import Response

from probewise.api.call import Call
from probewise.api.guard import READERS, may
from probewise.config.zones import in_zone
from probewise.console import previews, term_words
from probewise.console.addresses import address
from probewise.console.formats import zone_of
from probewise.console.forms import Refusal, Submission, Submit, typed_percentage, typed_values
from probewise.console.guard import console_router
from probewise.console.notices import MODES, Notice, mode_text
from probewise.console.render import page, redirect
from probewise.errors import InputError
from probewise.store.unit_of_work import UnitOfWork
from probewise.terms.amendment import amended
from probewise.terms.money import to_money
from probewise.terms.problem import OFF_SWITCHES
from probewise.usecases import problems

router = console_router()
_MOST_CHANGES = 50


@router.get("/terms", **may(*READERS))
def choose_problem(call: Call) -> Response:
    with call.read() as work:
        names = [*problems.terms_in_use(work)]
    return redirect(f"/terms/{names[0]}" if names else "/models")


@router.get("/terms/{name}", **may(*READERS))
def show_terms(call: Call, name: str, done: str = "") -> Response:
    with call.read() as work:
        problem = work.problem(name)
        terms, changes = work.terms(name, problem.revision), problems.changes(work, name)
        return page(
            call.request,
            "terms",
            notice=Notice("The change is in force.") if done else None,
            problem=problem,
            problems=sorted({*problems.terms_in_use(work), name}),
            terms=terms,
            zone=zone_of(terms),
            mode=mode_text(terms),
            modes=MODES,
            changes=[
                (each, list(term_words.differences(each.before, each.after)))
                for each in changes[:_MOST_CHANGES]
            ],
            earlier=len(changes[_MOST_CHANGES:]),
        )


@router.post("/terms/{name}", **may())
def amend(call: Submit, name: str) -> Response:
    def amend_and_show(work: UnitOfWork) -> Response:
        changes = _changes(call.form, zone_of(work.terms(name, work.problem(name).revision)))
        problems.amend(work, name, changes, _confirmed(work, call, name, changes))
        return redirect(address(f"/terms/{name}", done="yes"))

    return call.act(amend_and_show, or_show=lambda: show_terms(call, name))


@router.post("/terms/{name}/availability", **may("operator"))
def set_availability(call: Submit, name: str) -> Response:
    test, is_available = call.form["test"], bool(call.form["available"])

    def mark_and_show(work: UnitOfWork) -> Response:
        terms = work.terms(name, problems.lock_terms(work, name).revision)
        terms.test(test, "test")
        others = set(terms.unavailable) - {test}
        changes = {"unavailable": sorted(others if is_available else {*others, test})}
        reason = _confirmed(work, call, name, changes)
        problems.set_availability(work, name, test, is_available, reason)
        return redirect(address(f"/terms/{name}", done="yes"))

    return call.act(mark_and_show, or_show=lambda: show_terms(call, name))


def _confirmed(work: UnitOfWork, call: Submission, name: str, changes: Mapping[str, Any]) -> str:
    """Return the reason, if this very change to these very terms has been previewed."""
    problem, form = problems.lock_terms(work, name), call.form
    old = work.terms(name, problem.revision)
    new = amended(old, changes)
    differences = list(term_words.differences(old, new))
    if not differences:
        raise Refusal(remarks=["That would change nothing."])
    effects = partial(previews.effects, work, problem, old, new)
    return previews.confirmed_reason(work, form, problem.revision, differences, effects)


def _changes(form: Mapping[str, str], zone: tzinfo) -> dict[str, Any]:
    if "retired" in form:
        return {"retired": bool(form["retired"])}
    if "mode" in form:
        return {"mode": form["mode"], "mode_until": _until(form, zone)}
    if "fully_tested_share" in form:
        return {"fully_tested_share": typed_percentage(form, "fully_tested_share")}
    prices, fees, errors = typed_values(form, "price:"), typed_values(form, "fee:"), {}
    for field in [*(f"price:{name}" for name in prices), *(f"fee:{name}" for name in fees)]:
        try:
            to_money(form[field] or 0)
        except InputError as error:
            errors[field] = error.message
    if errors:
        raise Refusal(errors)
    return {
        "prices": {name: text for name, text in prices.items() if text},
        "fees": {name: text for name, text in fees.items() if text},
    }


def _until(form: Mapping[str, str], zone: tzinfo) -> datetime | None:
    if form["mode"] not in OFF_SWITCHES or not form["mode_until"]:
        return None
    try:
        until = datetime.fromisoformat(form["mode_until"])
    except ValueError:
        raise InputError("is not a date and a time", field="mode_until") from None
    until = in_zone(until, zone, "mode_until")
    if until <= datetime.now(UTC):
        raise InputError("has passed already", field="mode_until")
    return until
