"""A chart in words: what its boxes and its figures say, and the whole of it as lines of text."""

from collections.abc import Collection, Iterator

from probewise.learn.exports.view import ChartView
from probewise.policies.chart.flow import FlowChart, Place, Way
from probewise.terms.money import mean_text
from probewise.wording import counted, rate_text


def chart_outline(view: ChartView) -> list[str]:
    chart, drawn = FlowChart.model_validate(view["chart"]), set[str]()
    figures = end_texts(view, chart)

    def lines(way: Way, place: Place, lead: str, depth: int) -> Iterator[str]:
        counts = f"  [{figures[place]}]" if place in figures else ""
        yield f"{'    ' * depth}{lead}{way_text(view, chart, way, drawn)}{counts}"
        if way.next and way.next not in drawn:
            drawn.add(way.next)
            for at, answer in enumerate(chart.step[way.next].answers):
                yield from lines(answer, Place(way.next, at), f"{answer.text} -> ", depth + 1)

    return [*lines(chart.first, Place(None, 0), "", 0), counts_text(view)]


def way_text(view: ChartView, chart: FlowChart, way: Way, drawn: Collection[str]) -> str:
    """Say where an answer leads. A step that is `drawn` already is only pointed to."""
    if way.label is not None:
        return way.label
    if way.measure:
        return f"Run {view['defining_test']} for the label"
    if way.next is None:
        return "Refer to a person"
    if way.next in drawn:
        return f"Go on at step {way.next}"
    step = chart.step[way.next]
    question = f"{step.ask}, in {step.unit}?" if step.unit else f"{step.ask}?"
    run = view["runs"].get(way.next)
    return f"{way.next}. {run}: {question}" if run else f"{way.next}. {question}"


def end_texts(view: ChartView, chart: FlowChart) -> dict[Place, str]:
    """Give each end's figures, such as "40 cases, 2 wrong (5.0%)"."""
    if not (counts := view["counts"]):
        return {}
    is_imitation, texts = counts["basis"] == "imitation", {}
    for (place, end), cases, wrong in zip(
        chart.ends.items(), counts["reached"], counts["wrong"], strict=True
    ):
        texts[place] = counted(cases, "case")
        if cases and (is_imitation or end.label is not None):
            texts[place] += (
                f", {wrong:,} {'differ' if is_imitation else 'wrong'} ({rate_text(wrong / cases)})"
            )
        elif wrong and counts["basis"] == "cross-validated":
            texts[place] += f"; other charts got {wrong:,} wrong"
    return texts


def counts_text(view: ChartView) -> str:
    """Say where the figures beside a chart's ends come from."""
    if not (counts := view["counts"]):
        return "The ends have no figures, since every case shaped this chart. Evaluate it for them."
    cases = counts["cases"]
    said = {
        "held out": f"The figures are of {cases:,} cases that did not shape this chart.",
        "cross-validated": "The table is too small to hold cases out, so all of it shaped the "
        f"chart. At the ends, each of {cases:,} cases counts as wrong if this chart, or one that "
        "was grown without it, gets it wrong. The totals are those of the latter.",
        "shaped it": f"The figures are of {cases:,} cases of the table that shaped this chart, and "
        "so are better than new cases would give.",
        "unknown": f"The figures are of {cases:,} cases. It is not known whether some of them "
        "shaped this chart, which would flatter it.",
        "imitation": f"The figures are of {cases:,} cases that did not shape this chart. They "
        f"count how often {view['policy']} ends otherwise.",
    }[counts["basis"]]
    if totals := counts.get("totals"):
        missed = [f"{label} {n:,} of {all_:,}" for label, (n, all_) in totals["missed"].items()]
        said += (
            f" In all, it spends {mean_text(totals['spend'])} a case and refers "
            f"{totals['referred']:,}. Wrong, by true label: {', '.join(missed)}."
        )
    if (others := cases - sum(counts["reached"])) > 0:
        said += f" A missing answer, an unusual value or a rule keeps {others:,} from the ends."
    return said
