"""`probewise retrain`."""

import tempfile
from datetime import UTC
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from probewise.cli.learning.fitting import fit
from probewise.cli.learning.options import (
    Confidence,
    MaxMiss,
    TableOptions,
    refuse_to_overwrite,
    with_options,
)
from probewise.cli.learning.summary import say_miss_rate_evidence
from probewise.cli.learning.validating import on_held_out_cases, report_to_keep
from probewise.cli.models import PATIENCE, say_verdict
from probewise.cli.output import complain, say
from probewise.cli.reading import ProblemName, moment, pairs, time_zone_of
from probewise.cli.skips import AcceptSkips, say_skips_of
from probewise.client import Client
from probewise.client._paths import problem_path
from probewise.errors import InputError
from probewise.wording import listed

if TYPE_CHECKING:
    from probewise.deciding.model import Model
    from probewise.learn import Policy
    from probewise.tables.description import TableDescription
    from probewise.tables.past_cases import PastCases
    from probewise.terms.problem import Problem
    from probewise.training.retraining.live_case import LiveCase


@with_options(TableOptions)
def retrain(
    options: TableOptions,
    problem: ProblemName,
    history: Annotated[
        Path | None, Option(metavar="FILE", help="The table that the first model was trained on.")
    ] = None,
    label: Annotated[
        str | None, Option(metavar="COLUMN", help="Its column of true labels, if that is unclear.")
    ] = None,
    problem_file: Annotated[
        Path | None, Option(metavar="FILE", help="Its [table] says how to read the history.")
    ] = None,
    out: Annotated[
        Path | None, Option(metavar="MODEL", help="Write the model here, and do not publish it.")
    ] = None,
    policy: Annotated[
        str | None, Option(metavar="NAME", help="By default, that of the active model.")
    ] = None,
    since: Annotated[
        str | None, Option(metavar="DATE", help="Only the service's cases opened from then on.")
    ] = None,
    before: Annotated[
        str | None, Option(metavar="DATE", help="Keep later cases out, to compare the model on.")
    ] = None,
    all_outcomes: Annotated[
        bool, Option("--all-outcomes", help="Even if they were posted only after some labels.")
    ] = False,
    keep_stale: Annotated[
        bool, Option("--keep-stale", help="Keep older cases even if they make the model worse.")
    ] = False,
    max_miss: MaxMiss = None,
    confidence: Confidence = None,
    accept_skips: AcceptSkips = False,
) -> None:
    """Train on the service's cases with outcomes, under the terms in force; publish it inactive."""
    from probewise.learn import AcquisitionClassifier
    from probewise.learn.estimator import model_of
    from probewise.training.retraining.live_case import LiveCase
    from probewise.training.retraining.table import retraining_table

    if out:
        refuse_to_overwrite(out, "--out", history, options.labels)
    if not history and (label or problem_file or options != TableOptions(seed=options.seed)):
        raise InputError("is missing, although options describe it", field="--history")
    with Client(retries=3, timeout=PATIENCE) as client:
        zone = time_zone_of(client, problem)
        period = {
            "opened_from": since and moment(since, "--since", zone=zone),
            "opened_before": before and moment(before, "--before", zone=zone),
        }
        active = _active_model(client, problem)
        cases = [
            LiveCase(**each) for each in client.items("/v1/outcomes", problem=problem, **period)
        ]
    for case in cases:
        if all_outcomes and case.left_out == "selective":
            case.left_out = None
    table = options.described(problem_file, label)
    earlier = _read_history(options, history, table, active.problem) if history else None
    past = retraining_table(active.problem, cases, earlier, options.seed)
    if not keep_stale:
        has_max_miss = bool(max_miss or active.problem.max_miss)
        past = _without_stale(active.problem, past, cases, options.seed, has_max_miss=has_max_miss)
    estimator = AcquisitionClassifier(
        policy=policy or _policy_of(active, has_history=bool(history)),
        problem=active.problem.document(),
        max_miss=pairs(max_miss, "--max-miss", "LABEL=RATE"),
        confidence=confidence,
        random_state=options.seed,
    )
    fit(estimator, past)
    report = (
        report_to_keep(on_held_out_cases(estimator, past, None)) if estimator.miss_limit_ else None
    )
    _keep_origin(model_of(estimator), active)
    # Savings are measured against the practice from before the service, not against its own.
    model_of(estimator).baseline = active.baseline
    _say_retrained(model_of(estimator).policy, past)
    say_miss_rate_evidence(estimator)
    say_skips_of(model_of(estimator))
    if out:
        estimator.save(out, evaluation=report)
        return say(f"Wrote {out}. Next: probewise publish {out} --problem {problem} --if-better")
    with tempfile.TemporaryDirectory() as folder, Client(retries=3, timeout=PATIENCE) as client:
        estimator.save(path := Path(folder, "model.probewise"), evaluation=report)
        version = client.publish(problem, path, activate=False, accept_skips=accept_skips)
        say_verdict(client, problem, version, keep_terms=True)
    return say(
        f"Published {problem} version {version}, not activated. When later cases have outcomes: "
        f"probewise models activate {version} --problem {problem} --if-better"
    )


