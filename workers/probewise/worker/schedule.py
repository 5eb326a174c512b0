"""Shares a worker's time fairly between problems, and sizes their batches by time."""

from collections.abc import Sequence

_GROWTH = 4  # from one batch to the next


class Schedule:
    """The order in which problems get a batch: start-time fair queueing (Goyal, Vin and Cheng).

    Each problem has a clock, which advances by the seconds that its batches take. The problem
    whose clock is furthest behind goes next. One that was idle cannot save time up.
    """

    def __init__(self, batch_seconds: float, most_cases: int) -> None:
        self._batch_seconds, self._most_cases = batch_seconds, most_cases
        self._clocks: dict[str, float] = {}
        self._now = 0.0  # the clock of the latest batch's problem, when that began
        self._sizes: dict[str, int] = {}

    def in_turn(self, problems: Sequence[str]) -> list[str]:
        """Sort the problems by whose turn comes first. Ties keep their order."""
        return sorted(problems, key=self._clock)

    def charge(self, problem: str, seconds: float) -> None:
        self._now = self._clock(problem)
        self._clocks[problem] = self._now + seconds

    def size(self, problem: str) -> int:
        """Return how many cases a problem's next batch may have.

        Nothing is assumed of a new problem.
        """
        return self._sizes.get(problem, 1)

    def is_known(self, problem: str) -> bool:
        """Tell whether a problem's last batch ended in time, and so predicts the next one's."""
        return problem in self._sizes

    def resize(self, problem: str, cases: int, seconds: float) -> None:
        """Adjust a problem's batch size after a batch of `cases` that took `seconds`.

        The seconds leave out the loading of its models.
        """
        size, fitting = self.size(problem), int(cases * self._batch_seconds / max(seconds, 1e-6))
        if seconds <= self._batch_seconds:  # a small batch says nothing against a larger one
            fitting = max(min(fitting, _GROWTH * cases), size)
        self._sizes[problem] = max(min(fitting, self._most_cases), 1)

    def start_small(self, problem: str) -> None:
        self._sizes.pop(problem, None)

    def _clock(self, problem: str) -> float:
        return max(self._clocks.get(problem, 0), self._now)
