"""The monitor's figures for each subgroup that a model's problem names."""

from collections import defaultdict
from decimal import Decimal

from pydantic import BaseModel, Field

from probewise.deciding.miss_rate.monitor import Ending, MissRate, miss_rates
from probewise.store.rows import Totals
from probewise.terms.problem import Problem
from probewise.terms.subgroups import subgroup_names


class LiveSubgroup(BaseModel):
    """The cases of one model that have one category of an attribute, or a value in one range."""

    attribute: str
    subgroup: str
    cases: int = Field(description="That have had their answer.")
    spend: float = Field(description="Per case, with that of the fully tested share.")
    misses: list[MissRate]


def live_subgroups(tallied: Totals, name: str, version: int, terms: Problem) -> list[LiveSubgroup]:
    endings: dict[tuple[str, ...], dict[Ending, int]] = defaultdict(dict)
    for labels, count in tallied["subgroup_endings"].items():
        if count:
            endings[labels[:4]][Ending(*labels[4:])] = int(count)
    return [
        LiveSubgroup(
            attribute=attribute,
            subgroup=subgroup,
            cases=(cases := sum(endings[key].values())),
            spend=round(float(tallied["subgroup_spend"].get(key, Decimal(0))) / cases, 6),
            misses=miss_rates(endings[key], terms),
        )
        for attribute, cuts in terms.subgroups.items()
        for subgroup in subgroup_names(terms.attributes[attribute], cuts)
        if (key := (name, str(version), attribute, subgroup)) in endings
    ]
