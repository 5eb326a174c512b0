"""What an evaluation says of its flow charts, in plain sentences."""

from probewise.learn.evaluation.results import ComparedChart, Evaluation
from probewise.learn.exports.view import ChartView
from probewise.terms.money import mean_text
from probewise.wording import rate_text


def comparison_sentences(figures: Evaluation) -> list[str]:
    referred = {
        row["policy"]: sum(row.get("referrals", {}).values()) for row in figures["policies"]
    }
    sentences = []
    for each in figures.get("compared", []):
        own, other = referred[each["policy"]], referred[each["against"]]
        on_referrals = f" It refers {own:,} of the scored cases, against {other:,}."
        sentences.append(_comparison(each) + (on_referrals if own != other else ""))
    return sentences


def _comparison(compared: ComparedChart) -> str:
    change = compared["total_cost_change"]
    mean, low, high = (mean_text(change[key], signed=True) for key in ("mean", "low", "high"))
    said = (
        f"Against {compared['against']}, {compared['policy']} changes the total cost by "
        f"{mean} a case ({low} to {high})"
    )
    if compared["shaped_it"] and compared["is_fair"]:
        return f"{said}, on the {compared['cases']:,} cases that did not shape it."
    return f"{said}."


def flattery_warnings(figures: Evaluation) -> list[str]:
    unknown = [
        f"{view['policy']} was grown on another table. If that had any of these cases, they "
        "flatter its figures."
        for view in figures.get("charts", [])
        if view["counts"] and view["counts"]["basis"] == "unknown"
    ]
    return unknown + [
        f"{each['policy']} was grown on {each['shaped_it']:,} of the scored cases, which flatter "
        "its row. That row can be compared with other edits of it, but not with the policies."
        for each in figures.get("compared", [])
        if each["shaped_it"]
    ]


def sizes_sentence(figures: Evaluation) -> str | None:
    if not (sizes := figures.get("chart_sizes")):
        return None
    costs = [
        f"{mean_text(size['total_cost']['mean'])} with {size['max_ends']}"
        + (" (limit not shown)" if size.get("limit_refusal") else "")
        for size in sizes
    ]
    return f"A chart costs {', '.join(costs[:-1])} and {costs[-1]} ends at most."


def agreement_sentence(view: ChartView) -> str | None:
    if not (agreement := view.get("agreement")):
        return None
    return (
        f"{view['policy']} follows no chart, but this small one comes near it. The two end "
        f"{rate_text(agreement['ending'])} of cases in the same way, and order the very same tests "
        f"for {rate_text(agreement['tests'])}."
    )
