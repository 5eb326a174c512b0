"""The validation report that a model file holds, so that one hash covers both.

Under a maximum miss rate, `train` and `evaluate` arrive at the same model. They keep the same part
of its figures too, and so give the same hash.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from probewise.deciding.protocol import Policy
from probewise.learn.estimator import AcquisitionClassifier, model_of
from probewise.learn.evaluation.results import Source
from probewise.learn.evaluation.validation import (
    USUAL,
    Evaluated,
    evaluation_of,
    held_out_evaluation,
)
from probewise.learn.fitting import about
from probewise.progress import Progress
from probewise.tables.past_cases import PastCases

_OF_OTHER_POLICIES = ("choice", "chart_sizes", "compared", "recommendation")


def evaluated(
    estimator: AcquisitionClassifier,
    past: PastCases,
    table: Path | None,
    progress: Progress,
    policies: Sequence[str | Policy] = (),
    folds: int = 5,
    compare: Sequence[Path] = (),
    *,
    prefit: bool = False,
) -> Evaluated:
    """Evaluate `policies` beside the yardsticks, or else the usual ones."""
    found = evaluation_of(
        estimator,
        past.X,
        past.y,
        about(past),
        policies or USUAL,
        folds,
        progress,
        compare=compare,
        prefit=prefit,
        with_yardsticks=True,
    )
    return _with_source(found, past, table)


def on_held_out_cases(
    estimator: AcquisitionClassifier, past: PastCases, table: Path | None, progress: Progress
) -> Evaluated:
    """Evaluate a model that was just trained to a maximum miss rate. Nothing is trained again."""
    evidence = model_of(estimator).miss_rate_evidence
    if evidence and evidence.held_out.method == "given":
        return evaluated(estimator, past, table, progress, prefit=True)
    found = held_out_evaluation(estimator, past.X, past.y, about(past), progress)
    return _with_source(found, past, table)


def _with_source(found: Evaluated, past: PastCases, table: Path | None) -> Evaluated:
    found.figures["notes"] = [*past.notes, *found.figures["notes"]]
    if table:
        found.figures["source"] = _source(table)
    return found


def _source(table: Path) -> Source:
    """What a validation report says of the data. A folder or a pipe has no hash."""
    if not table.is_file():
        return {"name": table.name, "sha256": None}
    with table.open("rb") as file:
        return {"name": table.name, "sha256": hashlib.file_digest(file, "sha256").hexdigest()}


def report_to_keep(found: Evaluated) -> dict[str, Any]:
    """Choose the figures for a model file. It holds no single case's values, nor its own hash."""
    kept: dict[str, Any] = {**found.figures, "model_sha256": None}
    kept.pop("missed_cases", None)
    if found.model is None:
        return kept
    name = kept["described"]
    own = {key: [e for e in kept[key] if e["policy"] == name][:1] for key in ("policies", "charts")}
    return {key: kept[key] for key in kept if key not in _OF_OTHER_POLICIES} | own | {"best": name}


def hash_with_report(found: Evaluated) -> str | None:
    """Work out the hash of the file that `train` writes, if the figures are all of one model."""
    if found.model is None:
        return None
    return replace(found.model, evaluation=report_to_keep(found)).content_hash
