"""Finds the case that a message names. Names that disagree may be a mix-up of samples."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache

from probewise.errors import ForbiddenError, InputError, NotFoundError
from probewise.intake.addressed import AddressedResult
from probewise.intake.messages import Address
from probewise.intake.stages import Destination
from probewise.store import cases
from probewise.store.access import Caller
from probewise.store.ids import as_case_id, split_order_id
from probewise.store.rows import CaseHeader
from probewise.store.unit_of_work import UnitOfWork
from probewise.terms.problem import PATIENT_AGE, PATIENT_SEX, Problem
from probewise.wording import listed, quoted


class NoCaseYetError(NotFoundError):
    """The message can wait for a case with one of `references` to open."""

    def __init__(self, references: Sequence[str]) -> None:
        super().__init__(
            f"no case has the reference {quoted(references[0])} yet", field="reference"
        )
        self.references = tuple(references)


class CaseFinder:
    """A look-up of the cases of a whole batch, in two queries."""

    def __init__(self, work: UnitOfWork, messages: Sequence[Address]) -> None:
        self._work = work
        self._terms_in_use = cache(work.terms_in_use)
        ids = {id for message in messages if (id := as_case_id(_id_in(message) or ""))}
        references = {reference for message in messages for reference in message.references}
        self._by_id = cases.headers_by_id(work.connection, ids)
        self._by_reference: dict[str | None, list[CaseHeader]] = defaultdict(list)
        for case in cases.headers_by_reference(work.connection, references):
            self._by_reference[case.reference].append(case)

    def find(self, message: Address, sender: Caller) -> CaseHeader:
        if message.problem is not None and not sender.scope.allows(message.problem):
            raise ForbiddenError("the key is limited to other problems", field="problem")
        if case_id := _id_in(message):
            case = self._with_id(case_id, sender)
            if case is None:
                raise cases.not_found(case_id)
        elif message.references:
            case = self._with_reference(message, sender)
        else:
            raise InputError(
                "name the case by case_id, order_id or reference; in HL7 or FHIR, by its specimen "
                "or its order",
                field="case_id",
            )
        _check_ids(message, case)
        if message.references:
            self._check_references(message, case, sender)
        return case

    def likely_destination(self, message: Address, sender: Caller) -> Destination:
        """Guess where a message that `find` refused belongs, so that the right people see it."""
        if case := self._with_id(_id_in(message) or "", sender):
            return Destination.of(case)
        matches = self._matches(message, sender)
        others = self._of_other_problems(message, sender, matches)
        names = {case.problem for case in matches if case not in others}
        problem = names.pop() if len(names) == 1 else message.problem
        return Destination.stated(sender, problem, message.reference)

    def _with_id(self, case_id: str, sender: Caller) -> CaseHeader | None:
        case = self._by_id.get(case_id.lower())
        return case if case and sender.scope.allows(case.problem) else None

    def _with_reference(self, message: Address, sender: Caller) -> CaseHeader:
        matches = self._matches(message, sender)
        others = self._of_other_problems(message, sender, matches)
        matches = [case for case in matches if case not in others]
        if len(matches) == 1:
            return matches[0]
        if matches:
            names = sorted(f"{case.reference} in {case.problem}" for case in matches)
            raise InputError(f"more than one case matches: {listed(names)}", field="problem")
        taken = {case.reference for case in self._namesakes(message, sender) if case not in others}
        if free := [reference for reference in message.references if reference not in taken]:
            raise NoCaseYetError(free)
        raise InputError(
            f"the problem's match_by does not let {listed(message.references)} name a case",
            field="reference",
        )

    def _of_other_problems(
        self, message: Address, sender: Caller, matches: list[CaseHeader]
    ) -> list[CaseHeader]:
        """The matches that a message is not for, if it names no problem.

        Another problem has its attributes, and theirs has not. Or their problem is wholly in
        shadow, and so must not get in the way of a live one.
        """
        if message.problem or sender.scope.sole_problem or not matches:
            return []
        terms = {case: self._work.terms(case.problem, case.revision) for case in matches}
        meant = [case for case in matches if attributes_in(message, terms[case])]
        silent = [case.id for case in matches if not terms[case].live_share_in_force]
        if meant == matches and not silent:
            return []
        elsewhere = [
            its_terms
            for name, its_terms in self._terms_in_use(sender.scope).items()
            if all(case.problem != name for case in matches) and attributes_in(message, its_terms)
        ]
        meant = meant if meant or elsewhere else matches
        is_wanted_live = any(each.live_share_in_force for each in elsewhere)
        if is_wanted_live or any(case.id not in silent for case in meant):
            watched = cases.in_shadow(self._work.connection, silent)
            meant = [case for case in meant if case.id not in watched]
        return [case for case in matches if case not in meant]

    def _namesakes(self, message: Address, sender: Caller) -> list[CaseHeader]:
        """The cases within reach whose reference is among the message's."""
        return [
            case
            for reference in message.references
            for case in self._by_reference.get(reference, ())
            if message.problem in (None, case.problem) and sender.scope.allows(case.problem)
        ]

    def _matches(self, message: Address, sender: Caller) -> list[CaseHeader]:
        """The namesakes whose problem lets that kind of name stand for a case."""
        matches = []
        for case in self._namesakes(message, sender):
            names = message.names(self._work.terms(case.problem, case.revision).match_by)
            if case.reference in (*names.of_sample, *names.others):
                matches.append(case)
        return matches

    def _check_references(self, message: Address, case: CaseHeader, sender: Caller) -> None:
        names = message.names(self._work.terms(case.problem, case.revision).match_by)
        # Where a case has no reference, a lab knows its sample by a name that we were never told.
        can_be_compared = case.reference is not None or names.are_stated_as_references
        is_named = case.reference in names.of_sample or case.id in names.of_sample
        if names.of_sample and can_be_compared and not is_named:
            hint = "" if names.are_stated_as_references else "; if that is right, set match_by"
            raise InputError(
                f"is not that of case {case.id}: the sample is {listed(names.of_sample)}, and the "
                f"case is {quoted(case.reference)}{hint}",
                field="reference",
            )
        for other in self._matches(message, sender):
            if other.problem == case.problem and other.reference != case.reference:
                raise InputError(
                    f"{quoted(other.reference)} is that of case {other.id}, not of case {case.id}",
                    field="reference",
                )


def attributes_in(message: Address, terms: Problem) -> set[str]:
    """Name the attributes that a message has results of. A patient's age and sex say nothing."""
    parts, _ = message.parts(terms)
    about_the_patient = {terms.attribute_coded(code) for code in (PATIENT_AGE, PATIENT_SEX)}
    sent = {name for part in parts for name in part.attributes(terms)}
    return sent if isinstance(message, AddressedResult) else sent - about_the_patient


def _id_in(message: Address) -> str | None:
    if message.case_id is not None:
        return message.case_id
    order = split_order_id(message.order_id or "")
    return order[0] if order else None


def _check_ids(message: Address, case: CaseHeader) -> None:
    if message.problem not in (None, case.problem):
        raise InputError(f"is not that of case {case.id}", field="problem")
    for order_id in message.order_ids:
        order = split_order_id(order_id)
        if order is None or order[0] != case.id or order[1] > case.sequence:
            raise InputError(f"is not an order of case {case.id}", field="order_id")
