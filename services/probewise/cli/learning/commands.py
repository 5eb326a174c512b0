"""`probewise train` and `probewise evaluate`."""

from contextlib import nullcontext, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, cast

from typer import Argument, Option

from probewise.cli.learning.fitting import fit
from probewise.cli.learning.options import refuse_to_overwrite, with_options
from probewise.cli.learning.sources import Sources
from probewise.cli.learning.summary import (
    say_chart,
    say_figures,
    say_miss_rate_evidence,
    say_notes,
    say_trained,
    write_report,
)
from probewise.cli.output import AsJson, progress, say, say_json
from probewise.errors import InputError

if TYPE_CHECKING:
    from probewise.learn import Policy
    from probewise.learn.evaluation.results import Evaluation

MaxEnds = Annotated[
    int | None, Option(metavar="N", min=1, help="The most ends of a grown chart; 16 by default.")
]


@with_options(Sources)
def train(
    sources: Sources,
    out: Annotated[Path | None, Option(metavar="MODEL", help="The model file to write.")] = None,
    policy: Annotated[
        str | None,
        Option(metavar="NAME", help="By default auto; with spec limits, limits."),
    ] = None,
    max_ends: MaxEnds = None,
    chart: Annotated[
        Path | None, Option(metavar="FILE", help="Make the model of this flow chart, as it is.")
    ] = None,
    with_evaluation: Annotated[
        bool, Option("--evaluate", help="Also validate it, and keep the report in the model file.")
    ] = False,
    report: Annotated[
        Path | None, Option(metavar="HTML", help="As --evaluate, and write the report as a page.")
    ] = None,
) -> None:
    """Train a model from past cases, a price list and the cost of each error."""
    from probewise.deciding.skips import skips_of
    from probewise.learn.estimator import model_of
    from probewise.learn.exports.plan import has_plan
    from probewise.learn.exports.view import has_chart, view_of
    from probewise.learn.validating import evaluated, on_held_out_cases, report_to_keep
    from probewise.policies.model_file import read_model

    if sources.write_prices:
        sources.for_training()  # which ends the command
    if out is None:
        raise InputError("is missing; name the model file to write", field="--out")
    refuse_to_overwrite(out, "--out", chart, *sources.files)
    if report:
        refuse_to_overwrite(report, "--report", out, chart, *sources.files)
    chosen = _chart_policy([policy] if policy else [], max_ends, chart) or policy
    estimator, past = sources.for_training()
    estimator.set_params(policy=chosen)
    table = fit(estimator, past)
    model, found = model_of(estimator), None
    is_asked = with_evaluation or report
    # A chart that every case has shaped has no figures at its ends, until it is cross-validated.
    lacks_counts = has_chart(model) and not view_of(model)["counts"]
    if is_asked or chart or lacks_counts:
        with nullcontext() if is_asked else suppress(InputError), progress("Validating") as shown:
            policies = [] if chart else [chosen or model.policy]
            found = evaluated(estimator, past, sources.table, shown, policies, prefit=bool(chart))
    elif model.problem.max_miss:
        with progress("Validating") as shown:
            found = on_held_out_cases(estimator, past, sources.table, shown)
    estimator.save(out, evaluation=found and report_to_keep(found))
    figures, sha256 = found and found.figures, read_model(out).content_hash
    is_shown = bool(figures and (is_asked or lacks_counts))
    say_trained(estimator, table, with_blanks=not is_shown)
    if figures:
        figures["model_sha256"] = sha256
    if figures and is_shown:
        say_figures(figures, with_hash=False)
    else:
        say_miss_rate_evidence(estimator)
    if figures:
        say(f"The model's SHA-256 is {sha256}.")
        say("It covers the validation report, which the model file holds.")
    if figures and report:
        write_report(report, figures, out.name)
    if has_chart(model):
        say_chart(view_of(model, figures))
        say(f"To print the chart: probewise export {out} --out chart.svg")
    if has_plan(model):
        say(f"To print the plan: probewise export {out} --out plan.html")
    accept = " --accept-skips" if skips_of(model) else ""
    say(f"Wrote {out}. Next: probewise publish {out} --problem NAME{accept}")


