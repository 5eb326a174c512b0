"""An evaluation's figures for a production line, in plain sentences."""

from probewise.learn.evaluation.results import Evaluation, PolicyFigures, Range
from probewise.terms.money import mean_text


def range_text(ends: Range, form: str = ",") -> str:
    return " to ".join(dict.fromkeys(format(end, form) for end in (ends["low"], ends["high"])))


def seconds_text(ends: Range) -> str:
    return " to ".join(dict.fromkeys(mean_text(end) for end in (ends["low"], ends["high"])))


def timed_thing(figures: Evaluation) -> str:
    """Name what the seconds are of."""
    sites = figures["today"]["line"].get("sites", 1)
    return "a unit" if sites == 1 else f"a touchdown of {sites} sites"


def line_sentences(figures: Evaluation, row: PolicyFigures) -> list[str]:
    """State the bound on escapes first, since the few that were seen say little of later lots."""
    line, baseline, name = row["line"], figures["today"]["line"], row["policy"]
    units = figures["validation"]["scored_cases"]
    assuming = baseline.get("caveat", ", if prices are seconds" * baseline["prices_as_seconds"])
    why_a_range = ""
    if line["escapes"]["low"] < line["escapes"]["high"]:
        why_a_range = " It is a range, since failed units never got their later tests."
    saved = 1 - line["seconds"]["high"] / (baseline["seconds"]["high"] or 1)
    saving = f", which saves {saved:.0%}" if saved >= 0.005 else ""
    return [
        f"With {name}, at most {line['escapes_ppm_bound']:,} ppm would escape on more units like "
        "these, at 95% confidence.",
        f"Today's flow takes {seconds_text(baseline['seconds'])} seconds {timed_thing(figures)}. "
        f"{name} would take {seconds_text(line['seconds'])}{saving}{assuming}.",
        f"Of {units:,} units, it would scrap {line['good_scrapped']:,} good ones, and let "
        f"{range_text(line['escapes'])} bad ones escape: {range_text(line['escapes_ppm'])} ppm."
        f"{why_a_range}",
    ]


def advice_sentences(figures: Evaluation) -> list[str]:
    if not (advice := figures.get("recommendation")):
        return []
    change, rows = (
        advice["limits_less_plan"],
        (*figures["policies"], *figures.get("yardsticks", ())),
    )
    mean, low, high = (mean_text(change[key], signed=True) for key in ("mean", "low", "high"))
    by = f"changes the total cost by {mean} a unit ({low} to {high})"
    [plan] = (row["line"] for row in rows if row["policy"] == "plan")
    match advice["policy"]:
        case "plan" if not plan.get("skips"):
            said = "today's flow. At these costs, the history shows no test that is safe to skip."
        case "limits":
            said = f"deciding unit by unit, with --policy limits. Against the fixed plan, it {by}."
        case "plan":
            said = f"the fixed plan, with --policy plan. Deciding unit by unit {by}, which does "
            said += "not show that it is better."
            if not any(change.values()):
                said = (
                    "the fixed plan, with --policy plan. Deciding unit by unit comes to the same."
                )
        case other:
            said = f"skipping nothing, with --policy {other}. Escapes outweigh the plan's saving."
    return [f"Recommended: {said}"]


def line_rows(figures: Evaluation) -> list[list[str]]:
    """Lay out the table of times and escapes, with its header first."""
    header = ["Policy", "Escapes at most, ppm", f"Seconds {timed_thing(figures)}", "Tests skipped"]
    rows = [[*header, "Escapes seen", "Good units scrapped"]]
    rows.append(["today", "", seconds_text(figures["today"]["line"]["seconds"]), "", "", ""])
    for row in (*figures["policies"], *figures.get("yardsticks", ())):
        line = row["line"]
        skipped = f"{len(line['skips']):,}" if "skips" in line else ""
        first = [row["policy"], f"{line['escapes_ppm_bound']:,}", seconds_text(line["seconds"])]
        rows.append([*first, skipped, range_text(line["escapes"]), f"{line['good_scrapped']:,}"])
    return rows
