"""The evaluation as one self-contained HTML page."""

from threading import Lock
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from probewise.learn.evaluation import charts

_DRAWING = Lock()  # matplotlib's style is global


def render_report(figures: dict[str, Any], title: str) -> str:
    pages = Environment(
        loader=PackageLoader(__package__, ""), autoescape=True, undefined=StrictUndefined
    )
    pages.filters["money"] = "{:,.2f}".format
    pages.filters["percent"] = "{:.0%}".format
    with _DRAWING:
        drawn = {
            "costs": charts.chart(charts.costs, figures, 9, 1.2 + 0.38 * len(figures["policies"])),
            "trade_off": charts.chart(charts.trade_off, figures, 4.8, 4.4),
            "calibration": charts.chart(charts.calibration, figures, 4.8, 4.4),
        }
    return pages.get_template("report.html").render(title=title, charts=drawn, **figures)
