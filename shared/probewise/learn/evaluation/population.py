"""Whom an evaluation speaks for, and whom the model hands to a person."""

from typing import Any

import numpy as np

from probewise.learn.evaluation.replay import Evidence

Figures = dict[str, Any]

_MOST_NAMED = 6  # attributes in one sentence
_MOST_CATEGORIES = 4
_DOUBTED_VALUE = ("invalid-value", "unusual-value")
_CAUSES = {
    "invalid-value": "a value that the problem does not allow",
    "unusual-value": "a value far outside those of training",
    "missing-test": "a test that is worth its price and cannot be had",
    "risk": "a risk above the cost of a referral",
    "policy": "the policy's own reason, such as a test without a reading",
    "rule": "a rule whose test cannot be had",
    "switch": "the off switch",
}


def referral_figures(evidence: Evidence) -> dict[str, int]:
    """Count the referred cases by cause, with the cases that they stand in for."""
    causes, counts = evidence.replay.causes, evidence.sample.counts
    found = {cause: round(counts @ (causes == cause)) for cause in _CAUSES}
    return {cause: count for cause, count in found.items() if count}


def population_figures(evidence: Evidence) -> Figures:
    """Describe the scored cases, less those that are referred because of a value."""
    table = evidence.table
    is_covered = ~np.isin(evidence.replay.causes, _DOUBTED_VALUE)
    attributes: Figures = {}
    for column, (name, attribute) in enumerate(table.problem.attributes.items()):
        values = table.values[is_covered, column]
        values = values[~np.isnan(values)]
        if attribute.categories:
            counts = np.bincount(values.astype(int), minlength=len(attribute.categories)).tolist()
            found = {each: n for each, n in zip(attribute.categories, counts, strict=True) if n}
            attributes[name] = {"cases": len(values), "categories": found}
        elif values.size:
            span = {"low": float(values.min()), "high": float(values.max())}
            attributes[name] = {"cases": len(values), **span, "unit": attribute.unit}
    refused = zip(table.problem.attributes, table.refused.sum(axis=0).tolist(), strict=True)
    return {
        "cases": int(is_covered.sum()),
        "attributes": {name: each for name, each in attributes.items() if each["cases"]},
        "invalid_values": {name: count for name, count in refused if count},
    }


def values_text(attribute: Figures) -> str:
    """Put one entry of a population's `attributes` into words."""
    if "categories" in attribute:
        names = list(attribute["categories"])
        if len(names) == 1:
            return f"only {names[0]}"
        return ", ".join(names) if len(names) <= _MOST_CATEGORIES else f"{len(names)} categories"
    low, high = (f"{attribute[end]:.6g}" for end in ("low", "high"))
    span = f"only {low}" if low == high else f"{low} to {high}"
    return f"{span} {attribute['unit']}" if attribute["unit"] else span


def population_sentences(population: Figures) -> list[str]:
    texts = {name: values_text(each) for name, each in population["attributes"].items()}
    names = sorted(texts, key=lambda name: not texts[name].startswith("only "))
    parts = [f"{name} {texts[name]}" for name in names[:_MOST_NAMED]]
    if names[_MOST_NAMED:]:
        parts.append(f"and {len(names) - _MOST_NAMED:,} more attributes")
    sentences = [f"Validated on {population['cases']:,} cases with {'; '.join(parts)}."]
    if not parts:
        sentences = ["No case is validated, since none has values that the model knows."]
    if invalid := list(population["invalid_values"].items())[:_MOST_NAMED]:
        where = ", ".join(f"{name} in {count:,}" for name, count in invalid)
        sentences.append(f"The service would refuse a value in some cases: {where}.")
    return sentences


def referral_sentences(row: Figures) -> list[str]:
    """Say how many cases one policy refers, and why."""
    if not (referrals := row.get("referrals")):
        return []
    cases = sum(each["cases"] for each in row["errors_by_label"].values())
    causes = "; ".join(f"{count:,} for {_CAUSES[cause]}" for cause, count in referrals.items())
    return [f"It would refer {sum(referrals.values()):,} of {cases:,} cases to a person: {causes}."]
