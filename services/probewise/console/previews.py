"""What a change of terms would do, in sentences, for a manager to read before making it."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from decimal import Decimal

from probewise.api.shapes import Because
from probewise.console import barcodes
from probewise.console.formats import zone_of
from probewise.console.forms import Choice, Refusal
from probewise.console.notices import broken_limits
from probewise.console.periods import named_periods
from probewise.console.term_words import differences
from probewise.deciding.batch import Known
from probewise.store.ids import digest
from probewise.store.rows import ModelRow, OrderSearch, ProblemRow, SpendRow
from probewise.store.unit_of_work import UnitOfWork
from probewise.terms.money import amount_text, mean_text
from probewise.terms.problem import Problem
from probewise.usecases import miss_rates, models, orders, problems, signatures, totals
from probewise.wording import counted, validated


def confirmed_reason(
    work: UnitOfWork,
    form: Mapping[str, str],
    revision: int,
    changes: Sequence[str],
    effects: Callable[[], Iterable[str]],
) -> str:
    """Return the form's reason, if this very change to this very revision has been previewed."""
    stamp = digest(str(revision), *changes)
    is_confirmed = form["confirm"] == stamp
    lack = barcodes.why_no_reason(work, form["reason"]) if is_confirmed else None
    if is_confirmed and not lack:
        return validated(Because, {"reason": form["reason"]}).reason
    is_outdated = form["confirm"] not in ("", stamp)
    raise Refusal(
        {"reason": lack} if lack else {},
        remarks=[
            *(["This is no longer the change that was previewed."] if is_outdated else []),
            *changes,
            *effects(),
        ],
        choices=[Choice("Make this change", "confirm", stamp)],
        status=200,
        is_preview=True,
    )


def confirm_model(
    work: UnitOfWork, form: Mapping[str, str], before: ProblemRow, model: ModelRow, said: str
) -> None:
    """Refuse what has just let cases follow a model, unless that very change has been previewed."""
    old = work.terms(before.name, before.revision)
    row = models.get_model(work, model.problem, model.version)
    new = problems.terms_to_revise(work, before.name)[row]
    switches = {"mode": old.mode, "live_share": old.live_share}  # `said` tells the live share
    differing = list(differences(old, new.replaced(**switches)))
    if row.version != before.active_model and not differing:
        differing = ["Its terms are those in force."]
    broken = broken_limits(miss_rates.limited_rates(work, row.problem, row.version, new))
    evidence = work.catalog.evidence(work.connection, row.problem, row.version)
    shown = evidence.sentences(new) if evidence and new.max_miss else []
    confirmed_reason(work, form, before.revision, [said, *broken, *differing], lambda: shown)


def effects(work: UnitOfWork, problem: ProblemRow, old: Problem, new: Problem) -> Iterator[str]:
    period = named_periods(datetime.now(zone_of(old)).date())["30-days"][1]
    figures = totals.by_problem(totals.cases_opened(work, *period))[problem.name]
    spend = figures.per_labelled_case(figures.spent["labelled"])
    lately = f"the {counted(figures.cases['labelled'], 'labelled case')} of the last 30 days"
    every_test = figures.against_every_test  # it leaves out the values that come with a case
    full_spend = every_test.baseline_per_case if every_test.cases else new.full_price

    if new.full_price != old.full_price:
        prices = amount_text(new.full_price), amount_text(old.full_price)
        yield "Every test together costs {}, in place of {}.".format(*prices)
    if (new.tests, new.fees) != (old.tests, old.fees):
        charges = totals.spend_by_day(work, problem.name, *period)
        was, will_be = (_priced(charges, terms) for terms in (old, new))
        yield (
            f"The tests of the last 30 days cost {amount_text(was)} at the present prices, and "
            f"{amount_text(will_be)} at the new ones. Open orders keep their quote."
        )
    if down := sorted({*new.unavailable} - {*old.unavailable}):
        waiting = orders.count(work, OrderSearch(problem=problem.name, tests=down))
        yield f"This cancels {counted(waiting, 'open order')}. Those cases are planned again."
    if new.retired and not old.retired:
        yield "No more cases open, and stations test no more units. Open cases go on."
    if new.off_switch != old.off_switch:
        yield "Open cases follow from their next decision."
    if not new.off_switch and (old.off_switch or new.live_share_in_force > old.live_share_in_force):
        yield from broken_limits(
            miss_rates.limited_rates(work, problem.name, problem.active_model, new)
        )
    if new.live_share_in_force != old.live_share_in_force:
        yield "This is for new cases. Open ones go on as they began."
    active = models.get_model(work, problem.name, problem.active_model)
    before, after = (
        signatures.approvals(signatures.signatures_of(work, active, t)) for t in (old, new)
    )
    if after < before:
        yield "The model's signatures will no longer be current."
    if new.mode == "order-everything" != old.mode and figures.cases["labelled"]:
        yield f"A case then costs {mean_text(full_spend)}; {lately} cost {mean_text(spend)}."
    if new.share_in_force != old.share_in_force and figures.cases["labelled"]:
        # Cases that are fully tested already are part of `spend`.
        more = Decimal(new.share_in_force - old.share_in_force) * (full_spend - spend)
        more /= Decimal(1 - old.share_in_force) or 1
        yield f"That comes to about {mean_text(more, signed=True)} a case, going by {lately}."
    yield from _effects_on_the_model(work, problem.name, new)


def _effects_on_the_model(work: UnitOfWork, name: str, new: Problem) -> Iterator[str]:
    model = models.active_model(work, name)
    before, after = (
        each.decide([Known({})])[0].reasons["summary"] for each in (model, model.under(new))
    )
    if before != after:
        yield f"A case without values now starts: {before} It would then start: {after}"
    elif not new.known:  # such a case would only wait
        yield f"A case without values starts as before: {before}"
    evidence = model.miss_rate_evidence
    if evidence and evidence.changed_terms(new) and not evidence.changed_terms(model.problem):
        yield "The evidence for the maximum miss rate will no longer be current."


def _priced(charges: list[SpendRow], terms: Problem) -> Decimal:
    """Price the charges under `terms`, without the tests and fees that only earlier models had."""
    prices = {name: test.price for name, test in terms.tests.items()}
    amounts = (
        row.charges * (terms.fees if row.kind == "fee" else prices).get(row.name, Decimal(0))
        for row in charges
    )
    return sum(amounts, Decimal(0))
