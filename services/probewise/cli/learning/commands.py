"""`probewise train` and `probewise evaluate`."""

import hashlib
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from probewise.cli.learning.fitting import about, fit
from probewise.cli.learning.options import refuse_to_overwrite, with_options
from probewise.cli.learning.sources import Sources
from probewise.cli.learning.summary import (
    say_figures,
    say_miss_rate_evidence,
    say_notes,
    say_trained,
)
from probewise.cli.output import AsJson, complain, progress, say, say_json
from probewise.errors import InputError

if TYPE_CHECKING:
    from probewise.learn import AcquisitionClassifier
    from probewise.learn.evaluation.results import Evaluation, Source
    from probewise.tables.past_cases import PastCases


@with_options(Sources)
def train(
    sources: Sources,
    out: Annotated[Path, Option(metavar="MODEL", help="The model file to write.")],
    policy: Annotated[
        str | None,
        Option(metavar="NAME", help="By default auto; with spec limits, limits."),
    ] = None,
    with_evaluation: Annotated[
        bool, Option("--evaluate", help="Also validate it, and keep the report in the model file.")
    ] = False,
) -> None:
    """Train a model from past cases, a price list and the cost of each error."""
    from probewise.learn.estimator import model_of
    from probewise.policies.model_file import read_model

    refuse_to_overwrite(out, "--out", *sources.files)
    estimator, past = sources.for_training()
    estimator.set_params(policy=policy)
    table = fit(estimator, past)
    figures = None
    if with_evaluation:
        figures = _evaluated(estimator, past, [model_of(estimator).policy])
        figures |= {"source": _source(sources.table), "model_sha256": None}  # they change the hash
    estimator.save(out, evaluation=dict(figures) if figures else None)
    say_trained(estimator, table, with_blanks=figures is None)
    if figures:
        say_figures(figures)
    else:
        say_miss_rate_evidence(estimator)
    if estimator.miss_limit_:
        say(f"The model's SHA-256 is {read_model(out).content_hash}.")
    say(f"Wrote {out}. Next: probewise publish {out} --problem NAME")


@with_options(Sources)
def evaluate(
    sources: Sources,
    policy: Annotated[
        list[str] | None, Option(metavar="NAME", help="Compare these with all and none. Repeat it.")
    ] = None,
    model: Annotated[
        Path | None, Option(metavar="FILE", help="Score this saved model, and train nothing.")
    ] = None,
    folds: Annotated[int, Option(min=2, help="How many folds; with --time, periods.")] = 5,
    as_json: AsJson = False,
    report: Annotated[
        Path | None, Option(metavar="HTML", help="Write a self-contained page.")
    ] = None,
) -> None:
    """Estimate what each policy would cost per case, beside the baseline that your table shows."""
    from probewise.policies.model_file import read_model

    if report:
        refuse_to_overwrite(report, "--report", model, *sources.files)
    if model and policy:
        raise InputError("a model brings its own policy; give none", field="--model")
    estimator, past = sources.for_scoring(model) if model else sources.for_training()
    figures = _evaluated(estimator, past, policy, folds, prefit=bool(model))
    figures["notes"] = [*past.notes, *figures["notes"]]
    figures["source"] = _source(sources.table)
    if model:
        figures["model_sha256"] = read_model(model).content_hash
    say_notes(figures["notes"])
    if as_json:
        say_json(figures)
    else:
        say_figures(figures)
    if report:
        from probewise.disk import write_bytes
        from probewise.learn.evaluation.report import render_report

        title = f"{model.name} on {sources.table.name}" if model else sources.table.name
        write_bytes(report, render_report(figures, title).encode())
        complain(f"Wrote {report}.")


def _evaluated(
    estimator: "AcquisitionClassifier",
    past: "PastCases",
    policies: list[str] | None,
    folds: int = 5,
    *,
    prefit: bool = False,
) -> "Evaluation":
    """Evaluate `policies` beside all and none, or else the usual ones."""
    from probewise.learn.evaluation.validation import USUAL, evaluation_of

    chosen = [*policies, "all", "none"] if policies else USUAL
    with progress("Validating") as report:
        return evaluation_of(
            estimator, past.X, past.y, about(past), chosen, folds, report, prefit=prefit
        )


def _source(table: Path) -> "Source":
    """What a validation report says of the data. A folder or a pipe has no hash."""
    if not table.is_file():
        return {"name": table.name, "sha256": None}
    with table.open("rb") as file:
        return {"name": table.name, "sha256": hashlib.file_digest(file, "sha256").hexdigest()}
