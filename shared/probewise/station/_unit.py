"""One unit at a station."""

from collections.abc import Callable, Mapping
from decimal import Decimal
from types import TracebackType
from typing import Any, Literal, Self

from probewise.cases.todays_flow import TodaysFlow
from probewise.cases.workup import Workup
from probewise.client._performed import performed_values
from probewise.errors import ConflictError, InputError
from probewise.station._spool import Entry, Report
from probewise.terms.blanks import means_unobtainable
from probewise.terms.measured import read_value
from probewise.terms.problem import Problem
from probewise.terms.values import Value
from probewise.wording import listed


class Unit:
    """One unit under test, as `Station.start` or `Station.run` returns it.

    In a `with` block, a unit that is left unfinished is reported as cancelled.

    Attributes:
        status: "waiting" for a test, "labelled", "referred" or "cancelled". In shadow, a unit
            without spec limits ends as "shadow", since nothing judges it.
        label: None unless it is labelled.
        shadow: Whether it follows today's flow. Its label is then that of the spec limits.
        fully_tested: Whether it is in the share that gets every test.
        all_tests_because: Why it gets every test otherwise, as at the start of a lot; or None.
    """

    def __init__(
        self,
        start: Report,
        problem: Problem,
        workup: Workup | TodaysFlow,
        entry: Entry,
        *,
        fully_tested: bool,
        clock: Callable[[], str],
        on_answer: Callable[[Workup | TodaysFlow], None],
    ) -> None:
        self.reference: str | None = start["reference"]
        self.model_version: int = start["model_version"]
        self.revision: int = start["revision"]
        self.fully_tested, self.shadow = fully_tested, bool(start.get("shadow"))
        self.all_tests_because: str | None = start.get("all_tests_because")
        self.status: Literal["waiting", "labelled", "referred", "cancelled", "shadow"] = "waiting"
        self.label: str | None = None
        self._problem, self._workup, self._entry = problem, workup, entry
        self._clock, self._on_answer = clock, on_answer
        self._end_if_decided()

    @property
    def finished(self) -> bool:
        return self.status != "waiting"

    @property
    def next_test(self) -> str | None:
        """The test to run next, or None once the unit is finished."""
        return None if self.finished else self._workup.next_test

    @property
    def tests(self) -> list[str]:
        """The tests that have been run, in order."""
        return list(self._workup.tests)

    @property
    def values(self) -> dict[str, Value]:
        return dict(self._workup.values)

    @property
    def spent(self) -> Decimal:
        return self._workup.spent

    @property
    def probabilities(self) -> dict[str, float]:
        return self._workup.decision.probabilities

    @property
    def summary(self) -> str:
        """The latest decision, in a sentence."""
        return str(self._workup.decision.reasons["summary"])

    @property
    def basis(self) -> str | None:
        """Whether the label is "measured" or "predicted", where a test defines it; else None."""
        return self._workup.decision.reasons.get("basis") if self.label else None

    @property
    def bin(self) -> int | None:
        """The bin that the logs give the test which the unit has failed, if they give it any."""
        return self._workup.decision.reasons.get("bin") if self.label else None

    @property
    def soft_bin(self) -> int | None:
        return self._workup.decision.reasons.get("soft_bin") if self.label else None

    @property
    def referral(self) -> dict[str, Any] | None:
        """The reason for a referral: the `cause`, with its `attributes` and `tests`; else None."""
        return self._workup.decision.reasons["referral"] if self.status == "referred" else None

    def record(self, performed: Any, *, shared_by: int | None = None) -> None:
        """Give the result of `next_test`: a value, a mapping for a panel, or None for no value.

        The test's price is `shared_by` so many units, or else by one at each of the model's sites.
        """
        if (test := self.next_test) is None:
            raise ConflictError(f"the unit is {self.status}, and needs no test")
        attributes = self._problem.tests[test].attributes
        sent = performed_values(test, attributes, performed)
        if others := sent.keys() - attributes:
            raise InputError(f"{test} does not yield {listed(others)}")
        values = checked_values(self._problem, sent)
        step = {"test": test, "values": values, "observed_at": self._clock()}
        shared_by = shared_by and min(shared_by, self._problem.sites)
        self._entry.add_step(step | {"shared_by": shared_by} if shared_by else step)
        self._workup.record(test, values, shared_by)
        self._end_if_decided()

    def cancel(self, reason: str) -> None:
        """Give up an unfinished unit. Its tests so far are reported, and charged."""
        if not self.finished:
            self.status = "cancelled"
            printable = "".join(c if c.isprintable() else " " for c in reason[:500]).strip()
            self._entry.close({"interrupted": printable or "no reason was given"})

    def _end_if_decided(self) -> None:
        if self._workup.next_test:
            return
        label = self._workup.decision.label
        self._on_answer(self._workup)
        self.status = "cancelled"  # unless its end reaches the disk
        self._entry.close({"label": label})
        self.status, self.label = "referred" if label is None else "labelled", label
        if not self._workup.decision.finished:
            self.status = "shadow"

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        trace: TracebackType | None,
    ) -> None:
        self.cancel(f"{kind.__name__}: {error}" if kind else "the unit was left unfinished")

    def __repr__(self) -> str:
        return f"Unit({self.reference!r}, status={self.status!r}, label={self.label!r})"


def checked_values(problem: Problem, values: Mapping[str, Any]) -> dict[str, Value]:
    """Check values, and return them as the service will store them.

    None, NaN and words such as QNS stand for a value that could not be obtained.
    """
    checked: dict[str, Value] = {}
    for name, raw in values.items():
        attribute, raw = problem.attribute(name), raw.item() if hasattr(raw, "item") else raw
        try:
            is_blank = raw is None or raw != raw or means_unobtainable(attribute, raw)
            checked[name] = None if is_blank else read_value(problem, attribute, raw, None)
        except InputError as error:
            raise InputError(error.message, field=name) from None
    return checked
