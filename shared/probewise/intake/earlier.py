"""The value that was last sent for an attribute, for a message that only confirms it."""

from collections import defaultdict
from collections.abc import Iterable

from probewise.cases import inputs
from probewise.cases.events import ResultRecorded
from probewise.cases.results.attempts import AnyResult
from probewise.store import histories, inbox
from probewise.store.unit_of_work import UnitOfWork


class EarlierResults:
    """The results in a case's history, in the inbox, and earlier in the batch being taken in."""

    def __init__(self, work: UnitOfWork) -> None:
        self._work = work
        self._in_batch: dict[str, list[inputs.Result]] = defaultdict(list)
        self._stored: dict[str, list[AnyResult]] = {}

    def note(self, case_id: str, results: Iterable[inputs.Result]) -> None:
        self._in_batch[case_id] += results

    def in_batch(self, case_id: str) -> list[inputs.Result]:
        return self._in_batch[case_id]

    def latest(self, case_id: str, attribute: str) -> AnyResult | None:
        """Return an attribute's latest result, preliminary or not.

        Return None if it has since been withdrawn or reported as unobtainable.
        """
        for result in reversed(self.in_turn(case_id)):
            if result.attribute == attribute and result.status in ("withdrawn", "unobtainable"):
                return None
            if result.attribute == attribute and result.value is not None:
                return result
        return None

    def in_turn(self, case_id: str) -> list[AnyResult]:
        if case_id not in self._stored:
            self._stored[case_id] = self._read(case_id)
        return [*self._stored[case_id], *self._in_batch[case_id]]

    def _read(self, case_id: str) -> list[AnyResult]:
        connection = self._work.connection
        # The inbox is read first, so that an input which a worker takes meanwhile is not missed.
        waiting = [
            inputs.INPUT.validate_json(r.input) for r in inbox.inputs_of(connection, [case_id])
        ]
        history = histories.of_kinds(self._work, case_id, [ResultRecorded])
        results: list[AnyResult] = [e.data for e in history if isinstance(e.data, ResultRecorded)]
        return [*results, *inputs.results_in(waiting)]
