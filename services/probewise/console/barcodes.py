"""Keeps a barcode from becoming a value or a reason, where the browser has not noticed the scan."""

import re
from collections.abc import Mapping, Sequence

from probewise.cases.history.story import value_text
from probewise.cases.inputs import Result
from probewise.console.addresses import address
from probewise.console.forms import Choice, Link, Refusal
from probewise.deciding.batch import Encoder, Known
from probewise.deciding.model import Model
from probewise.store.ids import digest
from probewise.store.unit_of_work import UnitOfWork
from probewise.terms.values import Value
from probewise.usecases import cases
from probewise.wording import quoted

_SHORTEST = 4  # a shorter reference, such as a die's number, may well equal a true value
_LIKE_A_CODE = re.compile(r"0\d+|\d+[eE]\d{3,}|.*\d{8}.*")
_UNSURE = {  # as `scanner.js` reports it
    "fast": "came as fast as a scan",
    "early": "may lack what was typed before the page was ready",
    "scanned": "came after what looked like a scan. Check that it is whole, and for this sample",
}


def scan_address(barcode: str) -> str:
    return address("/scan", barcode=barcode)


def is_reference(work: UnitOfWork, text: str) -> bool:
    return bool(cases.holding_references(work, [text]))


def look_up_link(text: str, *, is_known: bool = False) -> Link | None:
    """Offer a link for text that is a sample's barcode, or more like one than like a slip."""
    is_like_one = re.fullmatch(r"0\d+|(?=.*\d)(?!-?\d*\.\d{1,4}$)[\w./ -]{6,200}", text)
    link = Link(f"Look up {text} as a barcode", scan_address(text))
    return link if is_known or is_like_one else None


def ask_about_doubts(
    work: UnitOfWork, model: Model, results: Sequence[Result], form: Mapping[str, str]
) -> None:
    """Refuse values that are in doubt, until their typist has vouched for these very ones.

    That takes a button of its own, which neither Enter nor a further scan presses.
    """
    values = {each.attribute: each.value for each in results if each.value is not None}
    typed = {name: form.get(f"value:{name}") or value_text(values[name]) for name in values}
    long_enough = [text for text in typed.values() if len(text) >= _SHORTEST]
    references = {case.reference for case in cases.holding_references(work, long_enough)}
    doubts = {}
    for name, text in typed.items():
        if not model.problem.attributes[name].categories:
            doubts[name] = (
                ("is the barcode of a case" if text in references else None)
                or _why_implausible(model, name, values[name])
                or ("is written like a barcode" if _LIKE_A_CODE.fullmatch(text) else None)
            )
    links = (look_up_link(typed[n], is_known=typed[n] in references) for n in doubts if doubts[n])
    unsure = _UNSURE.get(form.get("unsure", ""))
    asked = {name: why for name in typed if (why := doubts.get(name) or unsure)}
    stamp = digest(*(part for name in asked for part in (name, typed[name])))
    if asked and form.get("vouched") != stamp:
        text = "It is the value" if len(asked) == 1 else "They are the values"
        raise Refusal(
            {f"value:{n}": f"For {n}, {quoted(typed[n])} {why}." for n, why in asked.items()},
            choices=[Choice(text, "vouched", stamp)],
            link=next(filter(None, links), None),
        )


def _why_implausible(model: Model, name: str, value: Value) -> str | None:
    """Doubt what the model would refer, or what lies beyond training's range by its whole width."""
    terms, domain = model.problem, model.domain
    if domain is None:
        return None
    cells, column = Encoder(terms).batch([Known({name: value})]), terms.columns[name]
    (low, high), number = domain.seen[:, column].tolist(), cells.values[0, column]
    is_far = low < high and not 2 * low - high <= number <= 2 * high - low
    if not (is_far or domain.unusual(cells.values, cells.sides)[0, column]):
        return None
    seen = "" if domain.is_estimated else f", {value_text(low)} to {value_text(high)}"
    return f"is far outside the values of training{seen}"


def why_no_reason(work: UnitOfWork, reason: str) -> str | None:
    if not reason:
        return "Give a reason."
    words = [word for word in reason.split() if word.isalpha() and len(word) > 1]
    lacks_words = len(words) < (2 if reason.isupper() else 1)
    is_like_a_code = reason.isascii() and lacks_words and re.search(r"\d", reason)
    if is_like_a_code or is_reference(work, reason):
        return f"{quoted(reason)} looks like a barcode. Give the reason in words."
    return None


def refuse_as_reason(work: UnitOfWork, reason: str) -> None:
    if reason and (why := why_no_reason(work, reason)):
        raise Refusal({"reason": why}, link=Link(f"Look up {reason}", scan_address(reason)))
