"""Chooses an export by the ending of its file's name."""

from pathlib import Path

from probewise.deciding.model import Model
from probewise.errors import InputError
from probewise.learn.exports.csv import rules_csv
from probewise.learn.exports.dmn import rules_dmn
from probewise.learn.exports.plan import has_plan, plan_csv, plan_page
from probewise.learn.exports.rules import rules_of
from probewise.learn.exports.svg import chart_svg
from probewise.learn.exports.toml import chart_toml
from probewise.learn.exports.view import has_chart, terms_text, view_of
from probewise.policies.model_file import ModelFile
from probewise.wording import quoted


def exported(file: ModelFile, out: Path, name: str | None = None) -> bytes:
    """Return the content that `out` is to have. `name` is the model's, for a page's title."""
    model, of = file.model, f" of {name}" if name else ""
    evidence = model.miss_rate_evidence
    notes = [
        *(evidence.sentences(model.problem) if evidence else ()),
        f"The model's SHA-256 is {file.content_hash}.",
    ]
    if has_chart(model):
        return _chart(file, out, f"Flow chart{of}", [terms_text(model), *notes])
    if has_plan(model):
        return _plan(model, out, f"Test plan{of}", notes)
    if model.problem.has_spec_limits:
        raise InputError("the model has no fixed plan; train one with --policy plan")
    raise InputError(
        f"the model's policy is {quoted(model.policy)}, which has no flow chart; "
        "train one with --policy chart"
    )


def _chart(file: ModelFile, out: Path, title: str, notes: list[str]) -> bytes:
    model = file.model
    match out.suffix.lower():
        case ".svg":
            view = view_of(model, file.evaluation)
            return chart_svg(view, title=title, notes=notes, for_paper=True).encode()
        case ".toml":
            return chart_toml(view_of(model, file.evaluation)).encode()
        case ".dmn":
            return rules_dmn(rules_of(model), model.problem, " ".join(notes))
        case ".csv":
            return rules_csv(rules_of(model), model.problem)
    raise InputError(f"{quoted(out.name)} must end in .svg, .toml, .dmn or .csv")


def _plan(model: Model, out: Path, title: str, notes: list[str]) -> bytes:
    match out.suffix.lower():
        case ".html":
            return plan_page(model, "html", title, notes)
        case ".svg":
            return plan_page(model, "svg", title, notes)
        case ".csv":
            return plan_csv(model)
    raise InputError(f"{quoted(out.name)} must end in .html, .svg or .csv for a line's plan")
