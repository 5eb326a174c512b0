"""Chooses an export by the ending of its file's name."""

from pathlib import Path

from probewise.errors import InputError
from probewise.learn.exports.csv import rules_csv
from probewise.learn.exports.dmn import rules_dmn
from probewise.learn.exports.rules import rules_of
from probewise.learn.exports.svg import chart_svg
from probewise.learn.exports.toml import chart_toml
from probewise.learn.exports.view import has_chart, terms_text, view_of
from probewise.policies.model_file import ModelFile
from probewise.wording import quoted


def exported(file: ModelFile, out: Path, title: str = "Flow chart") -> bytes:
    """Return the content that `out` is to have."""
    model = file.model
    if not has_chart(model):
        raise InputError(
            f"the model's policy is {quoted(model.policy)}, which has no flow chart; "
            "train one with --policy chart"
        )
    evidence = model.miss_rate_evidence
    notes = [
        terms_text(model),
        *(evidence.sentences(model.problem) if evidence else ()),
        f"The model's SHA-256 is {file.content_hash}.",
    ]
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
