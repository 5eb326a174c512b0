"""The report's charts, as SVG that goes inside the page."""

import io
from collections.abc import Callable
from itertools import cycle
from typing import Any

from markupsafe import Markup
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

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
    draw: Callable[[Axes, dict[str, Any]], None],
    figures: dict[str, Any],
    width: float,
    height: float,
) -> Markup:
    with rc_context({**_STYLE, "svg.hashsalt": draw.__name__}):
        figure, text = Figure((width, height), layout="constrained"), io.StringIO()
        draw(figure.subplots(), figures)
        figure.savefig(
            text, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Type", "Format"))
        )
    svg = text.getvalue()
    return Markup(svg[svg.index("<svg") :])


def costs(axes: Axes, figures: dict[str, Any]) -> None:
    rows = figures["policies"][::-1]
    positions, left = range(len(rows)), [0.0] * len(rows)
    for key, name, colour in (
        ("spend", "Tests", _SPEND),
        ("error_cost", "Errors", _ERRORS),
        ("waiting_cost", "Waiting", _WAITING),
    ):
        widths = [row[key]["mean"] for row in rows]
        if any(widths):
            axes.barh(positions, widths, 0.62, left, color=colour, label=name)
            left = [a + b for a, b in zip(left, widths, strict=True)]
    low, high = ([row["total_cost"][end] for row in rows] for end in ("low", "high"))
    axes.hlines(positions, low, high, color=_INK, label="95% interval of the total")
    axes.set_yticks(positions, [row["policy"] for row in rows])
    axes.set_xlabel("Cost per case")
    axes.legend(loc="upper right")


def trade_off(axes: Axes, figures: dict[str, Any]) -> None:
    best = figures["policies"][0]
    curve = [(p["spend"], p["error_cost"]) for p in figures["trade_off"]]
    curve = sorted([*curve, (best["spend"]["mean"], best["error_cost"]["mean"])])
    axes.plot(
        *zip(*curve, strict=True),
        ".-",
        color=_WAITING,
        label=f"{best['policy']}, more or less cautious",
    )
    for row, marker in zip(figures["policies"], cycle("osD^vPX<>ph*H"), strict=False):
        axes.scatter(
            row["spend"]["mean"],
            row["error_cost"]["mean"],
            45,
            marker=marker,
            label=row["policy"],
            zorder=3,
        )
    axes.set(xlabel="Spend on tests per case", ylabel="Error cost per case", ylim=0)
    axes.legend(fontsize=8, ncols=2, loc="lower center", bbox_to_anchor=(0.5, 1))


def calibration(axes: Axes, figures: dict[str, Any]) -> None:
    bins = figures["policies"][0]["calibration"]["bins"]
    most = max(b["cases"] for b in bins)
    axes.plot([0, 1], [0, 1], "--", color=_WAITING)
    sizes = [15 + 260 * b["cases"] / most for b in bins]
    axes.scatter(
        [b["stated"] for b in bins], [b["observed"] for b in bins], sizes, _SPEND, zorder=3
    )
    axes.set(xlabel="Probability stated at the stop", ylabel="How often it came true")
