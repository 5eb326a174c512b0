"""Finds what an order in a message stands for here: a problem, a test, a case, or our own order."""

from collections.abc import Iterator, Sequence
from functools import cached_property

from probewise.connectors.hl7.structure import OrderGroup
from probewise.intake.coded import Observation
from probewise.store.ids import split_order_id
from probewise.store.rows import ModelRow, OrderRow, OrderSearch, StoredCase
from probewise.store.unit_of_work import UnitOfWork
from probewise.terms.problem import Problem
from probewise.terms.values import folded
from probewise.usecases import cases, orders, problems

_MOST_ORDERS = 1000


class Lookup:
    """The look-ups for one message. `problem` is the one that the transport names, if any."""

    def __init__(
        self,
        work: UnitOfWork,
        problem: str | None,
        groups: Sequence[OrderGroup],
        *,
        is_unfiltered: bool,
    ) -> None:
        self.problem, self.is_unfiltered = problem, is_unfiltered
        self._work, self._groups = work, groups
        self._in_force: dict[str, Problem] = {}

    @cached_property
    def terms(self) -> dict[ModelRow, Problem]:
        return problems.terms_of_every_model(self._work, self.problem)

    @property
    def stated_problem(self) -> str | None:
        return self.problem or self._work.caller.scope.sole_problem

    def terms_in_force(self, problem: str) -> Problem:
        if problem not in self._in_force:
            revision = self._work.problem(problem).revision
            self._in_force[problem] = self._work.terms(problem, revision)
        return self._in_force[problem]

    def our_order_ids(self, group: OrderGroup) -> list[str]:
        names = (orders.full_id(self._work, name) for name in group.order_numbers)
        return [name for name in names if split_order_id(name)]

    def orders_named(self, group: OrderGroup) -> list[OrderRow]:
        """Find our orders that a group names: by their ids, or else by its sample and OBR-4."""
        if order_ids := sorted(set(self.our_order_ids(group))):
            found = (orders.find_order(self._work, each) for each in order_ids[:_MOST_ORDERS])
            return list(filter(None, found))
        names, tests = [*group.specimen_names, *group.order_numbers], set(self.tests_coded(group))
        wanted = OrderSearch(samples=names, problems_tests=tests, statuses=())
        return orders.search(self._work, wanted, limit=_MOST_ORDERS)

    def problem_named(self, group: OrderGroup) -> str | None:
        names = {model.problem for model, terms in self.terms.items() if not terms.retired}
        alike = {folded(name): name for name in names}
        named = (code if code in names else alike.get(folded(code)) for code in group.service_codes)
        return next(filter(None, named), None)

    def problem_ordered(self, group: OrderGroup) -> str | None:
        """Name the problem that an order is for, if any.

        On an unfiltered feed, an order must be for the problem or for one of its tests. Where a
        problem has `opened_by`, no other test opens its case.
        """
        stated = self.stated_problem
        is_for_it = not self.is_unfiltered or any(self.tests_coded(group))
        is_for_it &= not any(
            m.active and m.problem == stated and t.opened_by for m, t in self.terms.items()
        )
        named = self.problem_named(group) or self.problem_opened_by(group)
        return named or (stated if is_for_it else None)

    def problem_opened_by(self, group: OrderGroup) -> str | None:
        """Name the one problem that has OBR-4 in its `opened_by`, if there is just one."""
        codes = set(map(folded, group.service_codes))
        found = [
            model.problem
            for model, terms in self.terms.items()
            if model.active
            and not terms.retired
            and not codes.isdisjoint(map(folded, terms.opened_by))
        ]
        return found[0] if len(found) == 1 else None

    def tests_coded(self, group: OrderGroup) -> Iterator[tuple[str, str]]:
        """The problems and tests that OBR-4 stands for."""
        codes = set(map(folded, group.service_codes))
        for model, terms in self.terms.items():
            attribute = Observation(codes=group.service_codes).attribute(terms)
            for name, test in terms.tests.items():
                own = {folded(name), folded(terms.code_of(name))}
                if codes & own or test.attributes == (attribute,):
                    yield model.problem, name

    def reflex_tests(self, group: OrderGroup) -> list[tuple[str, str]]:
        """The reflex problems and their tests that OBR-4 stands for."""
        return [
            (problem, test)
            for problem, test in dict.fromkeys(self.tests_coded(group))
            if (terms := self.terms_in_force(problem)).is_reflex and test in terms.tests
        ]

    def reference(self, group: OrderGroup, problem: str) -> str | None:
        return next(iter(self.names(group, problem)), None)

    def names(self, group: OrderGroup, problem: str) -> list[str]:
        """List the names by which a problem may know the group's sample, the likeliest first."""
        match_by = self.terms_in_force(problem).match_by
        # A message often names a patient's one specimen only after the last order.
        own = [each for each in self._groups if each.pid is group.pid and each.specimen_names]
        specimens = {each.specimen_names[0] for each in own}
        specimen = group.specimen_names or (list(specimens) if len(specimens) == 1 else [])
        return specimen * ("specimen" in match_by) + group.order_numbers * ("order" in match_by)

    def holder(self, group: OrderGroup, problem: str) -> StoredCase | None:
        """Find the case that has the group's reference."""
        return cases.holder_of(self._work, problem, self.reference(group, problem) or "")
