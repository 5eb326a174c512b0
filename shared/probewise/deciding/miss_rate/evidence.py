"""What a model file records of its maximum miss rate, and whether that still holds for it."""

import math
from collections.abc import Mapping
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from probewise.deciding.miss_rate.bounds import upper_bound
from probewise.terms.problem import Problem
from probewise.wording import listed, percent

MANY_FALSE_ALARMS = 0.5
_DECIDING_TERMS = (
    "fees",
    "error_costs",
    "referral_cost",
    "budget",
    "round_cost",
    "max_rounds",
    "rules",
    "confirm",
    "unavailable",
)


HoldOutMethod = Literal["random", "group", "time", "given"]
"""How the cases that show a miss rate were chosen. With "given", the chart is the user's own."""


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True)


class LabelEvidence(_Record):
    """What some cases of one label show. A case that stands in for others counts for them too."""

    limit: float
    cases: int
    missed: float  # not rounded to a whole number, or it would not give the bound
    referred: int
    unknown: int  # the table cannot tell how they would end, so the bound counts them as missed
    effective_cases: float  # fewer than `cases` if they are weighted, or alike within groups
    bound: float  # the miss rate is at most this, at the stated confidence
    false_alarms: float  # the share of the other cases that are given the label, or referred
    false_alarms_low: float | None = None  # its 95% interval, which a file of 0.2.0 lacks
    false_alarms_high: float | None = None

    @property
    def is_within(self) -> bool:
        return self.bound <= self.limit

    def at_heaviest_weights(self, confidence: float) -> "LabelEvidence":
        """Restate a bound that rests on Kish's size, as if every miss had the largest weight.

        The weights add up to `cases`, none lies between 0 and 1, and Kish's size gives the sum of
        their squares. So no weight w can have a w (w - 1) above the `excess` of that sum.
        """
        excess = self.cases**2 / self.effective_cases - self.cases
        if excess <= 0:
            return self
        cases = self.cases / (0.5 + math.sqrt(0.25 + excess))
        rate = (self.missed + self.unknown) / self.cases
        bound = max(round(upper_bound(rate * cases, cases, confidence), 9), self.bound)
        return self.model_copy(update={"effective_cases": round(cases, 1), "bound": bound})


class HeldOutCases(_Record):
    """The split of a table into the cases that fit a model and those that show its miss rate."""

    method: HoldOutMethod
    fitted_cases: int
    cases: int

    @property
    def sentence(self) -> str:
        if self.method == "given":
            return f"The chart was given, not fitted. {self.cases:,} cases show the limit."
        how = {"random": "chosen at random", "group": "in whole groups", "time": "the latest"}
        return (
            f"The model was fitted to {self.fitted_cases:,} cases. Another {self.cases:,}, "
            f"{how[self.method]}, were held out to show the limit."
        )


class MissRateEvidence(_Record):
    confidence: float
    labels: dict[str, LabelEvidence]
    held_out: HeldOutCases
    miss_costs: dict[str, float]  # what the policy takes a miss of each label to cost, at most
    terms: dict[str, Any]  # as `deciding_terms` gave them then
    allows_for_heavy_misses: bool = False  # a file of release 0.2.0 lacks it
    withheld_tests: list[str] = []  # too few past cases had them, so the policy never chooses them

    @property
    def shown(self) -> dict[str, LabelEvidence]:
        """What the evidence may claim now, by label.

        Release 0.2.0 took Kish's size for weighted cases, except in a split by groups.
        """
        if self.allows_for_heavy_misses or self.held_out.method == "group":
            return self.labels
        return {name: e.at_heaviest_weights(self.confidence) for name, e in self.labels.items()}

    @property
    def is_within(self) -> bool:
        return all(each.is_within for each in self.shown.values())

    def changed_terms(self, problem: Problem) -> list[str]:
        """Name the terms that differ from those of training. Any of them outdates the evidence."""
        return [
            name for name, term in deciding_terms(problem).items() if term != self.terms.get(name)
        ]

    def document(self, problem: Problem) -> dict[str, Any]:
        """Return the evidence as the API and the evaluation give it.

        `problem` holds the terms under which the model now runs.
        """
        changed = self.changed_terms(problem)
        return {
            **self.model_dump(exclude={"terms", "allows_for_heavy_misses"}),
            "labels": {label: each.model_dump() for label, each in self.shown.items()},
            "current": self.is_within and not changed,
            "changed_terms": changed,
            "summary": self.sentences(problem),
        }

    def sentences(self, problem: Problem) -> list[str]:
        said = [
            f"Limit: at most {percent(each.limit)} of {label} cases are missed. "
            + evidence_text(label, each, self.confidence, "held-out")
            for label, each in self.shown.items()
        ]
        if self.withheld_tests:
            said.append(
                f"The policy does not use {listed(self.withheld_tests)}: too few past cases had "
                "them to show the limit. With more cases that are fully tested at random, it could."
            )
        if not self.is_within:
            said.append(
                "This evidence no longer shows the limit: the release that trained the model "
                "overrated weighted cases. Train it again, or score it with evaluate --model."
            )
        if changed := self.changed_terms(problem):
            said.append(
                f"This evidence is no longer current: {', '.join(changed)} changed since training."
            )
        return said

    @property
    def warnings(self) -> list[str]:
        return false_alarm_warnings(self.labels)


class FalseAlarmWarning(UserWarning):
    """A model keeps its maximum miss rate only by raising an alarm for most cases."""


def false_alarm_warnings(labels: Mapping[str, LabelEvidence]) -> list[str]:
    return [
        f"To keep its limit, the model gives {label} to, or refers, {each.false_alarms:.0%} "
        "of the other cases. A limit on their label too would have it buy more tests instead. A "
        "higher limit, or better tests, would also lower that."
        for label, each in labels.items()
        if each.false_alarms > MANY_FALSE_ALARMS
    ]


def evidence_text(label: str, shown: LabelEvidence, confidence: float, which: str) -> str:
    referred = f" and referred {shown.referred:,}" if shown.referred else ""
    unknown = f" ({shown.unknown:,} more may be missed)" if shown.unknown else ""
    weighted = "" if shown.missed.is_integer() else " after weighting"
    worth = interval = ""
    if shown.false_alarms_low is not None:
        interval = f" ({shown.false_alarms_low:.1%} to {shown.false_alarms_high:.1%})"
    if round(shown.effective_cases) < shown.cases:
        worth = f", worth {shown.effective_cases:,.0f} independent ones"
    return (
        f"Of {shown.cases:,} {which} {label} cases{worth}, the model missed {shown.missed:,g}"
        f"{weighted}{unknown}{referred}: a miss rate of at most {percent(shown.bound)}, at "
        f"{percent(confidence)} confidence. False alarms: {shown.false_alarms:.1%}{interval}."
    )


def deciding_terms(problem: Problem) -> dict[str, Any]:
    """Collect all the terms that an amendment can change and that a decision depends on."""
    document = problem.document()
    tests = document["tests"]
    return {
        "prices": {name: [test["price"], test.get("fees")] for name, test in tests.items()},
        "requires": {name: test["requires"] for name, test in tests.items() if "requires" in test},
        "ranges": {name: list(a.range) for name, a in problem.attributes.items() if a.range},
        "limits": {n: a["limits"] for n, a in document["attributes"].items() if "limits" in a}
        or None,
        **{name: document.get(name) for name in _DECIDING_TERMS},
        "mode": problem.off_switch,
    }
