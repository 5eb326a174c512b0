"""Prints an evaluation's subgroups and missed cases."""

from typing import TYPE_CHECKING

from probewise.cli.output import interval_text, say, say_table
from probewise.terms.money import mean_text

if TYPE_CHECKING:
    from probewise.learn.evaluation.findings import Findings

_MOST_CASES = 5


def say_subgroups(findings: "Findings") -> None:
    from probewise.learn.evaluation.subgroup_findings import misses_text, seen_text, skipped_text

    if findings.subgroups:
        say(f"\nSubgroups under {findings.name}")
        rows = (
            [
                f"{each['attribute']} {each['subgroup']}",
                label,
                mean_text(each["spend"]["mean"]),
                f"{errors['missed']:,} of {errors['cases']:,}",
                interval_text(errors["miss_rate"], "{:.1%}".format),
                interval_text(errors["false_alarms"], "{:.1%}".format),
            ]
            for each in findings.subgroups
            for label, errors in each["labels"].items()
        )
        header = ["Subgroup", "True label", "Spend", "Missed", "Miss rate", "False alarms"]
        say_table(header, rows, numbers_from=2)
    if findings.worse_subgroups:
        say("\nSubgroups that fare clearly worse, allowing for the search")
        rows = (
            [
                f"{each['attribute']} {each['subgroup']}",
                each["label"],
                misses_text(each["inside"]),
                misses_text(each["outside"]),
            ]
            for each in findings.worse_subgroups
        )
        say_table(["Subgroup", "True label", "Missed there", "Elsewhere"], rows, numbers_from=2)
    if missed := findings.missed_cases:
        say(f"\nMissed cases. --report and --json list {len(missed):,}.")
        for case in missed[:_MOST_CASES]:
            skipped = f" Skipped: {skipped_text(case)}." if case["skipped"] else ""
            say(
                f"Row {case['row']}: {case['truth']}, given {case['given']}. "
                f"It saw {seen_text(case['values']) or 'nothing'}.{skipped}"
            )
