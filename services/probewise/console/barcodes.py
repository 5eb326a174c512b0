"""Keeps a barcode from becoming a value or a reason, where the browser has not noticed the scan."""

import re
from collections.abc import Iterator, Mapping

from probewise.cases.history.story import value_text
from probewise.console.addresses import address
from probewise.console.forms import Choice, Link, Refusal
from probewise.deciding.batch import Encoder, Known
from probewise.deciding.model import Model
from probewise.intake.messages import ResultMessage
from probewise.store.ids import digest
from probewise.store.unit_of_work import UnitOfWork
from probewise.usecases import cases
from probewise.wording import quoted

_SHORTEST = 4  # a shorter reference, such as a die's number, may well equal a true value
_LIKE_A_CODE = re.compile(r"0\d+|\d+[eE]\d{3,}|.*\d{8}.*")


def scan_address(barcode: str) -> str:
    return address("/scan", barcode=barcode)


def is_reference(work: UnitOfWork, text: str) -> bool:
    return bool(cases.holding_references(work, [text]))


def look_up_link(text: str) -> Link | None:
    """Offer a link for text that may be the barcode of a sample."""
    is_like_one = re.fullmatch(r"(?=.*\d)[\w./-]{3,200}", text)
    return Link(f"Look up {text} as a barcode", scan_address(text)) if is_like_one else None


def ask_about_doubts(
    work: UnitOfWork, model: Model, typed: Mapping[str, str], form: Mapping[str, str]
) -> None:
    """Refuse values that are implausible, until their typist has vouched for these very ones.

    That takes a button of its own, which neither Enter nor a further scan presses.
    """
    doubts = dict(_doubts(work, model, typed, form.get("scanned")))
    stamp = digest(*(part for name in doubts for part in (name, typed[name])))
    if doubts and form.get("vouched") != stamp:
        text = "It is the value" if len(doubts) == 1 else "They are the values"
        raise Refusal(
            {f"value:{name}": f"{quoted(typed[name])} {why}." for name, why in doubts.items()},
            choices=[Choice(text, "vouched", stamp)],
            link=look_up_link(typed[next(iter(doubts))]),
        )


def _doubts(
    work: UnitOfWork, model: Model, typed: Mapping[str, str], scanned: str | None
) -> Iterator[tuple[str, str]]:
    terms = model.problem
    numbers = {name: text for name, text in typed.items() if not terms.attributes[name].categories}
    long_enough = [text for text in numbers.values() if len(text) >= _SHORTEST]
    references = {case.reference for case in cases.holding_references(work, long_enough)}
    for name, text in numbers.items():
        if text in references:
            yield name, "is the barcode of a case"
        elif why := _why_implausible(model, name, text):
            yield name, why
        elif _LIKE_A_CODE.fullmatch(text):
            yield name, "is written like a barcode"
        elif text == scanned:
            yield name, "came as fast as a scan"


def _why_implausible(model: Model, name: str, text: str) -> str | None:
    """Doubt what the model would refer, or what lies beyond training's range by its whole width."""
    terms, domain = model.problem, model.domain
    [result] = ResultMessage(values={name: text}).results(terms)
    if domain is None or result.value is None:
        return None
    cells, column = Encoder(terms).batch([Known({name: result.value})]), terms.columns[name]
    (low, high), number = domain.seen[:, column].tolist(), cells.values[0, column]
    is_far = low < high and not 2 * low - high <= number <= 2 * high - low
    if not (is_far or domain.unusual(cells.values, cells.sides)[0, column]):
        return None
    seen = "" if domain.is_estimated else f", {value_text(low)} to {value_text(high)}"
    return f"is far outside the values of training{seen}"


def why_no_reason(work: UnitOfWork, reason: str) -> str | None:
    if not reason:
        return "Give a reason."
    is_a_barcode = re.fullmatch(r"\S*\d\S*", reason) or is_reference(work, reason)
    return (
        f"{quoted(reason)} looks like a barcode. Give the reason in words."
        if is_a_barcode
        else None
    )


def refuse_as_reason(work: UnitOfWork, reason: str) -> None:
    if reason and (why := why_no_reason(work, reason)):
        raise Refusal({"reason": why}, link=Link(f"Look up {reason}", scan_address(reason)))
