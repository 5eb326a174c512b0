"""The units that a tester with several sites tests at once."""

from collections.abc import Mapping, Sequence
from types import TracebackType
from typing import Any, Self

from probewise.errors import ConflictError, InputError
from probewise.station._unit import Unit
from probewise.wording import listed


class Touchdown:
    """One unit at each site, as `Station.start_touchdown` returns them.

    A test runs once, for the units that need it. In a `with` block, units that are left unfinished
    are reported as cancelled.

    Attributes:
        units: In the order of their references.
    """

    def __init__(self, units: Sequence[Unit], test_order: Sequence[str]) -> None:
        self.units = list(units)
        self._places = {test: place for place, test in enumerate(test_order)}

    @property
    def next_test(self) -> str | None:
        """The earliest test that some unit needs, or None once all are finished."""
        wanted = filter(None, (unit.next_test for unit in self.units))
        return min(wanted, key=self._places.__getitem__, default=None)

    @property
    def references(self) -> list[str]:
        """The references of the units that need `next_test`."""
        return [str(unit.reference) for unit in self._in_need()]

    def record(self, performed: Mapping[str, Any]) -> None:
        """Give the results of `next_test`, by reference. Those of other units are not used."""
        if not (units := self._in_need()):
            raise ConflictError("every unit is finished, and needs no test")
        if not isinstance(performed, Mapping):
            raise InputError("a touchdown's results must map each reference to its result")
        by_reference = {str(reference): result for reference, result in performed.items()}
        if lacking := [name for name in self.references if name not in by_reference]:
            raise InputError(f"there is no result for {listed(lacking)}; give None if it has none")
        for unit in units:
            unit.record(by_reference[str(unit.reference)], shared_by=len(units))

    def _in_need(self) -> list[Unit]:
        test = self.next_test
        return [unit for unit in self.units if test is not None and unit.next_test == test]

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        trace: TracebackType | None,
    ) -> None:
        for unit in self.units:
            unit.__exit__(kind, error, trace)
