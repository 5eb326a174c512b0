"""`probewise retrain`."""

import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from probewise.cli.jobs import cancelling, follow, result_of
from probewise.cli.learning.options import (
    Confidence,
    MaxMiss,
    TableOptions,
    refuse_to_overwrite,
    with_options,
)
from probewise.cli.learning.summary import say_miss_rate_evidence, say_notes
from probewise.cli.models import PATIENCE, say_verdict
from probewise.cli.output import say
from probewise.cli.reading import ProblemName, moment, pairs
from probewise.cli.skips import AcceptSkips, say_skips_of
from probewise.client import Client
from probewise.client._paths import problem_path
from probewise.disk import write_bytes
from probewise.errors import InputError

if TYPE_CHECKING:
    from probewise.tables.description import TableDescription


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
    if out:
        refuse_to_overwrite(out, "--out", history, options.labels)
    if not history and (label or problem_file or options != TableOptions(seed=options.seed)):
        raise InputError("is missing, although options describe it", field="--history")
    with Client(retries=6, timeout=PATIENCE) as client:
        terms = client.request("GET", problem_path(problem))["definition"]
        zone = terms.get("time_zone")
        request = {
            "kind": "retrain",
            "problem": problem,
            "policy": policy,
            "opened_from": since and moment(since, "--since", zone=zone),
            "opened_before": before and moment(before, "--before", zone=zone),
            "all_outcomes": all_outcomes,
            "keep_stale": keep_stale,
            "max_miss": pairs(max_miss, "--max-miss", "LABEL=RATE"),
            "confidence": confidence,
            "seed": options.seed,
            "with_history": bool(history),
        }
        table = options.described(problem_file, label)
        earlier = _read_history(options, history, table, terms) if history else None
        found, content = _run_job(client, request, earlier)
        with tempfile.TemporaryDirectory() as folder:
            write_bytes(path := out or Path(folder, "model.probewise"), content)
            _say_retrained(found, path)
            if out:
                return say(
                    f"Wrote {out}. Next: probewise publish {out} --problem {problem} --if-better"
                )
            version = client.publish(problem, path, activate=False, accept_skips=accept_skips)
        say_verdict(client, problem, version, keep_terms=True)
    return say(
        f"Published {problem} version {version}, not activated. When later cases have outcomes: "
        f"probewise models activate {version} --problem {problem} --if-better"
    )


def _read_history(
    options: TableOptions, history: Path, table: "TableDescription", definition: dict[str, Any]
) -> bytes:
    from probewise.tables.layout import Layout
    from probewise.tables.past_cases import label_column
    from probewise.terms.problem import Problem
    from probewise.training.retraining.history import History

    terms = Problem(**definition)
    if not (table.label or terms.label_from):
        label = label_column(options.labels or history, Layout.described(table, terms))
        table = table.model_copy(update={"label": label})
    past = options.read_for_model(history, table, terms)
    return History.of(terms, past, options.seed, table.blank).model_dump_json().encode()


def _run_job(
    client: Client, request: dict[str, Any], history: bytes | None
) -> tuple[dict[str, Any], bytes]:
    """Have the workers retrain, and return the job's result and its model file."""
    path = f"/v1/jobs/{client.request('POST', '/v1/jobs', request)['id']}"
    with cancelling(lambda: client.request("POST", f"{path}/cancel")):
        if history:
            client.request("PUT", f"{path}/history", history)
        job = follow("Training", lambda: client.request("GET", path, params={"wait": 1}))
    say_notes((job["result"] or {}).get("notes", []))
    return result_of(job), client.request("GET", f"{path}/file")


def _say_retrained(found: dict[str, Any], path: Path) -> None:
    from probewise.learn import AcquisitionClassifier
    from probewise.learn.estimator import model_of

    earlier = (
        f"{found['of_history']:,} of the history" if found["of_history"] else "none of a history"
    )
    say(
        f"Trained {found['policy']} on {found['cases']:,} cases of the service "
        f"({found['fully_tested']:,} fully tested) and {earlier}."
    )
    estimator = AcquisitionClassifier.load(path)
    say_miss_rate_evidence(estimator)
    say_skips_of(model_of(estimator))
