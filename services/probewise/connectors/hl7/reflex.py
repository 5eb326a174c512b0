"""What only a reflex problem reads from a message: others' orders, and whom a sample is from."""

from collections.abc import Sequence

from probewise.connectors.hl7.acknowledgements import Note
from probewise.connectors.hl7.lookup import Lookup
from probewise.connectors.hl7.structure import OrderGroup
from probewise.errors import InputError
from probewise.intake.patients import is_excluded, refuse_another_patient
from probewise.store.rows import StoredCase
from probewise.store.unit_of_work import UnitOfWork
from probewise.terms.problem import Problem
from probewise.usecases import cases


class ReflexOrders:
    """The reflex problems' reading of one message."""

    def __init__(self, work: UnitOfWork, lookup: Lookup) -> None:
        self._work, self._lookup = work, lookup
        self._noted: set[tuple[str, str | None, str]] = set()  # problem, reference and test

    def note_outside_orders(self, groups: Sequence[OrderGroup]) -> list[Note]:
        """Note the tests that someone else has ordered or cancelled. The last word on each counts.

        `groups` place an order, cancel one, or say that one is under way.
        """
        notes: list[Note] = []
        are_cancelled: dict[tuple[str, str, str], bool] = {}
        for group in groups:
            for problem, test in self._lookup.reflex_tests(group):
                reference = self._lookup.reference(group, problem)
                if not reference or self._is_about_our_order(group, problem):
                    continue
                if mix_up := self.mix_up(group, self._lookup.holder(group, problem)):
                    notes += mix_up
                    self._noted.add((problem, reference, test))  # so that it ends no order of ours
                    continue
                are_cancelled[problem, reference, test] = group.is_cancelled
        for key, is_cancelled in are_cancelled.items():
            has_ended_one = cases.note_outside_order(self._work, *key, is_cancelled=is_cancelled)
            if has_ended_one or not is_cancelled:
                self._noted.add(key)
        return notes

    def is_outside_order(self, group: OrderGroup, problem: str, test: str) -> bool:
        """Tell whether a cancellation has been taken for that of someone else's order."""
        return (problem, self._lookup.reference(group, problem), test) in self._noted

    def mix_up(self, group: OrderGroup, holder: StoredCase | None) -> list[Note]:
        """Say so if the group's patient is not the one of its sample's case."""
        if holder and holder.archive_fault:
            return [Note(f"the sample's patient cannot be checked, since {holder.archive_fault}")]
        if holder:
            terms = cases.terms_of(self._work, holder)
            try:
                refuse_another_patient(group.about_the_patient(), terms, holder.case.values.get)
            except InputError as error:
                return [Note.of(error)]
        return []

    def is_for_other_patients(self, group: OrderGroup) -> bool:
        """Tell whether every problem that has a use for the group `excludes` it."""
        lookup = self._lookup
        if not any(_disallows(terms, group) for terms in lookup.terms.values()):
            return False
        sent = group.as_results(0).observations
        users = {problem for problem, _ in lookup.tests_coded(group)}
        users |= {m.problem for m, t in lookup.terms.items() if any(o.attribute(t) for o in sent)}
        users |= set(filter(None, [lookup.problem_ordered(group)]))
        return bool(users) and all(self.excludes(group, problem) for problem in users)

    def excludes(self, group: OrderGroup, problem: str) -> bool:
        """Tell whether a sample has no case, and gets none because of its patient's age or sex."""
        terms = self._lookup.terms_in_force(problem)
        if not _disallows(terms, group) or self._lookup.our_order_ids(group):
            return False
        found = cases.holding_references(self._work, self._lookup.names(group, problem))
        return all(case.problem != problem for case in found)

    def _is_about_our_order(self, group: OrderGroup, problem: str) -> bool:
        """Tell whether it has the id of our order, or tells how a test that we ordered gets on."""
        if self._lookup.our_order_ids(group):
            return True
        is_progress = not (group.is_cancelled or group.control == "NW")
        return is_progress and any(o.problem == problem for o in self._lookup.orders_named(group))


def _disallows(terms: Problem, group: OrderGroup) -> bool:
    """Tell whether a problem has `opened_by`, and does not allow the patient's age or sex."""
    return bool(terms.opened_by) and any(is_excluded(o, terms) for o in group.about_the_patient())
