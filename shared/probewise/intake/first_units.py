"""Keeps two units from mixing in an attribute that declares none. The first one stated stands."""

from collections.abc import Sequence

from probewise.cases.inputs import Result
from probewise.errors import InputError
from probewise.store import first_units
from probewise.store.unit_of_work import UnitOfWork
from probewise.terms import units
from probewise.terms.problem import Problem
from probewise.wording import quoted


class UnitsNotLoadedError(Exception):
    """The unit definitions are needed, and loading them is too slow for a transaction.

    End the transaction, load them, and do the work again.
    """


def require_unit_definitions() -> None:
    if not units.is_registry_loaded():
        raise UnitsNotLoadedError


class FirstUnits:
    """The first units of the problems of one batch. Each problem's are read once, if at all."""

    def __init__(self, work: UnitOfWork) -> None:
        self._connection = work.connection
        self._by_problem: dict[str, dict[str, str]] = {}

    def admit(self, name: str, problem: Problem, results: Sequence[Result]) -> None:
        """Raise if a result is in a second unit, and otherwise remember the units that are new.

        A preliminary result does not count, and so settles no unit.
        """
        counting = (each for each in results if each.status != "preliminary")
        stated = {each.attribute: unit for each in counting if (unit := _unit_of(problem, each))}
        if not stated:
            return
        known = self._by_problem.get(name)
        if known is None:
            known = self._by_problem[name] = first_units.of_problem(self._connection, name)
        _check(problem, stated, known)
        if stated.keys() - known.keys():
            known |= first_units.lock(self._connection, name)  # another sender may have been first
            _check(problem, stated, known)
            new = {attribute: stated[attribute] for attribute in stated.keys() - known.keys()}
            first_units.add(self._connection, name, new)
            known |= new


def _unit_of(problem: Problem, result: Result) -> str | None:
    """Return the unit that a result states for a number, if its attribute declares none."""
    attribute = problem.attributes[result.attribute]
    if attribute.unit or attribute.kind == "category" or result.value is None:
        return None
    return ((result.original or {}).get("unit") or "").strip() or None


def _check(problem: Problem, stated: dict[str, str], known: dict[str, str]) -> None:
    for attribute, unit in stated.items():
        first = known.get(attribute, unit)
        if unit == first:
            continue
        require_unit_definitions()
        if not units.are_one_unit(first, unit, problem):
            raise InputError(
                f"is in {quoted(unit)}, but earlier values came in {quoted(first)}, and the "
                "problem declares no unit to convert to; send that unit, or declare the one that "
                "the model was trained in with `probewise problems set --unit`, and resubmit this",
                field=attribute,
            )
