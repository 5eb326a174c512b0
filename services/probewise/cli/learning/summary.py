"""What the commands that learn print."""

from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from probewise.cli.learning.subgroups import say_subgroups
from probewise.cli.output import complain, interval_text, say, say_table
from probewise.cli.skips import say_skips, say_skips_of
from probewise.terms.money import amount_text, mean_text
from probewise.wording import counted, listed, percent, rate_text

if TYPE_CHECKING:
    from probewise.deciding.model import Model
    from probewise.learn import AcquisitionClassifier
    from probewise.learn.evaluation.findings import Findings
    from probewise.learn.evaluation.results import CostFigures, Evaluation, PolicyFigures
    from probewise.learn.exports.view import ChartView
    from probewise.training.past_table import PastTable

_Rate = Literal[
    "sensitivity", "specificity", "positive_predictive_value", "negative_predictive_value"
]


def say_notes(notes: list[str]) -> None:
    for note in dict.fromkeys(notes):
        complain(f"note: {note}")


def say_miss_rate_evidence(estimator: "AcquisitionClassifier") -> None:
    from probewise.learn.estimator import model_of

    model = model_of(estimator)
    if evidence := model.miss_rate_evidence:
        say("\n".join(evidence.sentences(model.problem)), "bold")
        say(evidence.held_out.sentence)
        for warning in evidence.warnings:
            say(f"Warning: {warning}", "yellow")


def say_trained(
    estimator: "AcquisitionClassifier", table: "PastTable", *, with_blanks: bool
) -> None:
    from probewise.learn.estimator import model_of
    from probewise.learn.evaluation.blanks import blank_figures
    from probewise.learn.evaluation.findings import blank_sentences
    from probewise.learn.evaluation.line import spec_limit_notes

    model = model_of(estimator)
    assert model.baseline
    kinds = [attribute.kind for attribute in model.problem.attributes.values()]
    categories = kinds.count("category")
    counts = ", ".join(f"{count:,} {name}" for name, count in table.cases_by_label.items())
    say(f"Trained {model.policy} on {len(table.labels):,} cases: {counts}.")
    say(
        f"Attributes: {counted(kinds.count('number'), 'number')}, {categories} "
        f"{'category' if categories == 1 else 'categories'}. "
        f"Today's spend is {mean_text(model.baseline.spend.mean)} a case; testing everything costs "
        f"{amount_text(model.problem.full_price)}."
    )
    if with_blanks:
        say_notes(spec_limit_notes(table))
        if not model.problem.has_spec_limits:
            say(" ".join(blank_sentences(blank_figures(table))))
        if not model.problem.known and estimator.decide({}).finished:
            say("Warning: at these prices and costs, the model orders no test at all.", "yellow")
    if model.problem.program:
        _say_program(model)
    if model.problem.has_spec_limits:
        _say_line(model)
    elif model.problem.label_from:
        _say_share(model.problem.share_in_force)


def _say_share(share: float) -> None:
    if share:
        say(
            f"{percent(share)} of cases get every test, so that the monitor can see what is missed."
        )
    else:
        say("Warning: no case is fully tested, so nothing will show what is missed.", "yellow")


def _say_program(model: "Model") -> None:

    problem, program = model.problem, model.problem.program
    assert program
    is_moved = problem.test_order != tuple(problem.tests)
    order = "Only its movable tests change places." if is_moved else "Its order stands."
    say(f"{program.sentence} {order}")
    if kept := [name for name in problem.tests if name in problem.never_skipped]:
        say(f"Never skipped, as set-up steps or by always: {listed(kept, 20)}.")
    if model.domain:
        is_partial = model.domain.often_fails @ model.tariff.yielding.T > 0
        if partial := [*compress(problem.tests, is_partial & ~model.tariff.is_conditional)]:
            say(
                f"Some passed units lack {listed(partial)}, and no reading tells which. Such a "
                "test counts as sampled. If it applies only to some units, name it in conditional."
            )
    say_skips_of(model)


