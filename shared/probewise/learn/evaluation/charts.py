"""The report's charts, as SVG that goes inside the page."""

import io
from collections.abc import Callable
from itertools import cycle
from textwrap import fill
from typing import Any

from markupsafe import Markup
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from probewise.deciding.miss_rate.bounds import upper_bound
from probewise.learn.evaluation.findings import Findings
from probewise.learn.evaluation.results import CostFigures
from probewise.policies.registry import DEFAULT_POLICY
from probewise.wording import percent

_SPEND, _ERRORS, _WAITING, _INK = "#1d6a96", "#d9822b", "#9aa7b1", "#1c2b36"
_STYLE: Any = {
    "svg.fonttype": "none",
    "text.parse_math": False,  # a label with dollar signs is not a formula
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}


def chart(
    draw: Callable[..., None], findings: Findings, width: float, height: float, *about: str
) -> Markup:
    with rc_context({**_STYLE, "svg.hashsalt": " ".join([draw.__name__, *about])}):
        figure, text = Figure((width, height), layout="constrained"), io.StringIO()
        draw(figure.subplots(), findings, *about)
        figure.savefig(
            text, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Type", "Format"))
        )
    svg = text.getvalue()
    return Markup(svg[svg.index("<svg") :])


def costs(axes: Axes, findings: Findings) -> None:
    policies, baseline = findings.figures["policies"][::-1], findings.baseline
    rows: list[CostFigures] = [*policies]
    names = [row["policy"] for row in policies]
    waiting = [row["waiting_cost"]["mean"] for row in policies]
    if baseline:
        rows.append(baseline)
        names.append("today" if baseline["error_cost"] else "today (errors not known)")
        waiting.append(0)
    errors = [row["error_cost"]["mean"] if row["error_cost"] else 0 for row in rows]
    positions, left = range(len(rows)), [0.0] * len(rows)
    for widths, name, colour in (
        ([row["spend"]["mean"] for row in rows], "Tests", _SPEND),
        (errors, "Errors", _ERRORS),
        (waiting, "Waiting", _WAITING),
    ):
        if any(widths):
            axes.barh(positions, widths, 0.62, left, color=colour, label=name)
            left = [a + b for a, b in zip(left, widths, strict=True)]
    totals = [row["total_cost"] or row["spend"] for row in rows]
    low, high = ([total[end] for total in totals] for end in ("low", "high"))
    axes.hlines(positions, low, high, color=_INK, label="95% interval of the total")
    axes.set_yticks(positions, names)
    # Bounds can be so wide that they would squeeze the bars.
    axes.set(xlabel="Cost per case", xlim=(0, min(max(high) * 1.03, max(left) * 1.6) or 1))
    axes.legend(ncols=4, loc="lower center", bbox_to_anchor=(0.5, 1))


def trade_off(axes: Axes, findings: Findings) -> None:
    figures, own, baseline = findings.figures, findings.row, findings.baseline
    if findings.is_described and figures["trade_off"]:
        curve = [(point["spend"], point["error_cost"]) for point in figures["trade_off"]]
        curve = sorted([*curve, (own["spend"]["mean"], own["error_cost"]["mean"])])
        label = f"{findings.name}, more or less cautious"
        axes.plot(*zip(*curve, strict=True), ".-", color=_WAITING, label=label)
    for row, marker in zip(figures["policies"], cycle("osD^vPX<>phH"), strict=False):
        point = row["spend"]["mean"], row["error_cost"]["mean"]
        axes.scatter(*point, 45, marker=marker, label=row["policy"], zorder=3)
    if baseline and baseline["error_cost"]:
        point = baseline["spend"]["mean"], baseline["error_cost"]["mean"]
        axes.scatter(*point, 130, _INK, marker="*", label="today", zorder=3)
    elif baseline:
        axes.axvline(baseline["spend"]["mean"], color=_INK, linestyle=":", label="today's spend")
    axes.set(xlabel="Spend on tests per case", ylabel="Error cost per case", ylim=0)
    axes.legend(fontsize=8, ncols=2, loc="lower center", bbox_to_anchor=(0.5, 1))