def _active_model(client: Client, problem: str) -> "Model":
    """Fetch the active model, under the terms in force.

    The switches are left out, since they carry over by themselves.
    """
    from probewise.policies.model_file import ModelFile
    from probewise.terms.amendment import amended
    from probewise.terms.problem import Problem

    found = client.request("GET", problem_path(problem))
    content = client.request("GET", problem_path(problem, "models", found["model_version"], "file"))
    switches = dict.fromkeys(["mode", "live_share", "unavailable", "reinstated", "retired"])
    terms = amended(Problem(**found["definition"]), switches)
    return ModelFile.from_bytes(content).model.under(terms)


def _policy_of(model: "Model", *, has_history: bool) -> "str | Policy":
    """Name a model's policy. A grown chart keeps its size, and a user's own stays as it is."""
    from probewise.policies.chart.flow import FlowChart
    from probewise.policies.chart.policy import Chart, chart_policy_of

    if model.policy != Chart.name:
        return model.policy
    policy = chart_policy_of(model.arrays)
    if isinstance(policy.file, FlowChart):
        complain("note: The chart is your own, and stays as it is. --policy chart grows a new one.")
        if not has_history:  # the service's cases came after the chart
            policy.file = policy.file.model_copy(update={"grown_on": None})
    return policy


def _keep_origin(model: "Model", active: "Model") -> None:
    """Let a user's chart remember the table that it was grown on, which this fit left aside."""
    from probewise.policies.chart import stored

    if stored.CHART in model.arrays and stored.MAX_ENDS not in model.arrays:
        origin = stored.chart_in(active.arrays, active.problem).grown_on
        model.arrays = stored.with_origin(model.arrays, origin) if origin else model.arrays


def _read_history(
    options: TableOptions, history: Path, table: "TableDescription", terms: "Problem"
) -> "PastCases":
    from probewise.tables.layout import Layout
    from probewise.tables.past_cases import label_column
    from probewise.training.retraining.table import with_blanks_as

    if not (table.label or terms.label_from):
        label = label_column(options.labels or history, Layout.described(table, terms))
        table = table.model_copy(update={"label": label})
    return with_blanks_as(table.blank, options.read_for_model(history, table, terms))


def _without_stale(
    terms: "Problem", past: "PastCases", cases: "list[LiveCase]", seed: int, *, has_max_miss: bool
) -> "PastCases":
    from probewise.training.retraining.staleness import stale_rows
    from probewise.training.retraining.table import without_first

    rows, changed = stale_rows(terms, past, seed)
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


def _say_retrained(policy: object, past: "PastCases") -> None:
    is_live = past.about["time"] > 0
    fully_tested = (is_live & ~past.about["fit_only"]).sum()
    earlier = f"{(~is_live).sum():,} of the history" if not is_live.all() else "none of a history"
    say(
        f"Trained {policy} on {is_live.sum():,} cases of the service ({fully_tested:,} fully "
        f"tested) and {earlier}."
    )
