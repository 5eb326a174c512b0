"""Whom an evaluation speaks for, and whom the model hands to a person."""

from typing import get_args

import numpy as np

from probewise.deciding.arrays import Flags
from probewise.deciding.model import Model
from probewise.deciding.referral_causes import ReferralCause
from probewise.errors import InputError
from probewise.learn.evaluation.population_findings import not_scored_sentence
from probewise.learn.evaluation.results import AttributeValues, NotScored, Population
from probewise.learn.evaluation.trials import Trial
from probewise.training.past_table import PastTable
from probewise.training.replay.cases import Replay, WeightedReplay

_DOUBTED_VALUE = ("invalid-value", "unusual-value")


def without_strangers(trial: Trial, table: PastTable) -> tuple[Trial, NotScored | None]:
    """Take out the cases that a saved model is not for, and count them by attribute.

    The service would refuse or refer them all, so they must neither add to its saving nor thin
    out its misses. `trial` is of the whole `table`.
    """
    is_stranger, not_scored = strangers(trial.model, trial.replay, table)
    if not_scored and is_stranger.all():
        raise InputError(f"no case is left to score. {not_scored_sentence(not_scored)}")
    kept = np.flatnonzero(~is_stranger)
    return trial._replace(rows=kept, replay=trial.replay.take(kept)), not_scored


def strangers(model: Model, replay: Replay, table: PastTable) -> tuple[Flags, NotScored | None]:
    foreign = table.refused & (replay.causes == "invalid-value")[:, None]
    if domain := model.domain:
        cells = table.values, table.sides, table.refused
        foreign |= domain.outside_population(table.problem, *cells)
    is_stranger: Flags = np.asarray(foreign.any(axis=1))
    counts = zip(table.problem.attributes, foreign.sum(axis=0).tolist(), strict=True)
    not_scored = NotScored(cases=int(is_stranger.sum()), attributes={k: n for k, n in counts if n})
    return is_stranger, not_scored if not_scored["cases"] else None


def referral_figures(weighted: WeightedReplay) -> dict[str, int]:
    """Count the referred cases by cause, with the cases that they stand in for."""
    causes, counts = weighted.replay.causes, weighted.sample.counts
    found = {cause: round(counts @ (causes == cause)) for cause in get_args(ReferralCause)}
    return {cause: count for cause, count in found.items() if count}


def population_figures(weighted: WeightedReplay) -> Population:
    """Describe the scored cases, less those that are referred because of a value."""
    table = weighted.table
    is_covered = ~np.isin(weighted.replay.causes, _DOUBTED_VALUE)
    attributes: dict[str, AttributeValues] = {}
    for column, (name, attribute) in enumerate(table.problem.attributes.items()):
        values = table.values[is_covered, column]
        values = values[~np.isnan(values)]
        if attribute.categories:
            counts = np.bincount(values.astype(int), minlength=len(attribute.categories)).tolist()
            found = {each: n for each, n in zip(attribute.categories, counts, strict=True) if n}
            attributes[name] = {"cases": len(values), "categories": found}
        elif values.size:
            low, high = float(values.min()), float(values.max())
            attributes[name] = {
                "cases": len(values),
                "low": low,
                "high": high,
                "unit": attribute.unit,
            }
    return {
        "cases": int(is_covered.sum()),
        "attributes": {name: each for name, each in attributes.items() if each["cases"]},
    }