@with_options(Sources)
def evaluate(
    sources: Sources,
    policy: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="Compare these with the yardsticks. Repeat it."),
    ] = None,
    model: Annotated[
        Path | None, Option(metavar="FILE", help="Score this saved model, and train nothing.")
    ] = None,
    max_ends: MaxEnds = None,
    chart: Annotated[
        Path | None, Option(metavar="FILE", help="Validate this flow chart, as train would.")
    ] = None,
    compare: Annotated[
        list[Path] | None,
        Option(metavar="FILE", help="Score this flow chart beside the policies. Repeat it."),
    ] = None,
    folds: Annotated[int, Option(min=2, help="How many folds; with --time, periods.")] = 5,
    as_json: AsJson = False,
    report: Annotated[
        Path | None, Option(metavar="HTML", help="Write a self-contained page.")
    ] = None,
) -> None:
    """Estimate what each policy would cost per case, beside the baseline that your table shows."""
    from probewise.learn.evaluation.validation import USUAL
    from probewise.learn.validating import evaluated, hash_with_report
    from probewise.policies.model_file import read_model

    if report:
        refuse_to_overwrite(report, "--report", model, chart, *(compare or ()), *sources.files)
    if model and (policy or max_ends or chart):
        raise InputError("a model brings its own policy; give none", field="--model")
    policies: list[str | Policy] = [*(policy or ())]
    own = _chart_policy(policy or [], max_ends, chart)
    estimator, past = sources.for_scoring(model) if model else sources.for_training()
    if chart:
        fit(estimator.set_params(policy=own), past)
    elif own:
        policies = [own if each == own.name else each for each in policy or USUAL]
    prefit = bool(model or chart)
    with progress("Validating") as shown:
        found = evaluated(
            estimator, past, sources.table, shown, policies, folds, compare or (), prefit=prefit
        )
    figures = found.figures
    figures["model_sha256"] = read_model(model).content_hash if model else hash_with_report(found)
    say_notes(figures["notes"])
    if as_json:
        say_json(figures)
    else:
        say_figures(figures)
    if report:
        title = f"{model.name} on {sources.table.name}" if model else sources.table.name
        write_report(report, figures, title)


def export(
    model: Annotated[Path, Argument(metavar="MODEL", help="A model file.")],
    out: Annotated[Path | None, Option(metavar="FILE", help="Its ending chooses the form.")] = None,
    report: Annotated[
        Path | None, Option(metavar="HTML", help="Write the validation report that it holds.")
    ] = None,
) -> None:
    """Write a flow chart as .svg, .toml, .dmn or .csv, or a line's plan as .html, .svg or .csv."""
    from probewise.disk import write_bytes
    from probewise.learn.exports.formats import exported
    from probewise.policies.model_file import read_model

    if not (out or report):
        raise InputError("is missing; name the file to write, or give --report", field="--out")
    file = read_model(model)
    if report:
        refuse_to_overwrite(report, "--report", model, out)
        if not file.evaluation:
            raise InputError("the model holds no report; train it with --evaluate")
        figures = cast("Evaluation", file.evaluation | {"model_sha256": file.content_hash})
        write_report(report, figures, model.name, file.model.policy)
    if out:
        refuse_to_overwrite(out, "--out", model)
        write_bytes(out, exported(file, out, model.name))
        say(f"Wrote {out}.")


def _chart_policy(named: list[str], max_ends: int | None, file: Path | None) -> "Policy | None":
    """Make the chart that the options ask for, if they say anything about one."""
    from probewise.learn import Chart

    if file and (max_ends or set(named) - {Chart.name}):
        raise InputError(
            "is used as it is; give no other --policy, and no --max-ends", field="--chart"
        )
    if max_ends and named and Chart.name not in named:
        raise InputError("is only for the policy chart", field="--max-ends")
    if file:
        return Chart(file=file)
    return Chart(max_ends) if max_ends else None
