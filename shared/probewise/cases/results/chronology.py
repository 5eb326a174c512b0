"""Which of two results is the later, under each way in which their times can be read.

A local time has one reading if its zone is known, and two in an hour that the clocks repeat.
Without a zone it has many, of which the two extremes are enough: what holds for both holds for all.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, timezone, tzinfo
from typing import Literal

from probewise.cases.inputs import Result
from probewise.cases.results.attempts import Attempt
from probewise.cases.results.clocks import are_by_one_fast_clock, credible_time
from probewise.cases.results.stated_times import (
    EASTMOST,
    WESTMOST,
    Span,
    as_utc,
    is_at_clock_change,
    is_instant,
    span_in,
)

Turn = Literal["earlier", "later"] | None
"""Where a result stands to an attempt. None means that their times do not tell."""


@dataclass(frozen=True, slots=True)
class Chronology:
    """One reading of the times of a result and of the attempts before it."""

    received_at: str  # of the result
    zone: tzinfo = UTC
    second_time_round: frozenset[str] = frozenset()  # local times, in an hour that is repeated

    def turn_of(self, result: Result, attempt: Attempt) -> Turn:
        """Compare by the time of observation, and by that of issue where that does not tell."""
        observed, observed_before = self._pair(result.observed_at, attempt.times, attempt)
        issued, issued_before = self._pair(result.issued_at, attempt.issue_times, attempt)
        if turn := _turn(observed, observed_before) or _turn(issued, issued_before):
            return turn
        # Nothing is issued before it is observed.
        if observed is None and _turn(issued, observed_before) == "earlier":
            return "earlier"
        if observed_before is None and _turn(observed, issued_before) == "later":
            return "later"
        return None

    def is_observed_since(self, result: Result, attempt: Attempt) -> bool:
        """Tell whether a result was observed after an attempt, or after word of it had come."""
        _, observed_before = self._pair(result.observed_at, attempt.times, attempt)
        if observed_before is None and self.is_observed_after_receipt(result, attempt):
            return True
        return self.turn_of(result, attempt) == "later"

    def is_observed_after_receipt(self, result: Result, attempt: Attempt) -> bool:
        if result.observed_at is None:
            return False
        known = [attempt.received_at, *(self._span(each).last for each in attempt.times)]
        return self._span(result.observed_at).first > max(known)

    def in_turn(self, attempts: Sequence[Attempt]) -> list[Attempt]:
        """Sort attempts by each kind of time that all of them have, and then by arrival."""
        observed = [self._latest_credible(each.times, each) for each in attempts]
        issued = [self._latest_credible(each.issue_times, each) for each in attempts]
        known = [times for times in (observed, issued) if all(times)]
        keys = {
            each.number: [times[position] for times in known]
            for position, each in enumerate(attempts)
        }
        return sorted(attempts, key=lambda each: (keys[each.number], each.number))

    def _pair(
        self, stated: str | None, earlier: Sequence[str], attempt: Attempt
    ) -> tuple[Span | None, Span | None]:
        """Read a result's time, and an attempt's as far as it can be compared with that."""
        own = self._span(stated) if stated else None
        if own and earlier:
            latest = max(map(self._span, earlier))
            clocks = (latest.first, attempt.received_at), (own.first, self.received_at)
            if are_by_one_fast_clock(*clocks):
                return own, latest
        return own, self._latest_credible(earlier, attempt)

    def _latest_credible(self, times: Sequence[str], attempt: Attempt) -> Span | None:
        credible = [
            Span(first, first if span.first == span.last else span.last)
            for span in map(self._span, times)
            if (first := credible_time(span.first, attempt.received_at))
        ]
        return max(credible, default=None)

    def _span(self, stated: str) -> Span:
        return span_in(stated, self.zone, fold=int(stated in self.second_time_round))


def possible_chronologies(
    result: Result, received_at: str, attempts: Sequence[Attempt], zone: tzinfo | None
) -> list[Chronology]:
    """List the readings of the times that lie furthest apart.

    A reading is left out if it would have a result received before it was observed.
    """
    local = [pair for pair in _times(result, received_at, attempts) if not is_instant(pair[0])]
    if not local:
        return [Chronology(received_at)]
    if zone is None:
        leads = (as_utc(stated) - as_utc(received) for stated, received in local)
        # A clock that is ahead in every zone is wrong, and tells nothing about the zone.
        westmost = max([WESTMOST, *(lead for lead in leads if lead <= EASTMOST)])
        return [Chronology(received_at, timezone(offset)) for offset in (EASTMOST, westmost)]
    twofold = frozenset(
        stated
        for stated, received in local
        if is_at_clock_change(stated, zone)
        and credible_time(span_in(stated, zone, fold=1).first, received)
    )
    own = twofold & {result.observed_at, result.issued_at}
    choices = dict.fromkeys([frozenset(), own, twofold - own, twofold])
    return [Chronology(received_at, zone, choice) for choice in choices]


def _times(
    result: Result, received_at: str, attempts: Sequence[Attempt]
) -> Iterator[tuple[str, str]]:
    """Yield each stated time, with the time at which it was received."""
    for stated in filter(None, [result.observed_at, result.issued_at]):
        yield stated, received_at
    for attempt in attempts:
        for stated in (*attempt.times, *attempt.issue_times):
            yield stated, attempt.received_at


def _turn(own: Span | None, other: Span | None) -> Turn:
    if own is None or other is None:
        return None
    if own.is_before(other):
        return "earlier"
    return "later" if other.is_before(own) else None
