"""Writes a chart file that a person can read and change. `policies/chart/file.py` reads it."""

import json
import re
from textwrap import wrap

from probewise.learn.exports.outline import counts_text, end_texts
from probewise.learn.exports.view import ChartView
from probewise.policies.chart.flow import FlowChart, Place, Way, number_text

_HEADER = """\
# A flow chart for Probewise. Each step asks about one attribute, and first runs the tests in `run`
# if the value is not there yet.
#
# An answer takes the results below, at_most, at_least or above a number, or one_of some categories.
# Every result must have exactly one answer, so move a threshold in both of its answers.
# An answer leads to the `next` step, or gives a `label`, or has `refer = true` for a person, or has
# `measure = true` to run the test that defines the label.
#
# A case goes to a person if the value cannot be obtained, unless an answer has `failed = true`.
# It also does if the value is a bound that fits several answers, unless one has `unclear = true`.
#
# See what a change costs:  probewise evaluate TABLE --compare FILE ...
# Make it a model:          probewise train TABLE --chart FILE --out MODEL ...
"""
_WAYS = tuple(Way.model_fields)


def chart_toml(view: ChartView) -> str:
    chart, counts = FlowChart.model_validate(view["chart"]), view["counts"]
    remarks = {place: f"  # {text}" for place, text in end_texts(view, chart).items()}
    lines = [_HEADER, f"format = {chart.format}"]
    if chart.grown_on:
        lines += [
            "# Keep this line. It stops the chart from being judged on the cases that shaped it.",
            f"grown_on = {_inline(chart.grown_on.model_dump())}",
        ]
    lines.append(f"start = {_inline(chart.first.model_dump(exclude_defaults=True))}")
    if counts:
        lines += ["", *(f"# {line}" for line in wrap(counts_text(view), 96))]
    for name, step in chart.step.items():
        key = name if re.fullmatch(r"[\w-]+", name, re.ASCII) else _value(name)
        lines += ["", f"[step.{key}]"]
        parts = step.model_dump(exclude_defaults=True)
        lines += [
            f"{part} = {_value(parts[part])}" for part in ("run", "ask", "unit") if part in parts
        ]
        lines.append("answers = [")
        for at, answer in enumerate(parts["answers"]):
            results_first = dict(sorted(answer.items(), key=lambda pair: pair[0] in _WAYS))
            lines.append(f"    {_inline(results_first)},{remarks.get(Place(name, at), '')}")
        lines.append("]")
    return "\n".join([*lines, ""])


def _inline(table: dict[str, object]) -> str:
    def text(key: str, value: object) -> str:
        is_step_number = key == "next" and re.fullmatch(r"[1-9][0-9]{0,8}", str(value))
        return str(value) if is_step_number else _value(value)

    return f"{{ {', '.join(f'{key} = {text(key, value)}' for key, value in table.items())} }}"


def _value(value: object) -> str:
    """Write a value. JSON's strings, lists and booleans are TOML's too."""
    return number_text(value) if isinstance(value, float) else json.dumps(value, ensure_ascii=False)
