"""Turns a typed result into a message, once it is sure to mean what the typist saw.

A form can be older than what it is about. Where the case has moved on, the typist is told how, and
chooses.
"""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from probewise.cases.history.story import value_text
from probewise.console import barcodes
from probewise.console.formats import moment, zone_of
from probewise.console.forms import Choice, Refusal, typed_values
from probewise.deciding.model import Model
from probewise.errors import InputError
from probewise.intake.messages import ResultMessage
from probewise.store.ids import digest
from probewise.store.unit_of_work import UnitOfWork
from probewise.terms.money import amount_text
from probewise.terms.problem import Problem
from probewise.usecases import cases, entries, models, orders, results
from probewise.usecases.entries import Entry, stamp_of
from probewise.usecases.orders import OrderProgress

_Form = Mapping[str, str]
KEEP = Choice("Keep what is there", "keep")


def value_errors(terms: Problem, typed: Mapping[str, str]) -> dict[str, str]:
    """Check all the typed values at once, and return the errors by field."""
    errors = {}
    for name, text in typed.items():
        try:
            ResultMessage(values={name: text}).results(terms)
        except InputError as error:
            errors[f"value:{name}"] = error.message
    return errors


def filled_in(form: _Form) -> dict[str, str]:
    return {name: text for name, text in typed_values(form).items() if text}


def check_values(work: UnitOfWork, model: Model, form: _Form) -> None:
    typed = filled_in(form)
    if errors := value_errors(model.problem, typed):
        link = barcodes.look_up_link(form[next(iter(errors))]) if len(errors) == 1 else None
        raise Refusal(errors, link=link)
    read = ResultMessage(values=dict(typed)).results(model.problem) if typed else []
    barcodes.ask_about_doubts(work, model, read, form)


def scanned_barcode(work: UnitOfWork, terms: Problem, form: _Form) -> str | None:
    """Return the barcode, if all that the form holds is a case's barcode that cannot be a value."""
    typed = filled_in(form)
    if len(typed) != 1 or not value_errors(terms, typed):
        return None
    (text,) = typed.values()
    return text if barcodes.is_reference(work, text) else None


def enter_result(work: UnitOfWork, order_id: str, form: _Form) -> str:
    """Enter a form's result for an order, and return what was done as `notices.DEEDS` names it."""
    entered = entries.lock(work, orders.get_order(work, order_id).case_id).values
    (progress,) = orders.progress_of(work, [orders.get_order(work, order_id)])
    has_others = progress.is_open and filled_in(form).keys() & progress.missing
    if form["leave"] or (form["keep"] and not has_others):
        return "keep"
    values = _values_to_send(work, models.model_of_case(work, work.case(progress.case.id)), form)
    taken = {n: entered[n] for n in values if n in entered and n not in progress.missing}
    stamp = digest(*map(stamp_of, taken.values()))
    if taken and not form["keep"] and stamp not in (form["correct"], form["retest"]):
        raise _already_entered(progress, taken, values, stamp)
    if not (taken or progress.is_open or form["anyway"]):
        raise _no_longer_wanted(progress, was_run=not form["unobtainable"])
    station = progress.order.station
    if progress.is_open and station not in (None, work.caller.key_name, form["claimed_by"]):
        raise _claimed(progress)

    def post(names: list[str], **more: Any) -> None:
        if names:
            message = {"order_id": order_id, "values": {name: values[name] for name in names}}
            results.post_result(work, message | more)

    post([name for name in values if name not in taken])
    if form["correct"]:
        reason = "Chosen in place of the value that was entered first."
        post(list(taken), status="corrected", id=new_id(form), reason=reason)
    elif form["retest"]:
        post(list(taken), id=new_id(form), observed_at=datetime.now(UTC).isoformat())
    return "correct" if form["correct"] else "result"


def change_value(work: UnitOfWork, case_id: str, form: _Form) -> str:
    """Correct or withdraw the value that counts. Neither is charged."""
    if form["keep"]:
        return "keep"
    name, field = form["attribute"], f"value:{form['attribute']}"
    entry = entries.lock(work, case_id).values.get(name)
    button = "withdraw" if form["withdraw"] else "replace"
    check_unchanged(work, case_id, entry, name, form, button)
    stored = cases.get_case(work, case_id)
    if form["withdraw"] and form[field]:
        raise Refusal({field: "Clear this to withdraw the value, or choose Correct to store it."})
    errors = {} if form["reason"] else {"reason": "Give a reason."}
    if not (form["withdraw"] or form[field]):
        errors[field] = "Type the right value, or choose Withdraw."
    if errors:
        raise Refusal(errors)
    check_values(work, models.model_of_case(work, stored), form)
    barcodes.refuse_as_reason(work, form["reason"])
    # A withdrawal that quotes the value spares the other attempts.
    value = stored.case.values.get(name) if form["withdraw"] else form[field]
    message = {
        "case_id": case_id,
        "values": {name: value},
        "status": "withdrawn" if form["withdraw"] else "corrected",
        "id": new_id(form),
        "reason": form["reason"],
    }
    results.post_result(work, message)
    return "withdraw" if form["withdraw"] else "correct"


