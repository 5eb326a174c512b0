"""Trains the successor of a model that is in service."""

from collections.abc import Mapping, Sequence
from datetime import UTC
from typing import Any

from probewise.deciding.model import Model
from probewise.deciding.protocol import Policy
from probewise.learn.estimator import AcquisitionClassifier, model_of
from probewise.learn.fitting import fit_past_cases
from probewise.learn.validating import on_held_out_cases, report_to_keep
from probewise.policies.chart import stored
from probewise.policies.chart.flow import FlowChart
from probewise.policies.chart.policy import Chart, chart_policy_of
from probewise.policies.model_file import ModelFile
from probewise.progress import Progress, between
from probewise.tables.past_cases import PastCases
from probewise.training.retraining.live_case import LiveCase
from probewise.training.retraining.staleness import Stale
from probewise.training.retraining.table import without_first
from probewise.wording import listed

_OWN_CHART = "The chart is your own, and stays as it is. --policy chart grows a new one."


def retrained(
    active: Model,
    past: PastCases,
    progress: Progress,
    *,
    policy: str | None,
    max_miss: Mapping[str, Any],
    confidence: Any,
    seed: int,
    with_history: bool,
) -> tuple[ModelFile, list[str]]:
    """Train under the terms of the `active` model, and return the new one with notes on it."""
    chosen, notes = (policy, []) if policy else _policy_of(active, has_history=with_history)
    estimator = AcquisitionClassifier(
        policy=chosen,
        problem=active.problem.document(),
        max_miss=dict(max_miss),
        confidence=confidence,
        random_state=seed,
    )
    notes += fit_past_cases(estimator, past, between(progress, 0, 0.9))[1]
    report = None
    if estimator.miss_limit_:
        report = report_to_keep(on_held_out_cases(estimator, past, None, between(progress, 0.9, 1)))
    model = model_of(estimator)
    _keep_origin(model, active)
    # Savings are measured against the practice from before the service, not against its own.
    model.baseline = active.baseline
    return ModelFile(model, estimator.classes_.tolist(), report), notes


def without_stale(
    stale: Stale, past: PastCases, cases: Sequence[LiveCase], *, has_max_miss: bool
) -> PastCases:
    rows, changed = stale
    if not rows:
        return past
    opened = next(case.opened_at for case in cases if case.case_id == past.X.index[rows])
    since = opened.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    found = (
        f"There is a change in {listed(changed)}, and the latest cases are predicted better "
        f"without the {rows:,} from before {since}."
    )
    if has_max_miss:  # the cases that show it must have no say in what the model is fitted to
        past.notes.append(f"{found} To leave those out, give --since {since} and no --history.")
        return past
    past.notes.append(f"{found} So those are left out; --keep-stale keeps them.")
    return without_first(rows, past)


def _policy_of(model: Model, *, has_history: bool) -> tuple[str | Policy, list[str]]:
    """Name a model's policy. A grown chart keeps its size, and a user's own stays as it is."""
    if model.policy != Chart.name:
        return model.policy, []
    policy = chart_policy_of(model.arrays)
    if not isinstance(policy.file, FlowChart):
        return policy, []
    if not has_history:  # the service's cases came after the chart
        policy.file = policy.file.model_copy(update={"grown_on": None})
    return policy, [_OWN_CHART]


def _keep_origin(model: Model, active: Model) -> None:
    """Let a user's chart remember the table that it was grown on, which this fit left aside."""
    if stored.CHART in model.arrays and stored.MAX_ENDS not in model.arrays:
        origin = stored.chart_in(active.arrays, active.problem).grown_on
        model.arrays = stored.with_origin(model.arrays, origin) if origin else model.arrays
