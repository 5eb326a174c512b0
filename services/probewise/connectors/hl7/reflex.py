"""What only a reflex problem reads from a message: others' orders, and whom a sample is from."""

from collections.abc import Sequence

from probewise.cases.events import ResultStatus
from probewise.connectors.delivery import Group, deliver
from probewise.connectors.hl7.acknowledgements import Note
from probewise.connectors.hl7.lookup import Lookup
from probewise.connectors.hl7.structure import OrderGroup
from probewise.intake.coded import Observation
from probewise.intake.patients import is_excluded
from probewise.store.unit_of_work import UnitOfWork
from probewise.usecases import cases


class ReflexOrders:
    """The reflex problems' reading of one message."""

    def __init__(self, work: UnitOfWork, lookup: Lookup) -> None:
        self._work, self._lookup = work, lookup

    def note_outside_order(
        self, group: OrderGroup, number: int, groups: Sequence[OrderGroup]
    ) -> list[Note]:
        """Tell a reflex case, also one that opens later, that someone else has ordered a test."""
        if self._lookup.our_order_ids(group):
            return []
        return [
            note
            for problem, test in self._lookup.reflex_tests(group)
            if (reference := self._lookup.reference(group, problem, groups))
            for note in self._send_status(group, number, problem, test, reference, "preliminary")
        ]

    def cancel_outside_order(self, group: OrderGroup, number: int) -> bool:
        """Tell reflex cases that a test which someone else has ordered will not come, if any."""
        for problem, test in self._lookup.reflex_tests(group):
            reference = self._lookup.reference(group, problem, [group])
            if holders := self._lookup.holders(problem, reference or ""):
                cases.cancel_outside_order(self._work, holders[0], test)
            elif reference:
                self._send_status(group, number, problem, test, reference, "withdrawn")
        return any(self._lookup.reflex_tests(group))

    def is_for_other_patients(self, group: OrderGroup, groups: Sequence[OrderGroup]) -> bool:
        """Tell whether a sample gets no case, because no problem allows its age or sex."""
        if not any(terms.opened_by for terms in self._lookup.terms.values()):
            return False
        sent, patient = group.as_results(0).observations, list(group.about_the_patient())
        users = {
            self._lookup.problem_ordered(group),
            *(problem for problem, _ in self._lookup.tests_coded(group)),
        }
        for model, terms in self._lookup.terms.items():
            if any(each.attribute(terms) for each in sent):
                users.add(model.problem)

        def excludes(problem: str) -> bool:
            terms = self._lookup.terms_in_force(problem)
            if not (terms.opened_by and any(is_excluded(each, terms) for each in patient)):
                return False
            return not self._lookup.holders(
                problem, self._lookup.reference(group, problem, groups) or ""
            )

        return any(users) and all(map(excludes, filter(None, users)))

    def _send_status(
        self,
        group: OrderGroup,
        number: int,
        problem: str,
        test: str,
        reference: str,
        status: ResultStatus,
    ) -> list[Note]:
        """Send a test's status as results without values, which can wait for their case."""
        attributes = self._lookup.terms_in_force(problem).tests[test].attributes
        statuses = Group(
            observations=[Observation(codes=[name], status=status) for name in attributes],
            reference=reference,
            identity=(*group.identity, f"{number}.{status}"),
        )
        (receipt,) = deliver(self._work, [statuses], problem)
        return list(map(Note.of, receipt.errors))
