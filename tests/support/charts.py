"""Charts that are written by hand for the made-up clinic, and models of them."""

import tempfile
from functools import cache
from pathlib import Path

from probewise.learn import Chart
from tests.support.samples import clinic, estimator

BY_HAND = """
[step.sugar]
ask = "glucose"
answers = [
    { below = 95, label = "well" },
    { at_least = 95, at_most = 125, next = "colour" },
    { above = 125, label = "sick" },
]

[step.colour]
ask = "colour"
answers = [
    { one_of = ["green"], label = "well" },
    { otherwise = true, failed = true, next = "scan" },
]

[step.scan]
ask = "scan"
answers = [
    { below = 1, label = "well" },
    { at_least = 1, below = 1.5, refer = true },
    { at_least = 1.5, unclear = true, label = "sick" },
]
"""


def by_hand_label(row):
    """What BY_HAND says of a complete row, worked out apart from the product."""
    if not 95 <= row["glucose"] <= 125:
        return "well" if row["glucose"] < 95 else "sick"
    if row["colour"] == "green" or row["scan"] < 1:
        return "well"
    return "sick" if row["scan"] >= 1.5 else None


def model_from(text, table=None, make=estimator, **terms):
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "own.toml")).write_text(text)
        return make(Chart(file=path), **terms).fit(*(table or clinic()))


@cache
def by_hand():
    return model_from(BY_HAND)


def exported(model, ending):
    with tempfile.TemporaryDirectory() as folder:
        model.export(path := Path(folder, f"chart.{ending}"))
        return path.read_text("utf-8-sig")
