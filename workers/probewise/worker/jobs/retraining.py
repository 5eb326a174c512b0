"""The job that retrains a model, and its steps.

The libraries for training load on first use, since most runners only make reports.
"""

from io import BytesIO
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel

from probewise.errors import InputError
from probewise.policies.model_file import ModelFile
from probewise.progress import between
from probewise.store import job_files
from probewise.store.rows import CaseSearch
from probewise.terms.amendment import amended
from probewise.terms.problem import Problem
from probewise.training.retraining.live_case import LiveCase
from probewise.usecases import learning, models
from probewise.usecases.job_requests import Retrain, ScoreFold
from probewise.usecases.jobs import HISTORY
from probewise.worker.jobs.attempt import Attempt

if TYPE_CHECKING:
    from probewise.tables.past_cases import PastCases

_INPUTS = "inputs"
_PAGE = 1000
_SWITCHES = ("mode", "live_share", "unavailable", "reinstated", "retired")


class _Inputs(BaseModel):
    """What the first attempt has read, so that the steps and later attempts use the same."""

    version: int
    terms: Problem  # without the switches, which carry over by themselves
    cases: list[LiveCase]
    seed: int


def retrain(attempt: Attempt, request: Retrain) -> dict[str, Any]:
    from probewise.learn.retraining import retrained, without_stale
    from probewise.training.retraining.staleness import Staleness

    inputs = _saved_inputs(attempt, attempt.job.id) or _read_inputs(attempt, request)
    past = _table_of(attempt, attempt.job.id, inputs)
    attempt.progress(0.1)
    if not request.keep_stale and (check := Staleness(inputs.terms, past, inputs.seed)).trials:
        steps = [ScoreFold(problem=request.problem, start=at, fold=n) for at, n in check.trials]
        stale = check.best(attempt.spread(steps))
        has_max_miss = bool(request.max_miss or inputs.terms.max_miss)
        past = without_stale(stale, past, inputs.cases, has_max_miss=has_max_miss)
        attempt.progress(0.4)
    attempt.note({"notes": past.notes})
    with attempt.read() as work:
        content = models.model_bytes(work, request.problem, inputs.version)
    file, notes = retrained(
        ModelFile.from_bytes(content).model.under(inputs.terms),
        past,
        between(attempt.progress, attempt.share_done, 1),
        **request.model_dump(include={"policy", "max_miss", "confidence", "seed", "with_history"}),
    )
    attempt.save(job_files.RESULT, BytesIO(file.to_bytes()))
    is_live = past.about["time"] > 0
    return {
        "policy": file.model.policy,
        "sha256": file.content_hash,
        "cases": int(is_live.sum()),
        "fully_tested": int((is_live & ~past.about["fit_only"]).sum()),
        "of_history": int((~is_live).sum()),
        "notes": [*past.notes, *notes],
    }


def score_fold(attempt: Attempt, step: ScoreFold) -> float:
    from probewise.training.retraining.staleness import Staleness

    parent = str(attempt.job.parent)
    if not (inputs := _saved_inputs(attempt, parent)):
        raise InputError("the retraining that this step belongs to has ended")
    past = _table_of(attempt, parent, inputs)
    return Staleness(inputs.terms, past, inputs.seed).loss(step.start, step.fold)


def _saved_inputs(attempt: Attempt, job_id: str) -> _Inputs | None:
    with attempt.read() as work:
        content = job_files.read(work.connection, job_id, _INPUTS)
    return _Inputs.model_validate_json(content) if content else None


def _read_inputs(attempt: Attempt, request: Retrain) -> _Inputs:
    with attempt.read() as work:
        problem = work.problem(request.problem)
        terms = amended(work.terms(problem.name, problem.revision), dict.fromkeys(_SWITCHES))
    wanted = CaseSearch(
        problem=problem.name, opened_from=request.opened_from, opened_before=request.opened_before
    )
    cases: list[LiveCase] = []
    before = None
    while True:
        with attempt.read() as work:
            page, before = learning.cases_with_outcomes(work, wanted, before=before, limit=_PAGE)
        cases += page
        if before is None:
            break
    for case in cases:
        if request.all_outcomes and case.left_out == "selective":
            case.left_out = None
    inputs = _Inputs(version=problem.active_model, terms=terms, cases=cases, seed=request.seed)
    attempt.save(_INPUTS, BytesIO(inputs.model_dump_json().encode()))
    return inputs


def _table_of(attempt: Attempt, job_id: str, inputs: _Inputs) -> "PastCases":
    from probewise.training.retraining.history import History
    from probewise.training.retraining.table import retraining_table

    with attempt.read() as work:
        sent = job_files.read(work.connection, job_id, HISTORY)
    return retraining_table(inputs.terms, inputs.cases, History.read(sent) if sent else None)
