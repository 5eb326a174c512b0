"""The questions that a held message must pass before it counts, as a typed result does."""

from collections.abc import Mapping, Sequence
from decimal import Decimal

from probewise.cases.inputs import Result
from probewise.console import barcodes
from probewise.console.entering import KEEP, entry_text
from probewise.console.forms import Choice, Refusal
from probewise.store.ids import digest
from probewise.store.unit_of_work import UnitOfWork
from probewise.terms.money import amount_text
from probewise.usecases import cases, entries, models
from probewise.usecases.entries import stamp_of


def check_resubmitted(
    work: UnitOfWork, case_id: str, sent: Sequence[Result], form: Mapping[str, str]
) -> None:
    """Refuse a held message that was just taken in, if a value is in doubt, or its case has one.

    The refusal takes it back. `sent` are its results.
    """
    if not (sent := [result for result in sent if result.status != "preliminary"]):
        return
    stored = cases.get_case(work, case_id)
    barcodes.ask_about_doubts(work, models.model_of_case(work, stored), sent, form)
    earlier = dict(entries.lock(work, case_id).results[: -len(sent)])
    names = {result.attribute for result in sent}
    taken = {n: entry for n, entry in earlier.items() if n in names and entry.text != "withdrawn"}
    stamp = digest(*map(stamp_of, taken.values()))
    if not taken or stamp in (form["correct"], form["retest"]):
        return
    terms = cases.terms_of(work, stored)
    choices = [Choice("Correct it to this, at no charge", "correct", stamp)]
    if tests := {terms.cheapest_test_for(name) for name in taken.keys() - {*terms.known}}:
        price = amount_text(sum((terms.tests[test].price for test in tests), Decimal(0)))
        choices.append(Choice(f"Use it as sent; a retest costs {price}", "retest", stamp))
    remarks = [entry_text(name, entry, terms) for name, entry in taken.items()]
    if len(taken) == len(names):
        choices.insert(0, KEEP._replace(text=f"{KEEP.text}, and discard this"))
    else:
        remarks.append("To keep what is there, empty that value here.")
    raise Refusal(remarks=remarks, choices=choices, status=409)
