"""Writes a chart's rules as CSV, with a line for each condition and for each action."""

from collections.abc import Iterator

from probewise.learn.exports.rules import Need, TableRule
from probewise.policies.chart.flow import comparisons_for
from probewise.tables.spreadsheet import csv_lines
from probewise.terms.problem import Problem

_HEADER = ("rule", "part", "name", "code", "operator", "value", "unit", "source")


def rules_csv(rules: list[TableRule], problem: Problem) -> bytes:
    rows: list[tuple[object, ...]] = [_HEADER]
    for number, rule in enumerate(rules, start=1):
        for name, need in rule.when.items():
            attribute = problem.attributes[name]
            code = next(iter(attribute.codes), name)
            for operator, value in _conditions(need):
                unit = attribute.unit if isinstance(value, float) else None
                rows.append((number, "if", name, code, operator, value, unit or "", rule.why))
        for test in rule.tests:
            rows.append((number, "then", test, problem.code_of(test), "run", "", "", rule.why))
        if not rule.tests:
            rows.append((number, "then", "", "", rule.action, rule.label or "", "", rule.why))
    return "".join(csv_lines(rows)).encode()


def _conditions(need: Need) -> Iterator[tuple[str, float | str]]:
    comparisons = comparisons_for(need.least, need.most)
    yield from (("one of", category) for category in need.one_of)
    yield from (("none of", category) for category in need.none_of)
    yield from ((name.replace("_", " "), at) for name, at in comparisons.items())
    if "exact" not in need.statuses or not (comparisons or need.one_of or need.none_of):
        yield from (("status", status) for status in need.statuses)
