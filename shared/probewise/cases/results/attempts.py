"""The attempts at one attribute of one case, and which of them a result is about.

An attempt is one run of a test. Its value can be reported many times: again, corrected, or
withdrawn. Senders seldom say which attempt they mean, so it is inferred from what they do say.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from hashlib import blake2s

from probewise.cases.events import ResultRecorded, ResultStatus
from probewise.cases.inputs import Result
from probewise.cases.results.stated_times import is_date, is_instant, may_be_same, span_in_any_zone
from probewise.terms.values import Value

AnyResult = Result | ResultRecorded


@dataclass(slots=True)
class Attempt:
    number: int = 0  # its position among the attribute's attempts
    values: list[Value] = field(default_factory=list)  # all that were reported; the last stands
    status: ResultStatus = "final"  # of the result that changed it last
    sequence: int = 0  # of that result's event
    received_at: str = ""  # of that result
    times: list[str] = field(default_factory=list)  # each `observed_at` that was reported
    issue_times: list[str] = field(default_factory=list)  # likewise each `issued_at`
    observation_ids: list[str] = field(default_factory=list)
    order_id: str | None = None  # the order that it answered, or ran again
    is_retest: bool = False
    lacks_final: bool = False  # a correction or a withdrawal has overtaken its final result

    @property
    def value(self) -> Value:
        return self.values[-1] if self.values and self.status != "withdrawn" else None

    @property
    def has_local_time(self) -> bool:
        return not all(map(is_instant, [*self.times, *self.issue_times]))

    @property
    def is_withdrawn_in_advance(self) -> bool:
        return self.lacks_final and self.status == "withdrawn"

    def is_same_observation(self, result: AnyResult) -> bool:
        """Tell whether `result` is about the same observation as this attempt.

        Some senders use one id for every run, and then only the time tells them apart.
        """
        return result.observation_id in self.observation_ids and not self.has_other_time(result)

    def is_other_observation(self, result: AnyResult) -> bool:
        if result.observation_id is None or not self.observation_ids:
            return False
        return result.observation_id not in self.observation_ids

    def has_other_time(self, result: AnyResult) -> bool:
        """Tell whether both have a time, and the two cannot be the same."""
        return bool(result.observed_at and self.times and not self.may_have_time_of(result))

    def may_have_time_of(self, result: AnyResult) -> bool:
        stated = result.observed_at
        return stated is not None and any(may_be_same(stated, each) for each in self.times)

    def was_issued_before(self, result: AnyResult) -> bool:
        return bool(self.issue_times) and _is_after(result.issued_at, self.issue_times)

    def was_known_before(self, result: AnyResult) -> bool:
        """Tell whether `result` was observed after all that is known of this attempt arrived."""
        return _is_after(result.observed_at, [self.received_at, *self.times])

    def is_revised_by(self, final: AnyResult) -> bool:
        """Tell whether a result with the status final gives this very observation another value."""
        if final.status != "final" or self.lacks_final or not self.is_same_observation(final):
            return False
        if self.status in ("corrected", "withdrawn"):
            return final.value not in self.values  # or else it is a stale copy
        return final.value != self.value


@dataclass(slots=True)
class Attempts:
    all: list[Attempt] = field(default_factory=list)
    counting_number: int | None = None
    last_fingerprint: str = ""  # of the latest result

    @property
    def counting(self) -> Attempt | None:
        """The attempt whose value the case has."""
        return None if self.counting_number is None else self.all[self.counting_number]

    def that_may_count(self) -> list[Attempt]:
        """List the attempt that counts, and those with its value that may count in its place.

        While two attempts agree, nobody is asked which of them a local time puts first.
        """
        counting = self.counting
        if counting is None:
            return []
        alike = (each for each in self.all if each is not counting and each.value == counting.value)
        return [
            counting,
            *(each for each in alike if each.has_local_time or counting.has_local_time),
        ]

    def reported_by(self, final: AnyResult) -> Attempt | None:
        """Find the attempt that a final or unobtainable result seems to report again, if any."""
        for attempt in reversed(self.all):
            if attempt.is_same_observation(final):
                return attempt
        # A record with times may follow results without, and then gives them their times in turn.
        in_turn = self.all if final.observed_at else reversed(self.all)
        return next((each for each in in_turn if self._could_be(each, final)), None)

    def corrected_by(self, correction: AnyResult) -> Attempt | None:
        candidates = self._named_by(correction)
        if correction.id is None:  # it may be a copy of a correction that a retest has followed
            candidates = _narrowed(
                candidates,
                lambda each: (each.status, each.value) == ("corrected", correction.value),
            )
        if self.counting in candidates:
            return self.counting
        return candidates[-1] if candidates else None

    def withdrawn_by(self, withdrawal: AnyResult) -> list[Attempt]:
        """List the attempts that a withdrawal takes back: all of them, unless it says which."""
        candidates = self._named_by(withdrawal)
        if withdrawal.withdrawn_value is not None:
            candidates = _narrowed(
                candidates, lambda each: withdrawal.withdrawn_value in each.values
            )
        # An attempt that was entered twice stands until both entries are withdrawn.
        return [
            each
            for each in candidates
            if withdrawal.observation_id is None or len(each.observation_ids) <= 1
        ]

    def is_unclear_which(self, result: AnyResult) -> bool:
        """Tell whether a correction or a withdrawal fits several attempts, each in another zone."""
        stated = result.observed_at
        if stated is None or is_date(stated):
            return False
        is_withdrawal = result.status == "withdrawn"
        named = self.withdrawn_by(result) if is_withdrawal else self._named_by(result)
        fitting = {
            time
            for each in named
            for time in each.times
            if not is_date(time) and may_be_same(time, stated)
        }
        return len(named) > 1 and len(fitting) > 1 and stated not in fitting

    def apply(self, result: ResultRecorded, sequence: int) -> None:
        self.last_fingerprint = fingerprint(result)
        match result.status:
            case "preliminary":
                pass
            case "withdrawn":
                self._apply_withdrawal(result, sequence)
            case "corrected":
                attempt = None if result.answers else self.corrected_by(result)
                self._update(attempt or self._add(result, lacks_final=True), result, sequence)
            case "final" | "unobtainable":
                self._apply_final(result, sequence)

    def _could_be(self, attempt: Attempt, final: AnyResult) -> bool:
        if attempt.lacks_final:
            return (
                attempt.status == "corrected"
                and not attempt.is_other_observation(final)
                and not attempt.was_known_before(final)
            )
        if final.value not in attempt.values or attempt.has_other_time(final):
            return False
        if attempt.is_other_observation(final) and attempt.status in ("corrected", "withdrawn"):
            return False
        if attempt is self.all[-1] and attempt.may_have_time_of(final):
            return True
        if final.observed_at in attempt.times:  # reruns of one specimen have its time
            return not attempt.was_issued_before(final)
        if final.observed_at and any(later.times for later in self.all[attempt.number :]):
            return False
        if attempt.status == "withdrawn" and attempt.was_known_before(final):
            return False
        # A report may list the latest value again under a new id, but not an older value.
        has_own_id = final.id is not None or final.observation_id is not None
        return attempt is self.all[-1] or not has_own_id

    def _named_by(self, result: AnyResult) -> list[Attempt]:
        """The attempts that a correction or a withdrawal can be about.

        An order or a time that fits none is passed over, since senders' clocks cannot be trusted.
        """
        if result.observation_id is None:
            candidates = [each for each in self.all if each.values]
        else:
            same = [each for each in self.all if result.observation_id in each.observation_ids]
            candidates = same or [each for each in self.all if not each.observation_ids]
        if result.order_id is not None:
            candidates = _narrowed(candidates, lambda each: each.order_id == result.order_id)
        candidates = _narrowed(candidates, lambda each: result.observed_at in each.times)
        return _narrowed(candidates, lambda each: each.may_have_time_of(result))

    def _apply_final(self, result: ResultRecorded, sequence: int) -> None:
        attempt = self.reported_by(result)
        if result.retest or (result.answers and attempt and not attempt.is_withdrawn_in_advance):
            attempt = None
        if attempt is None:
            is_run = result.value is not None or result.answers or result.retest
            if is_run or result.effect == "set":
                self._update(self._add(result), result, sequence)
        elif result.effect == "set" or attempt.is_revised_by(result):
            self._update(attempt, result, sequence)
        else:
            _note_names(attempt, result)
            if attempt.lacks_final:
                attempt.values.insert(0, result.value)
                attempt.lacks_final = False

    def _apply_withdrawal(self, result: ResultRecorded, sequence: int) -> None:
        withdrawn = self.all if result.effect == "remove" else self.withdrawn_by(result)
        if not withdrawn and result.observation_id is not None:
            for attempt in self.all:
                if result.observation_id in attempt.observation_ids:
                    attempt.observation_ids.remove(result.observation_id)
            withdrawn = [self._add(result, lacks_final=True)]
            withdrawn[0].observation_ids.append(result.observation_id)
        for attempt in withdrawn:
            attempt.status, attempt.sequence = "withdrawn", sequence
            attempt.received_at = result.received_at
        if result.effect == "remove":
            self.counting_number = None
        elif result.effect == "restore":
            restored = [each for each in self.all if each.value == result.restored_value]
            self.counting_number = restored[-1].number

    def _add(self, result: ResultRecorded, *, lacks_final: bool = False) -> Attempt:
        run_again = self.all[-1].order_id if self.all else None
        attempt = Attempt(
            number=len(self.all),
            order_id=result.answers or run_again,
            is_retest=result.retest,
            lacks_final=lacks_final,
        )
        self.all.append(attempt)
        return attempt

    def _update(self, attempt: Attempt, result: ResultRecorded, sequence: int) -> None:
        attempt.values.append(result.value)
        attempt.status, attempt.sequence = result.status, sequence
        attempt.received_at = result.received_at
        _note_names(attempt, result)
        if result.effect == "set":
            self.counting_number = attempt.number


def fingerprint(result: AnyResult) -> str:
    """Compute a hash that is the same for two deliveries of one result."""
    parts = (
        result.value + 0.0
        if isinstance(result.value, float)
        else result.value,  # -0.0 is stored as 0
        result.status,
        result.id,
        result.order_id,
        result.observation_id,
        result.observed_at,
        result.instrument,
    )
    return blake2s(repr(parts).encode(), digest_size=8).hexdigest()


def _note_names(attempt: Attempt, result: ResultRecorded) -> None:
    if result.observed_at and result.observed_at not in attempt.times:
        attempt.times.append(result.observed_at)
    if result.issued_at and result.issued_at not in attempt.issue_times:
        attempt.issue_times.append(result.issued_at)
    if result.observation_id and result.observation_id not in attempt.observation_ids:
        attempt.observation_ids.append(result.observation_id)


def _is_after(stated: str | None, others: list[str]) -> bool:
    """Tell whether a time is after all the others, whatever the time zone is."""

    def is_after(own: str, other: str) -> bool:
        if is_instant(own) == is_instant(other):
            return own > other and not may_be_same(own, other)
        return span_in_any_zone(other).is_before(span_in_any_zone(own))

    return stated is not None and all(is_after(stated, other) for other in others)


def _narrowed(candidates: list[Attempt], fits: Callable[[Attempt], bool]) -> list[Attempt]:
    """Keep the candidates that fit, or all of them if none does."""
    return [each for each in candidates if fits(each)] or candidates
