"""The flow charts on a model's page and on a case's."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from markupsafe import Markup

from probewise.cases.events import DecisionMade
from probewise.cases.history.chain import Event
from probewise.learn.evaluation.chart_findings import agreement_sentence
from probewise.learn.exports.svg import chart_svg
from probewise.learn.exports.view import has_chart, view_of
from probewise.policies.chart.flow import Place, Way
from probewise.policies.chart.stored import chart_in
from probewise.policies.model_file import ModelFile
from probewise.store.rows import StoredCase
from probewise.store.unit_of_work import UnitOfWork
from probewise.terms.problem import Problem
from probewise.usecases import models


class Picture(NamedTuple):
    svg: Markup
    caption: str | None


def of_model(file: ModelFile, terms: Problem) -> Picture | None:
    """Draw a model's own chart, or else the nearest one that its evaluation has found."""
    model = file.model.under(terms)
    # Nothing checks the evaluation in an uploaded file, and the page must open whatever it holds.
    with suppress(LookupError, TypeError, ValueError, AttributeError):
        if has_chart(model):
            return Picture(Markup(chart_svg(view_of(model, file.evaluation))), None)
        for view in (file.evaluation or {}).get("charts", ()):
            if view["policy"] == model.policy:
                return Picture(Markup(chart_svg(view)), agreement_sentence(view))
    return None


def of_case(work: UnitOfWork, stored: StoredCase, history: Sequence[Event]) -> Picture | None:
    """Draw the chart of a case's model, with the path of its latest decision marked."""
    decisions = (e.data for e in reversed(history) if isinstance(e.data, DecisionMade))
    latest = next(decisions, None)
    if latest is None or "path" not in latest.reasons:
        return None
    model = models.model_of_case(work, stored)
    if not has_chart(model):  # a user's own policy may give a path too
        return None
    path = [Place(step["step"], step["answer"]) for step in latest.reasons["path"]]
    end = chart_in(model.arrays, model.problem).ends.get(path[-1]) if path else None
    if end and not _has_followed(end, latest):
        path.pop()
    view = view_of(model)
    view["counts"] = None
    return Picture(Markup(chart_svg(view, path=path)), latest.reasons["summary"])


def _has_followed(end: Way, decision: DecisionMade) -> bool:
    """Tell whether a decision is the one that this end of the chart gives."""
    by = decision.reasons["by"]
    if end.measure:
        return by in ("policy", "measurement")
    return by not in ("rule", "measurement") and end.label == decision.label and not decision.order
