"""What a lab system's orders do here: a new one opens a case, and a cancelled one ends an order."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

from probewise.connectors.delivery import Group, deliver, with_full_order_ids
from probewise.connectors.hl7.acknowledgements import Note, notes_on
from probewise.connectors.hl7.structure import OrderGroup
from probewise.errors import ConflictError
from probewise.intake.coded import Observation
from probewise.store.ids import split_order_id
from probewise.store.rows import ModelRow, OrderRow, OrderSearch, StoredCase
from probewise.store.unit_of_work import UnitOfWork
from probewise.terms.problem import Problem
from probewise.terms.values import folded
from probewise.usecases import cases, orders, problems
from probewise.wording import quoted

_MOST_ORDERS = 1000
_CANCELLED = "The lab system has cancelled its order."


class Ordering:
    """The handling of the orders in one message.

    `problem` is the one that the transport names, if any.
    """

    def __init__(self, work: UnitOfWork, problem: str | None, *, is_unfiltered: bool) -> None:
        self._work, self._problem, self._is_unfiltered = work, problem, is_unfiltered
        self.has_acted = False

    def open_case(self, group: OrderGroup, number: int, groups: Sequence[OrderGroup]) -> list[Note]:
        """Open the case that a new order asks for. The orders of one sample share its case."""
        if self._our_order_ids(group):
            return [Note("passed over an order of our own")]
        problem = self._problem_ordered(group)
        if problem is None and self._is_unfiltered:
            return []
        if problem is None:
            return [
                Note("name the problem in OBR-4, or in PROBEWISE_MLLP_PROBLEM or ?problem=", "103")
            ]
        reference = self._reference(group, problem, groups)
        if reference is None:
            return [Note("the order has no name that the problem's match_by allows", "101")]
        # They are sent twice: to wait for the case, and so count before its first decision; and
        # then to learn what became of them.
        details = [
            replace(each, reference=reference, names={}) for each in group.as_details(number)
        ]
        holders = self._holders(problem, reference)
        if not holders:
            deliver(self._work, details, problem)
        self.has_acted = True
        ordered = self._ordered_by_others(problem, reference, groups)
        if holders and self._joins(holders[0], group):
            cases.note_outside_order(self._work, holders[0], ordered)
        elif notes := self._open(group, problem, reference, ordered):
            return notes
        return notes_on(deliver(self._work, details, problem))

    def open_for_results(self, group: OrderGroup, groups: Sequence[OrderGroup]) -> list[Note]:
        """Open the case of results whose order is in a problem's `opened_by`, unless it has one."""
        problem = self._problem_opened_by(group)
        reference = problem and self._reference(group, problem, groups)
        if not (problem and reference) or self._holders(problem, reference):
            return []
        return self._open(group, problem, reference, [])

    def close(self, group: OrderGroup, number: int) -> tuple[list[Group], list[Note]]:
        """Handle a cancelled order, and return results that mark what it lacks as unobtainable.

        An order that is not open is left alone: a result would have it charged.
        """
        ids = self._our_order_ids(group)
        if not ids and (problem := self._problem_named(group)):
            return [], self._cancel_case(group, problem)
        if not (ids or any(self._tests_coded(group))):
            return [], []
        found = self._orders_named(group)
        if not (ids or found) and self._cancel_outside_order(group):
            return [], []
        if ids and not found:
            return [], [Note(f"there is no order {quoted(group.order_numbers[0])}", "204")]
        lacking = [n for p in orders.progress_of(self._work, found) if p.is_open for n in p.missing]
        if not lacking:
            return [], [Note("the cancelled order is not open")]
        blanks = [
            Observation(codes=[name], status="unobtainable") for name in dict.fromkeys(lacking)
        ]
        results = group.as_results(number)
        identity = [*results.identity, "cancelled"]
        return [replace(results, observations=blanks, doubts={}, identity=identity)], []

    def take_refusal(self, group: OrderGroup, reason: str) -> list[Note]:
        """End the order of ours that the lab will not run, without a charge."""
        found = self._orders_named(group)
        if not found:
            is_ours = self._our_order_ids(group) or not self._is_unfiltered
            return [Note("the refused order is none of ours", "204")] if is_ours else []
        self.has_acted = True
        orders.refuse(self._work, found, reason)
        return []

    def refuse_control(self, group: OrderGroup) -> list[Note]:
        """Refuse an ORC-1 that neither places nor cancels an order, or else pass it over."""
        is_ours = self._our_order_ids(group) or self._problem_ordered(group)
        lists_earlier_results = group.control in ("PR", "")
        if lists_earlier_results or (self._is_unfiltered and not is_ours):
            return []
        why = f"ORC-1 is {quoted(group.control)}; only new and cancelled orders are taken"
        return [Note(why, "103")]

    @cached_property
    def _terms(self) -> dict[ModelRow, Problem]:
        return problems.terms_of_every_model(self._work, self._problem)

    def _terms_in_force(self, problem: str) -> Problem:
        return self._work.terms(problem, self._work.problem(problem).revision)

    def _open(
        self, group: OrderGroup, problem: str, reference: str, ordered: Sequence[str]
    ) -> list[Note]:
        identity = [*group.identity, problem, reference]
        receipt = cases.open_or_hold(self._work, problem, reference, identity, ordered)
        return list(map(Note.of, receipt.errors))

    def _joins(self, holder: StoredCase, group: OrderGroup) -> bool:
        """Tell whether a new order belongs to the case that its sample has, and opens no other.

        A physician may add a test to a sample whose reflex case has ended. Its result then counts.
        """
        if holder.case.status in ("deciding", "waiting"):
            return True
        is_added = self._terms_in_force(holder.case.problem).is_reflex
        return is_added and holder.case.status != "cancelled" and not self._problem_named(group)

    def _ordered_by_others(
        self, problem: str, reference: str, groups: Sequence[OrderGroup]
    ) -> list[str]:
        """List the tests of a reflex problem that a message orders for one sample."""
        terms = self._terms_in_force(problem)
        return [
            test
            for group in (groups if terms.is_reflex else ())
            if group.control == "NW" and self._reference(group, problem, groups) == reference
            for owner, test in self._tests_coded(group)
            if owner == problem and test in terms.tests and not self._our_order_ids(group)
        ]

    def _cancel_outside_order(self, group: OrderGroup) -> bool:
        """Tell reflex cases that a test which someone else has ordered will not come, if any."""
        told = False
        for problem, test in set(self._tests_coded(group)):
            if self._terms_in_force(problem).is_reflex:
                for case in self._holders(problem, self._reference(group, problem, [group]) or ""):
                    cases.note_outside_order(self._work, case, [test], is_cancelled=True)
                    told = self.has_acted = True
        return told

    def _our_order_ids(self, group: OrderGroup) -> list[str]:
        names = with_full_order_ids(self._work, group.as_results(0)).names["order"]
        return [name for name in names if split_order_id(name)]

    def _orders_named(self, group: OrderGroup) -> list[OrderRow]:
        """Find our orders that a group names: by their ids, or else by its sample and OBR-4."""
        if keys := list(filter(None, map(split_order_id, self._our_order_ids(group)))):
            wanted = OrderSearch(keys=keys, statuses=())
        else:
            names = [*group.specimen_names, *group.order_numbers]
            tests = set(self._tests_coded(group))
            wanted = OrderSearch(samples=names, problems_tests=tests, statuses=())
        return orders.search(self._work, wanted, limit=_MOST_ORDERS)

    def _problem_named(self, group: OrderGroup) -> str | None:
        names = {model.problem for model in self._terms}
        alike = {folded(name): name for name in names}
        named = (code if code in names else alike.get(folded(code)) for code in group.service_codes)
        return next(filter(None, named), None)

    def _problem_ordered(self, group: OrderGroup) -> str | None:
        """Name the problem that an order is for, if any.

        On an unfiltered feed, an order must be for the problem or for one of its tests.
        """
        stated = self._problem or self._work.caller.scope.sole_problem
        is_for_it = not self._is_unfiltered or any(self._tests_coded(group))
        named = self._problem_named(group) or self._problem_opened_by(group)
        return named or (stated if is_for_it else None)

    def _problem_opened_by(self, group: OrderGroup) -> str | None:
        """Name the one problem that has OBR-4 in its `opened_by`, if there is just one."""
        codes = set(map(folded, group.service_codes))
        found = [
            model.problem
            for model, terms in self._terms.items()
            if model.active and not codes.isdisjoint(map(folded, terms.opened_by))
        ]
        return found[0] if len(found) == 1 else None

    def _tests_coded(self, group: OrderGroup) -> Iterator[tuple[str, str]]:
        """The problems and tests that OBR-4 stands for."""
        codes = set(map(folded, group.service_codes))
        for model, terms in self._terms.items():
            attribute = Observation(codes=group.service_codes).attribute(terms)
            for name, test in terms.tests.items():
                own = {folded(name), folded(terms.code_of(name))}
                if codes & own or test.attributes == (attribute,):
                    yield model.problem, name

    def _reference(
        self, group: OrderGroup, problem: str, groups: Sequence[OrderGroup]
    ) -> str | None:
        match_by = self._terms_in_force(problem).match_by
        # A message often names its one specimen only after its last order.
        specimens = {each.specimen_names[0] for each in groups if each.specimen_names}
        specimen = group.specimen_names or (list(specimens) if len(specimens) == 1 else [])
        names = specimen * ("specimen" in match_by) + group.order_numbers * ("order" in match_by)
        return next(iter(names), None)

    def _holders(self, problem: str, reference: str) -> list[StoredCase]:
        found = cases.holding_references(self._work, [reference])
        return [cases.get_case(self._work, case.id) for case in found if case.problem == problem]

    def _cancel_case(self, group: OrderGroup, problem: str) -> list[Note]:
        holders = self._holders(problem, self._reference(group, problem, [group]) or "")
        if not holders:
            return [Note("no case was opened for this order", "204")]
        if not self._work.caller.may_cancel_cases:
            return [Note("cancelling a case needs a key with the role operator", "207")]
        self.has_acted = True
        with suppress(ConflictError):  # it is cancelled already
            cases.cancel(self._work, holders[0].case.id, _CANCELLED)
        return []
