"""The evaluation as one self-contained HTML page."""

from threading import Lock

from markupsafe import Markup

from probewise.deciding.skips import SIDE_EFFECTS
from probewise.learn.evaluation import charts
from probewise.learn.evaluation.chart_findings import agreement_sentence, sizes_sentence
from probewise.learn.evaluation.findings import Findings, is_in_doubt, share_text
from probewise.learn.evaluation.line_findings import line_rows
from probewise.learn.evaluation.population_findings import values_text
from probewise.learn.evaluation.results import Evaluation
from probewise.learn.evaluation.subgroup_findings import misses_text, seen_text, skipped_text
from probewise.learn.evaluation.terms import cost_rows
from probewise.learn.exports.svg import chart_svg
from probewise.learn.pages import templates_of
from probewise.terms.money import mean_text
from probewise.wording import percent, rate_text

_DRAWING = Lock()  # matplotlib's style is global


def render_report(figures: Evaluation, title: str, policy: str | None = None) -> str:
    """Render an evaluation as an HTML page.

    The page is about `policy`, such as that of the model which holds the figures.
    """
    findings = Findings.about(figures, policy)
    pages = templates_of(__package__)
    pages.filters |= {
        "money": mean_text,
        "number": "{:,}".format,
        "rate": rate_text,
        "share": share_text,
        "percent": percent,
        "misses": misses_text,
        "seen": seen_text,
        "skipped": skipped_text,
        "values_text": values_text,
    }
    pages.tests["in_doubt"] = is_in_doubt
    has_curve = "shadow" not in figures
    with _DRAWING:
        charts_by_name = {
            "costs": charts.chart(charts.costs, findings, 9, 1.6 + 0.38 * len(figures["policies"])),
            "trade_off": charts.chart(charts.trade_off, findings, 4.8, 4.4),
            "calibration": charts.chart(charts.calibration, findings, 4.8, 4.4),
        }
        if "chart_sizes" in figures:
            charts_by_name["sizes"] = charts.chart(charts.cost_by_ends, findings, 4.8, 3.2)
        miss_rate_charts = [
            charts.chart(draw, findings, 4.8, 3.4, label)
            for label in (findings.miss_rate.scored if has_curve and findings.miss_rate else ())
            for draw in (charts.spend_by_miss_rate, charts.false_alarms_by_miss_rate)
        ]
    return pages.get_template("report.html").render(
        title=title,
        charts=charts_by_name,
        flow_charts=[
            (view, agreement_sentence(view), Markup(chart_svg(view)))
            for view in figures.get("charts", [])
        ],
        sizes=sizes_sentence(figures),
        line_rows=line_rows(figures) if "line" in findings.row else [],
        side_effects=SIDE_EFFECTS,
        miss_rate_charts=miss_rate_charts,
        miss_rate=findings.miss_rate,
        figures=figures,
        shadow=figures.get("shadow"),
        costs=list(cost_rows(figures["terms"])) if "terms" in figures else [],
        findings=findings,
        labels=figures["labels"],
        own=findings.row,
        today=findings.baseline,
        tests=_tests_by_use(findings),
    )


def _tests_by_use(findings: Findings) -> list[tuple[str, float, float]]:
    """List (test, the policy's share of cases, the baseline's) for the tests that either orders."""
    today = findings.baseline["share_ordered"] if findings.baseline else {}
    rows = [
        (test, own, today.get(test, 0.0)) for test, own in findings.row["share_ordered"].items()
    ]
    return sorted((row for row in rows if row[1] or row[2]), key=lambda row: (-row[1], -row[2]))
