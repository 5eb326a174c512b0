"""What the overview says of one problem in one period."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from decimal import Decimal
from functools import cached_property
from typing import Any, NamedTuple

from probewise.console.addresses import address
from probewise.console.charts import Bar, Bars, bars_of
from probewise.console.periods import Period, Unit, divided, end_of, start_of
from probewise.deciding.miss_rate.monitor import MissRate
from probewise.store.rows import ProblemRow, SpendRow
from probewise.usecases.subgroups import LiveSubgroup
from probewise.usecases.totals import Cases, Figures, by_problem, figures_by

_MOST_ROWS = 6
_LEAST_TREND = timedelta(days=13)


class Share(NamedTuple):
    name: str
    amount: Decimal | int
    of: Decimal | int
    key: str | None = None  # the label or the test by which its cases are found

    @property
    def share(self) -> float:
        return float(self.amount) / float(self.of or 1)


class Limits(NamedTuple):
    """What is known of a model's maximum miss rates."""

    live: Sequence[MissRate]
    evidence: Mapping[str, Any] | None  # from its training


class Trends(NamedTuple):
    unit: Unit
    spend: Bars
    saved: Bars  # against the baseline
    cases: Bars
    missed: Bars

    @property
    def rows(self) -> Iterator[tuple[Bar, ...]]:
        return zip(self.spend.bars, self.saved.bars, self.cases.bars, self.missed.bars, strict=True)


@dataclass
class Summary:
    problem: ProblemRow
    period: Period
    today: date
    cases: Sequence[Cases]  # opened in the period, by day
    charges: Sequence[SpendRow]  # made in the period
    miss_rates: Sequence[MissRate]  # of the active model, since it was published
    subgroups: Sequence[LiveSubgroup]  # likewise
    misses_are_sampled: bool  # a test defines the label, so only fully tested cases show a miss
    evidence: Mapping[str, Any] | None  # for the active model's maximum miss rates
    is_retired: bool
    going_live: int | None  # the version that is in shadow, or partly live

    @cached_property
    def figures(self) -> Figures:
        return by_problem(self.cases)[self.problem.name]

    @cached_property
    def spend(self) -> Decimal:
        return sum((row.amount for row in self.charges), Decimal(0))

    @property
    def carried_over(self) -> Decimal:
        """The period's charges for earlier cases, less later charges for its own cases."""
        return self.spend - sum(self.figures.spent.values())

    @property
    def misses(self) -> Share:
        if not self.misses_are_sampled:
            return self._misses_in(self.figures)
        shares = self.misses_by_outcome
        return _added_up(shares, [each.name for each in shares])

    @property
    def exceeds_max_miss(self) -> bool:
        return any(rate.status == "broken" for rate in self.miss_rates)

    @property
    def labels(self) -> list[Share]:
        return _largest(dict(self.figures.labels), self.figures.labels)

    @property
    def spend_by_test(self) -> list[Share]:
        amounts: dict[str, Decimal | int] = defaultdict(Decimal)
        for row in self.charges:
            amounts[f"{row.name} (fee)" if row.kind == "fee" else row.name] += row.amount
        return _largest(amounts, {row.name for row in self.charges if row.kind != "fee"})

    @property
    def misses_by_outcome(self) -> list[Share]:
        if self.misses_are_sampled:
            return [Share(rate.outcome, rate.missed, rate.cases) for rate in self.miss_rates]
        outcomes, missed = self.figures.outcomes, self.figures.missed
        return [Share(label, missed[label], outcomes[label]) for label in sorted(+outcomes)]

    def cases_address(self, **filters: object) -> str:
        """Link to some of the cases that were opened in the period."""
        return address(
            "/cases", **{"problem": self.problem.name, **self.period._asdict(), **filters}
        )

    def monitored_address(self, **filters: object) -> str:
        """Link to some of the cases behind the monitor, which covers all of the active model's."""
        own = {"problem": self.problem.name, "model_version": self.problem.active_model}
        return address("/cases", **own, **filters)

    def outcome_addresses(self, outcome: str | None, **filters: object) -> tuple[str, str]:
        """Link to the missed cases of an outcome, and to all that they are counted among.

        Without an outcome, that is for all the labels of `misses`, if one search can list them.
        """
        monitored = {rate.outcome for rate in self.miss_rates}
        if outcome is None and monitored and (self.figures.outcomes.keys() - monitored):
            return "", ""
        if self.misses_are_sampled:
            return self.monitored_outcome_addresses(outcome)
        among = self.cases_address(
            status="labelled", outcome=outcome, with_outcome=not outcome, **filters
        )
        return f"{among}&missed=true", among

    def monitored_outcome_addresses(
        self, outcome: str | None, **filters: object
    ) -> tuple[str, str]:
        filters |= {"outcome": outcome, "fully_tested": self.misses_are_sampled}
        missed, among = (self.monitored_address(answer=a, **filters) for a in ("missed", "own"))
        return missed, among

    def days_of_step(self, start: str) -> dict[str, date]:
        """Return the first and the last day of the period within one step of its trends."""
        assert self.trends
        first, last = date.fromisoformat(start), end_of(date.fromisoformat(start), self.trends.unit)
        return {
            "first_day": max(first, self.period.first_day or first),
            "last_day": min(last, self.period.last_day or last),
        }

    @cached_property
    def trends(self) -> Trends | None:
        """The trends over the period, or None if it is one day or nothing happened in it."""
        days = [*(row.day for row in self.charges), *(each.row.day for each in self.cases)]
        if not days:
            return None
        last = self.period.last_day or max(self.today, *days)
        first = self.period.first_day or min(last - _LEAST_TREND, *days)
        if first == last:
            return None
        unit, starts = divided(first, last)
        figures = figures_by(lambda cases: start_of(cases.row.day, unit), self.cases)
        spend: dict[date, Decimal] = defaultdict(Decimal)
        for row in self.charges:
            spend[start_of(row.day, unit)] += row.amount
        return Trends(
            unit,
            bars_of([(str(day), spend[day]) for day in starts]),
            bars_of([(str(day), figures[day].against_today.saved) for day in starts]),
            bars_of([(str(day), figures[day].cases.total()) for day in starts]),
            bars_of([(str(day), self._misses_in(figures[day]).amount) for day in starts]),
        )

    def _misses_in(self, figures: Figures) -> Share:
        """Count the misses among the labels with a maximum miss rate, or else among all."""
        monitored = [rate.outcome for rate in self.miss_rates]
        labels = monitored or list(figures.outcomes)
        shares = [Share(label, figures.missed[label], figures.outcomes[label]) for label in labels]
        return _added_up(shares, monitored)


def _added_up(shares: Sequence[Share], outcomes: Sequence[str]) -> Share:
    amount, total = sum(each.amount for each in shares), sum(each.of for each in shares)
    return Share(" or ".join(outcomes), amount, total, outcomes[0] if len(outcomes) == 1 else None)


def _largest(amounts: dict[str, Decimal | int], keys: Collection[str]) -> list[Share]:
    """List the largest amounts. The others share the last row, so that the rows add up."""
    total = sum(amounts.values())
    rows = sorted((row for row in amounts.items() if row[1]), key=lambda row: (-row[1], row[0]))
    if len(rows) > _MOST_ROWS:
        rest = rows[_MOST_ROWS - 1 :]
        rows[_MOST_ROWS - 1 :] = [(f"{len(rest)} others", sum(amount for _, amount in rest))]
    return [Share(name, amount, total, name if name in keys else None) for name, amount in rows]