def cost_by_ends(axes: Axes, findings: Findings) -> None:
    sizes = findings.figures["chart_sizes"]
    ends = [size["max_ends"] for size in sizes]
    mean, low, high = (
        [size["total_cost"][key] for size in sizes] for key in ("mean", "low", "high")
    )
    axes.vlines(ends, low, high, color=_WAITING, label="95% interval")
    axes.plot(ends, mean, "o-", color=_SPEND, label="chart")
    rivals = [row for row in findings.figures["policies"] if row["policy"] == DEFAULT_POLICY]
    if rivals and "limit" not in findings.figures:  # under a limit, its cases may be others
        axes.axhline(rivals[0]["total_cost"]["mean"], color=_ERRORS, label=DEFAULT_POLICY)
    axes.set(xscale="log", xlabel="Ends, at most", ylabel="Total cost per case")
    axes.set_xticks(ends, [str(count) for count in ends])
    axes.minorticks_off()
    axes.legend(fontsize=8, ncols=3, loc="lower center", bbox_to_anchor=(0.5, 1))


def spend_by_miss_rate(axes: Axes, findings: Findings, label: str) -> None:
    assert findings.miss_rate
    points = [(limit, spend) for limit, spend, _ in findings.miss_rate.curve(label)]
    own = findings.miss_rate.figures["scored"]["spend"]
    _against_miss_rate(
        axes, findings, label, points, own, findings.figures["today"]["spend"]["mean"]
    )
    axes.set(ylabel="Spend on tests per case")


def false_alarms_by_miss_rate(axes: Axes, findings: Findings, label: str) -> None:
    assert findings.miss_rate
    points = [(limit, alarms) for limit, _, alarms in findings.miss_rate.curve(label)]
    baseline = (findings.miss_rate.figures["today_false_alarms"] or {}).get(label)
    _against_miss_rate(
        axes, findings, label, points, findings.miss_rate.scored[label].false_alarms, baseline
    )
    axes.set(ylabel="False alarms")
    axes.yaxis.set_major_formatter(lambda share, _: percent(share))


def _against_miss_rate(
    axes: Axes,
    findings: Findings,
    label: str,
    points: list[tuple[float, float]],
    own: float,
    baseline: float | None,
) -> None:
    assert findings.miss_rate
    scored = findings.miss_rate.scored[label]
    axes.plot(*zip(*points, strict=True), ".-", color=_WAITING, label="other settings")
    axes.scatter(scored.bound, own, 60, _SPEND, label=findings.name, zorder=3)
    axes.axvline(scored.limit, color=_ERRORS, label="the limit")
    if baseline is not None:
        axes.axhline(baseline, color=_INK, linestyle=":", label="today")
    counts = (findings.figures["today"]["errors_by_label"] or {}).get(label)
    if counts and baseline is not None:
        bound = upper_bound(
            counts["wrong"], counts["cases"], findings.miss_rate.figures["confidence"]
        )
        axes.scatter(bound, baseline, 130, _INK, marker="*", zorder=3)
    axes.set(xlabel=fill(f"Limit on missed {label} cases that can be shown", 48), xscale="log")
    axes.set_ylim(0, axes.get_ylim()[1] * 1.1)
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter(lambda share, _: percent(share))
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.legend(fontsize=8, ncols=4, loc="lower center", bbox_to_anchor=(0.5, 1))


def calibration(axes: Axes, findings: Findings) -> None:
    bins = findings.row["calibration"]["bins"]
    most = max((b["cases"] for b in bins), default=1)
    axes.plot([0, 1], [0, 1], "--", color=_WAITING)
    sizes = [15 + 260 * b["cases"] / most for b in bins]
    axes.scatter(
        [b["stated"] for b in bins], [b["observed"] for b in bins], sizes, _SPEND, zorder=3
    )
    axes.set(xlabel="Probability stated at the stop", ylabel="How often it came true")
