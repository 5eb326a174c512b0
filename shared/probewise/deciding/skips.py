"""The tests that a line's model skips. A log cannot show their side effects, so they are named."""

from collections.abc import Sequence
from typing import TypedDict

import numpy as np

from probewise.deciding.arrays import Flags, Floats
from probewise.deciding.model import Model
from probewise.deciding.program_order import MAY_SKIP
from probewise.wording import percent

SAVED = "seconds_saved"
"""A trained model's (T,) seconds of a touchdown that each test takes less than it did before."""

SIDE_EFFECTS = (
    "A log cannot show whether a test also prepares later ones, as by setting a temperature or "
    "writing a pattern."
)


class Skip(TypedDict):
    test: str
    seconds_saved: float  # of a touchdown
    share_of_saving: float  # the rest comes from ending a failed unit earlier


def listed_skips(tests: Sequence[str], is_skipped: Flags, saved: Floats) -> list[Skip]:
    """List the skips, with the largest saving first. Both arrays are (T,)."""
    shares = saved / (saved.sum() or 1)
    return [
        Skip(
            test=tests[at],
            seconds_saved=round(float(saved[at]), 6),
            share_of_saving=round(float(shares[at]), 6),
        )
        for at in np.argsort(-saved, kind="stable")
        if is_skipped[at]
    ]


def skips_of(model: Model) -> list[Skip]:
    """List the tests of a program that a trained model may skip, for some units or for all."""
    if not (model.problem.program and MAY_SKIP in model.arrays):
        return []
    return listed_skips(model.tariff.tests, model.arrays[MAY_SKIP], model.arrays[SAVED])


def skips_text(skips: Sequence[Skip]) -> str:
    return ", ".join(
        f"{each['test']} ({percent(round(each['share_of_saving'], 3))} of the saving)"
        for each in skips
    )