def _say_line(model: "Model") -> None:
    from probewise.policies.limits.branches import branch_sentences

    problem = model.problem
    limited = sum(bool(attribute.limits) for attribute in problem.attributes.values())
    say(f"{limited} attributes have spec limits. A broken one gives {problem.fail_label}.")
    if not problem.program:
        say(
            "The tests may run in any order, and any may be skipped. If the columns are a test "
            "program, give --sites 1 to keep its order and its set-up steps."
        )
    if model.policy_class.labels_by_limits:
        say_notes(branch_sentences(model.arrays, problem))
    elif model.policy != "all":
        say(
            f"Warning: {model.policy} can fail a unit whose readings are all within their limits. "
            "--policy limits never does.",
            "yellow",
        )
    if share := problem.share_in_force:
        say(f"{percent(share)} of units get every test, so that a skipped test can come back.")
    else:
        say("Warning: no unit is fully tested, so a skipped test can never come back.", "yellow")


def say_chart(view: "ChartView") -> None:
    """Print a chart as an outline, with a line for each answer."""
    from probewise.learn.exports.outline import chart_outline

    say()
    for line in chart_outline(view):
        say(line)
    say()


def say_figures(figures: "Evaluation", *, with_hash: bool = True) -> None:
    from probewise.learn.evaluation.chart_findings import sizes_sentence
    from probewise.learn.evaluation.findings import Findings, is_in_doubt
    from probewise.learn.evaluation.line_findings import line_rows

    findings = Findings.about(figures)
    say("\n".join(findings.headline), "bold")
    for warning in findings.warnings:
        say(f"Warning: {warning}", "yellow")
    if "line" in findings.row:
        say()
        header, *rows = line_rows(figures)
        say_table(header, rows, numbers_from=1)
        say_skips(findings.row["line"]["skips"], findings.name)
    say("\nCost per case, with 95% intervals")
    baseline, policies = figures["today"], [*figures["policies"], *figures.get("yardsticks", ())]
    say_table(
        ["Policy", "Spend", "Error cost", "Total", "Tests", "Wrong, by true label"],
        [_cost_row("today", baseline), *(_cost_row(_marked_name(row), row) for row in policies)],
        numbers_from=1,
    )
    if any(map(is_in_doubt, policies)):
        say("* Orders a test that some cases never got. The interval holds whatever would follow.")
    if sizes := sizes_sentence(figures):
        say(sizes)
    say()
    if "line" not in findings.row:
        header = ["True label", "By", "Sensitivity", "Specificity"]
        say_table(header, _accuracy(findings, "sensitivity", "specificity"), numbers_from=2)
        say()
        header = ["Label", "By", "Positive predictive value", "Negative predictive value"]
        values = _accuracy(findings, "positive_predictive_value", "negative_predictive_value")
        say_table(header, values, numbers_from=2)
    say_subgroups(findings)
    say()
    say(" ".join([findings.method, *findings.population, *findings.blanks]))
    if with_hash and figures.get("limit") and figures["model_sha256"]:
        say(f"The model's SHA-256 is {figures['model_sha256']}.")


def _marked_name(row: "PolicyFigures") -> str:
    from probewise.learn.evaluation.findings import is_in_doubt

    name = f"{row['policy']}*" if is_in_doubt(row) else row["policy"]
    return f"{name} (limit not shown)" if row.get("limit_refusal") else name


def _cost_row(name: str, row: "CostFigures") -> list[str]:
    wrong = [
        f"{label} {counts['wrong']}/{counts['cases']}"
        + (f" ({counts['referred']} referred)" if counts["referred"] else "")
        for label, counts in (row["errors_by_label"] or {}).items()
    ]
    return [
        name,
        *(interval_text(row[key], mean_text) for key in ("spend", "error_cost", "total_cost")),
        f"{row['tests_per_case']:.1f}",
        ", ".join(wrong),
    ]


def _accuracy(findings: "Findings", *rates: _Rate) -> list[list[str]]:
    rows: dict[str, CostFigures] = {"today": findings.figures["today"], findings.name: findings.row}
    return [
        [label, name, *(interval_text(accuracy[label][rate], rate_text) for rate in rates)]
        for label in findings.figures["labels"]
        for name, row in rows.items()
        if (accuracy := row["accuracy_by_label"])
    ]


def write_report(path: Path, figures: "Evaluation", title: str, policy: str | None = None) -> None:
    from probewise.disk import write_bytes
    from probewise.learn.evaluation.report import render_report

    write_bytes(path, render_report(figures, title, policy).encode())
    complain(f"Wrote {path}.")
