"""An evaluation's figures on a maximum miss rate, in plain sentences."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from probewise.deciding.miss_rate.evidence import (
    HeldOutCases,
    LabelEvidence,
    evidence_text,
    false_alarm_warnings,
)
from probewise.learn.evaluation.results import Evaluation, MissRateFigures
from probewise.terms.money import mean_text
from probewise.wording import percent


@dataclass(frozen=True)
class MissRateFindings:
    figures: MissRateFigures
    refusal: str | None
    is_saved_model: bool

    @property
    def evidence(self) -> dict[str, Any] | None:
        """The evidence from training, or None if the maximum miss rate cannot be shown."""
        return self.figures["evidence"]

    @property
    def scored(self) -> dict[str, LabelEvidence]:
        return _by_label(self.figures["scored"])

    @property
    def is_shown(self) -> bool:
        """Whether the maximum miss rate is shown for the model as it runs, on all cases seen."""
        is_current = bool(self.evidence and not self.evidence["changed_terms"])
        return is_current and all(each.is_within for each in self.scored.values())

    @property
    def tables(self) -> dict[str, dict[str, LabelEvidence]]:
        """The evidence by the cases that gave it."""
        held_out = {"Held out in training": _by_label(self.evidence)} if self.evidence else {}
        return held_out | ({"These cases": self.scored} if self.is_saved_model else {})

    @property
    def split(self) -> str | None:
        return HeldOutCases(**self.evidence["held_out"]).sentence if self.evidence else None

    @property
    def sentences(self) -> list[str]:
        said = list(self.evidence["summary"]) if self.evidence else []
        for label, each in self.scored.items() if self.is_saved_model else ():
            said.append(evidence_text(label, each, self.figures["confidence"], "scored"))
        return said

    @property
    def warnings(self) -> list[str]:
        if self.refusal:
            return [f"{self.refusal} The figures here are for the policy without any limit."]
        unshown = [
            f"This table does not show the limit of {percent(each.limit)} for {label}."
            for label, each in self.scored.items()
            if not each.is_within
        ]
        return [*unshown, *false_alarm_warnings(self.scored)]

    def curve(self, label: str) -> list[tuple[float, float, float]]:
        """List each setting's (bound on the miss rate, spend, false alarms), by its bound."""
        return sorted(
            (
                point["labels"][label]["bound"],
                point["spend"],
                point["labels"][label]["false_alarms"],
            )
            for point in (self.figures["scored"], *self.figures["curve"])
        )


def choice_text(figures: Evaluation) -> str:
    """Say how an evaluation's policy was chosen, in sentences that follow those on the split."""
    if not (choice := figures.get("choice")):
        return ""
    name = figures["described"]
    said = (
        f" Only {name} was tried on them, since a choice by those cases would weaken the evidence. "
        f"The other policies were fitted to {choice['fitted_cases']:,} of the remaining cases, and "
        f"scored on {choice['scored_cases']:,} more."
    )
    if choice["total_cost"] is not None:
        said += (
            f" That trial chose {name}, whose total there was {mean_text(choice['total_cost'])}."
        )
    return said


def _by_label(figures: Mapping[str, Any]) -> dict[str, LabelEvidence]:
    return {label: LabelEvidence(**each) for label, each in figures["labels"].items()}
