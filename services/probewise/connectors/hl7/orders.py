"""What a lab system's orders do here: a new one opens a case, and a cancelled one ends an order."""

from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime

from probewise.connectors.delivery import Group, deliver
from probewise.connectors.hl7.acknowledgements import Note, notes_on
from probewise.connectors.hl7.lookup import Lookup
from probewise.connectors.hl7.reflex import ReflexOrders
from probewise.connectors.hl7.structure import OrderGroup
from probewise.errors import ConflictError
from probewise.intake.coded import Observation
from probewise.intake.openings import is_recent
from probewise.store.rows import StoredCase
from probewise.store.unit_of_work import UnitOfWork
from probewise.usecases import cases, orders
from probewise.wording import quoted

OTHER_PATIENT = Note("passed over a patient whose age or sex the problem does not allow")
_CANCELLED = "The lab system has cancelled its order."


class Ordering:
    """The handling of the orders in one message."""

    def __init__(self, work: UnitOfWork, lookup: Lookup) -> None:
        self._work, self._lookup = work, lookup
        self.reflex = ReflexOrders(work, lookup)
        self.has_acted = False

    def open_case(self, group: OrderGroup, number: int) -> list[Note]:
        """Open the case that a new order asks for. The orders of one sample share its case."""
        if self._lookup.our_order_ids(group):
            return [Note("passed over an order of our own")]
        problem = self._lookup.problem_ordered(group)
        if problem is None:
            return self._why_no_case(group)
        if self.reflex.excludes(group, problem):
            return [OTHER_PATIENT]
        reference = self._lookup.reference(group, problem)
        if reference is None:
            return [Note("the order has no name that the problem's match_by allows", "101")]
        # They are sent twice: to wait for the case, and so count before its first decision; and
        # then to learn what became of them.
        details = [
            replace(each, reference=reference, names={}) for each in group.as_details(number)
        ]
        holder = self._lookup.holder(group, problem)
        if not holder:
            deliver(self._work, details, problem)
        self.has_acted = True
        joins = holder and self._joins(holder, group)
        if not joins and (notes := self._open(group, problem, reference)):
            return notes
        return notes_on(deliver(self._work, details, problem))

    def open_for_results(self, group: OrderGroup) -> list[Note]:
        """Open the case of results whose order is in a problem's `opened_by`, unless it has one.

        A case that was cancelled before any of these results came does not count.
        """
        problem = self._lookup.problem_opened_by(group)
        reference = problem and self._lookup.reference(group, problem)
        if not (problem and reference) or self.reflex.excludes(group, problem):
            return []
        if holder := self._lookup.holder(group, problem):
            terms = cases.terms_of(self._work, holder)
            sent = {each.attribute(terms) for each in group.as_results(0).observations}
            if not cases.is_or_will_be_cancelled(self._work, holder):
                return []
            case = self._work.whole(holder.case) if holder.archive_fault else holder.case
            if not sent.isdisjoint({*case.attempts, *case.values}):
                return []
        return self._open(group, problem, reference)

    def close(self, group: OrderGroup, number: int) -> tuple[list[Group], list[Note]]:
        """Handle a cancelled order, and return results that mark what it lacks as unobtainable.

        An order that is not open is left alone: a result would have it charged.
        """
        ids, notes = self._lookup.our_order_ids(group), []
        if not ids and (problem := self._lookup.problem_named(group)):
            return [], self._cancel_case(group, self._lookup.holder(group, problem))
        if not ids and (problem := self._lookup.problem_opened_by(group)):
            notes = self._cancel_opening_order(group, problem)
        if not (ids or any(self._lookup.tests_coded(group))):
            return [], notes
        found = [
            order
            for order in self._lookup.orders_named(group)
            if ids or not self.reflex.is_outside_order(group, order.problem, order.test)
        ]
        if not (ids or found) and self._lookup.reflex_tests(group):
            self.has_acted = True
            return [], notes
        if ids and not found:
            return [], [Note(f"there is no order {quoted(group.order_numbers[0])}", "204")]
        lacking = [n for p in orders.progress_of(self._work, found) if p.is_open for n in p.missing]
        if not lacking:
            return [], [*notes, Note("the cancelled order is not open")]
        blanks = [
            Observation(codes=[name], status="unobtainable") for name in dict.fromkeys(lacking)
        ]
        results = group.as_results(number)
        identity = [*results.identity, "cancelled"]
        return [replace(results, observations=blanks, doubts={}, identity=identity)], notes

    def take_refusal(self, group: OrderGroup, reason: str) -> list[Note]:
        """End the order of ours that the lab will not run, without a charge."""
        found = self._lookup.orders_named(group)
        if not found:
            is_ours = self._lookup.our_order_ids(group) or not self._lookup.is_unfiltered
            return [Note("the refused order is none of ours", "204")] if is_ours else []
        self.has_acted = True
        orders.refuse(self._work, found, reason)
        return []

    def refuse_control(self, group: OrderGroup) -> list[Note]:
        """Refuse an ORC-1 that neither places nor cancels an order, or else pass it over."""
        is_ours = self._lookup.our_order_ids(group) or self._lookup.problem_ordered(group)
        lists_earlier_results = group.control in ("PR", "")
        if lists_earlier_results or (self._lookup.is_unfiltered and not is_ours):
            return []
        why = f"ORC-1 is {quoted(group.control)}; only new and cancelled orders are taken"
        return [Note(why, "103")]

    def _open(self, group: OrderGroup, problem: str, reference: str) -> list[Note]:
        identity = [*group.identity, problem, reference]
        receipt = cases.open_or_hold(self._work, problem, reference, identity)
        return list(map(Note.of, receipt.errors))

    def _why_no_case(self, group: OrderGroup) -> list[Note]:
        """Answer a new order that opens no problem's case."""
        tests = set(self._lookup.tests_coded(group))
        is_outside_order = bool(tests) and tests == set(self._lookup.reflex_tests(group))
        self.has_acted |= is_outside_order
        if is_outside_order or self._lookup.is_unfiltered:
            return []
        if self._lookup.stated_problem:
            return [Note("passed over an order that is not in the problem's opened_by")]
        return [Note("name the problem in OBR-4, or in PROBEWISE_MLLP_PROBLEM or ?problem=", "103")]

    def _joins(self, holder: StoredCase, group: OrderGroup) -> bool:
        """Tell whether a new order belongs to the case that its sample has, and opens no other.

        A physician may add a test to a sample whose reflex case has ended, and an order may come
        after its results. But long afterwards, an order that opens cases is for another sample.
        """
        case, terms = holder.case, self._lookup.terms_in_force(holder.case.problem)
        if cases.is_or_will_be_cancelled(self._work, holder):
            return False
        is_watched = case.shadow and not terms.is_reflex and is_recent(self._work, case)
        if case.status in ("deciding", "waiting") or is_watched:
            return True
        if not terms.is_reflex or self._lookup.problem_named(group):
            return False
        age = datetime.now(UTC) - datetime.fromisoformat(case.opened_at)
        return any(self._lookup.reflex_tests(group)) or age.total_seconds() < terms.known_deadline

    def _cancel_opening_order(self, group: OrderGroup, problem: str) -> list[Note]:
        """Cancel the case of an order in `opened_by`. A measured label does not rest on that order.

        Whoever may open such a case may cancel it, until it has ordered a test or had a label.
        """
        holder = self._lookup.holder(group, problem)
        if not holder or holder.case.basis == "measured":
            return [Note("the cancelled order has no case that rests on it")]
        is_unused = not (holder.case.orders or holder.case.finished_at)
        return self._cancel_case(group, holder, is_unused=is_unused)

    def _cancel_case(
        self, group: OrderGroup, holder: StoredCase | None, *, is_unused: bool = False
    ) -> list[Note]:
        if not holder:
            return [Note("no case was opened for this order", "204")]
        if mix_up := self.reflex.mix_up(group, holder):
            return mix_up
        if not (is_unused or self._work.caller.may_cancel_cases):
            return [Note("cancelling a case needs a key with the role operator", "207")]
        self.has_acted = True
        with suppress(ConflictError):  # it is cancelled already
            cases.cancel(self._work, holder.case.id, _CANCELLED)
        return []
