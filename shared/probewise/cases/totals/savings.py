"""Real savings and missed cases, from the share of cases that got every test."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from probewise.cases.state import Case
from probewise.terms.problem import Problem


@dataclass
class _Mean:
    count: int = 0
    total: float = 0.0
    squares: float = 0.0

    def add(self, value: float) -> None:
        self.count, self.total, self.squares = (
            self.count + 1,
            self.total + value,
            self.squares + value**2,
        )

    def estimate(self) -> dict[str, float | None] | None:
        """The mean, with a 95% interval from Student's t."""
        from scipy.special import stdtrit

        if not self.count:
            return None
        mean = self.total / self.count
        if self.count == 1:
            return {"mean": round(mean, 6), "low": None, "high": None}
        variance = max(self.squares - self.count * mean**2, 0) / (self.count - 1)
        reach = float(stdtrit(self.count - 1, 0.975)) * math.sqrt(variance / self.count)
        return {
            "mean": round(mean, 6),
            "low": round(mean - reach, 6),
            "high": round(mean + reach, 6),
        }


_FIGURES = (
    "policy_spend",
    "full_spend",
    "spend_saved",
    "policy_error_cost",
    "full_error_cost",
    "net_saving",
)


def savings(cases: Iterable[Case], problem: Problem) -> dict[str, Any]:
    """Compare, on one model's fully tested cases, the policy's own answer with the final one.

    A case counts once its tests are in, unless the off switch ordered them. The figures on errors
    use those that have an outcome.
    """
    means = {name: _Mean() for name in _FIGURES}
    outcomes: Counter[str] = Counter()
    missed: Counter[str] = Counter()
    missed_anyway: Counter[str] = Counter()

    def error_cost(outcome: str, label: str | None) -> float:
        return float(problem.error_cost(outcome, label) if label else problem.referral_cost or 0)

    for case in cases:
        is_finished = case.status in ("labelled", "referred")
        if case.policy_answer is None or case.switched or not is_finished:
            continue
        own_label, own_spend = case.policy_answer["label"], float(case.policy_answer["spent"] or 0)
        full_spend = float(case.spent)
        figures = [own_spend, full_spend, full_spend - own_spend]
        if case.outcome is not None:
            own_error, full_error = (error_cost(case.outcome, x) for x in (own_label, case.label))
            figures += [own_error, full_error, full_spend + full_error - own_spend - own_error]
            outcomes[case.outcome] += 1
            missed[case.outcome] += own_label not in (None, case.outcome)
            missed_anyway[case.outcome] += case.label not in (None, case.outcome)
        for name, figure in zip(_FIGURES, figures, strict=False):
            means[name].add(figure)
    return {
        "cases": means["policy_spend"].count,
        "cases_with_outcome": outcomes.total(),
        **{name: mean.estimate() for name, mean in means.items()},
        "by_outcome": [
            {
                "outcome": label,
                "cases": outcomes[label],
                "missed_by_policy": missed[label],
                "missed_with_every_test": missed_anyway[label],
            }
            for label in problem.labels
        ],
    }
