"""Reads a chart file (TOML). `learn/exports/toml.py` writes one."""

from collections.abc import Sequence
from pathlib import Path

from pydantic import ValidationError

from probewise.deciding.tariff import Tariff
from probewise.disk import naming, read_toml
from probewise.errors import InputError
from probewise.policies.chart.checks import checked_chart
from probewise.policies.chart.flow import Answer, FlowChart, Step
from probewise.wording import invalid, unknown


def read_chart(path: Path, tariff: Tariff) -> FlowChart:
    """Read a chart, and check it against the tariff's problem."""
    document = read_toml(path, "max_request_bytes")
    with naming(path):
        try:
            chart = FlowChart.model_validate(document)
        except ValidationError as error:
            failures = error.errors()  # a misspelt key also makes the right one seem missing
            failure = next((f for f in failures if f["type"] == "extra_forbidden"), failures[0])
            *within, key = failure["loc"] or ("",)
            if failure["type"] == "extra_forbidden":
                shape = Answer if "answers" in within else Step if "step" in within else FlowChart
                raise unknown("key", key, shape.model_fields, _place(within)) from None
            raise InputError(invalid([failure]).message, field=_place(failure["loc"])) from None
        return checked_chart(chart, tariff)


def _place(location: Sequence[int | str]) -> str | None:
    """Name a place as a reader counts, such as "step 3, answer 2, below"."""
    match location:
        case ("step", step, "answers", int(answer), *rest):
            parts = [f"step {step}", f"answer {answer + 1}", *rest[:1]]
        case ("step", step, *rest):
            parts = [f"step {step}", *rest[:1]]
        case _:
            parts = list(location)
    return ", ".join(str(part)[:60] for part in parts) or None