def check_unchanged(
    work: UnitOfWork,
    case_id: str,
    entry: Entry | None,
    what: str,
    form: _Form,
    button: str = "replace",
) -> None:
    """Refuse a form if the entry has changed since the form was shown.

    `seen` is the stamp of the entry that the form was shown with. `button` overrules it.
    """
    stamp = stamp_of(entry)
    if entry and form["seen"] and stamp not in (form["seen"], form[button]):
        choices = [KEEP, Choice("Go on with mine", button, stamp)]
        terms = cases.terms_of(work, cases.get_case(work, case_id))
        raise Refusal(remarks=[entry_text(what, entry, terms)], choices=choices, status=409)


def _values_to_send(work: UnitOfWork, model: Model, form: _Form) -> dict[str, str | None]:
    fields, typed = typed_values(form), filled_in(form)
    if form["unobtainable"] and typed:
        advice = "Clear this to mark it as unobtainable, or choose Save to store it."
        raise Refusal({f"value:{name}": advice for name in typed})
    if form["unobtainable"] and fields:
        return dict.fromkeys(fields)
    if not typed:
        raise Refusal({f"value:{next(iter(fields), '')}": "Type a value, or choose Unobtainable."})
    check_values(work, model, form)
    return dict(typed)


def _already_entered(
    progress: OrderProgress,
    taken: Mapping[str, Entry],
    values: Mapping[str, str | None],
    stamp: str,
) -> Refusal:
    remarks = [entry_text(name, entry, progress.terms) for name, entry in taken.items()]
    if None in values.values() or progress.is_case_cancelled:
        return Refusal(remarks=remarks, choices=[KEEP], status=409)
    has_others = progress.is_open and len(values) > len(taken)
    choices = [KEEP._replace(text=f"{KEEP.text}, and save my others") if has_others else KEEP]
    mine = ResultMessage(values={name: values[name] for name in taken}).results(progress.terms)
    if all(value_text(each.value) == taken[each.attribute].text for each in mine):
        remarks.append("That is what you typed. To record a second run, order the test again.")
    else:
        price = amount_text(progress.terms.tests[progress.order.test].price)
        choices += [
            Choice("Correct it to mine, at no charge", "correct", stamp),
            Choice(f"Mine is a retest, at {price}", "retest", stamp),
        ]
    return Refusal(remarks=remarks, choices=choices, status=409)


def _claimed(progress: OrderProgress) -> Refusal:
    order, zone = progress.order, zone_of(progress.terms)
    until = moment(order.leased_until, zone)
    return Refusal(
        remarks=[f"{order.station} has claimed this order until {until}, and may be running it."],
        choices=[
            Choice("Leave it to them", "leave"),
            Choice("Save mine", "claimed_by", str(order.station)),
        ],
        status=409,
    )


def _no_longer_wanted(progress: OrderProgress, *, was_run: bool) -> Refusal:
    if progress.is_case_cancelled:
        remarks = ["The case has been cancelled, so a result no longer counts."]
    else:
        is_replaced = any(each.test == progress.order.test for each in progress.case.open_orders)
        again = ", and the test has been ordered again" if is_replaced else ""
        remarks = [f"The order is {progress.ending}{again}."]
    choices = [KEEP._replace(text="Leave it out")]
    if was_run:
        remarks.append("You can still record the result. The test is then charged.")
        choices.append(Choice("Record it anyway", "anyway"))
    return Refusal(remarks=remarks, choices=choices, status=409)


def entry_text(what: str, entry: Entry, terms: Problem) -> str:
    zone = zone_of(terms)
    why = f" Reason: {entry.reason}" if entry.reason else ""
    return f"At {moment(entry.time, zone)}, {entry.actor} entered {what}: {entry.text}.{why}"


def new_id(form: _Form) -> str:
    """Derive a result's id from its form.

    Without an id, a value that the case has had before would be taken for a stale copy.
    """
    return f"console-{digest(*(f'{name}={text}' for name, text in form.items() if text))}"
