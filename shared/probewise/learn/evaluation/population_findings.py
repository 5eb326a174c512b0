"""An evaluation's population and its referrals, in plain sentences."""

from probewise.learn.evaluation.results import AttributeValues, NotScored, PolicyFigures, Population

_MOST_NAMED = 6  # attributes in one sentence
_MOST_CATEGORIES = 4
_CAUSES = {
    "invalid-value": "a value that the problem does not allow",
    "unusual-value": "a value far outside those of training",
    "missing-value": "a value that is lacking, or a result that settles nothing",
    "missing-test": "a test that is worth its price and cannot be had",
    "risk": "a risk above the cost of a referral",
    "policy": "the policy's own reason, such as a test without a reading",
    "rule": "a rule whose test cannot be had",
    "switch": "the off switch",
}


def values_text(attribute: AttributeValues) -> str:
    """Put one entry of a population's `attributes` into words."""
    if "categories" in attribute:
        names = list(attribute["categories"])
        if len(names) == 1:
            return f"only {names[0]}"
        return ", ".join(names) if len(names) <= _MOST_CATEGORIES else f"{len(names)} categories"
    low, high = f"{attribute['low']:.6g}", f"{attribute['high']:.6g}"
    span = f"only {low}" if low == high else f"{low} to {high}"
    return f"{span} {attribute['unit']}" if attribute["unit"] else span


def population_sentence(population: Population) -> str:
    texts = {name: values_text(each) for name, each in population["attributes"].items()}
    names = sorted(texts, key=lambda name: not texts[name].startswith("only "))
    parts = [f"{name} {texts[name]}" for name in names[:_MOST_NAMED]]
    if names[_MOST_NAMED:]:
        parts.append(f"and {len(names) - _MOST_NAMED:,} more attributes")
    if not parts:
        return "No case is validated, since none has values that the model knows."
    return f"Validated on {population['cases']:,} cases with {'; '.join(parts)}."


def not_scored_sentence(not_scored: NotScored) -> str:
    counts = list(not_scored["attributes"].items())[:_MOST_NAMED]
    where = ", ".join(f"{name} in {count:,}" for name, count in counts)
    return (
        f"{not_scored['cases']:,} cases are not scored, and would get no label. They have a value "
        f"that the model is not made for: {where}."
    )


def referral_sentences(row: PolicyFigures) -> list[str]:
    """Say how many cases one policy refers, and why."""
    if not (referrals := row.get("referrals")):
        return []
    cases = sum(each["cases"] for each in row["errors_by_label"].values())
    causes = "; ".join(f"{count:,} for {_CAUSES[cause]}" for cause, count in referrals.items())
    return [f"It would refer {sum(referrals.values()):,} of {cases:,} cases to a person: {causes}."]
