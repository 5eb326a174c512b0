"""Jobs: starting them, watching them, and taking their results."""

from datetime import UTC, date, datetime, time
from typing import Any

from fastapi import Response

from probewise.api.call import Call
from probewise.api.guard import READERS, may
from probewise.api.job_shapes import Job
from probewise.api.paging import parsed
from probewise.api.routes.jobs import download_job_file
from probewise.console.addresses import address
from probewise.console.forms import Refusal, Submit
from probewise.console.guard import console_router
from probewise.console.pages.models import publish_file
from probewise.console.render import page, redirect
from probewise.errors import ConflictError, InputError
from probewise.store.ids import as_case_id
from probewise.store.unit_of_work import UnitOfWork
from probewise.usecases import jobs, models, problems
from probewise.usecases.job_requests import KINDS
from probewise.wording import counted, validated

router = console_router()
_PAGE = 25
_TITLES = {
    "compare": "Compare two models",
    "shadow-report": "Report on a model in shadow",
    "roll-out-report": "Report on a live share",
    "retrain": "Retrain",
    "training-table": "Export a training table",
    "export": "Export an audit bundle",
    "archive": "Archive cases",
    "bring-back": "Bring cases back from the archive",
}
_DAYS = {
    "opened_from": "Opened from",
    "opened_before": "Opened before",
    "start": "With an event from",
    "end": "With an event before",
}


@router.get("/jobs", **may(*READERS))
def list_jobs(call: Call, after: str | None = None) -> Response:
    with call.read() as work:
        rows = jobs.list_jobs(work, before=parsed(after, as_case_id), limit=_PAGE + 1)
        kinds, names = jobs.kinds_for(work), [each.name for each in problems.list_problems(work)]
        published = {m.sha256: m for name in names for m in models.list_models(work, name)}
        has_workers = bool(jobs.count_workers(work))
    listed = [Job.of(row) for row in rows[:_PAGE]]
    return page(
        call.request,
        "jobs",
        live=address("/jobs", after=after),
        jobs=[(job, _outcome(job)) for job in listed],
        older=address("/jobs", after=listed[-1].id) if len(rows) > _PAGE else None,
        titles=_TITLES,
        fields={kind: KINDS[kind].model_fields for kind in kinds},
        problems=names,
        has_workers=has_workers,
        published=published,
        days=_DAYS,
    )


@router.post("/jobs", **may(*READERS))
def start(call: Submit) -> Response:
    def start_and_list(work: UnitOfWork) -> Response:
        if (kind := call.form["kind"]) not in _TITLES:
            raise InputError("there is no such kind of job", field="kind")
        typed = {name: call.form[name] for name in KINDS[kind].model_fields if call.form[name]}
        days = {name: _midnight(call, name) for name in _DAYS if name in typed}
        jobs.start(work, validated(KINDS[kind], typed | days))
        return redirect("/jobs")

    return call.act(start_and_list, or_show=lambda: list_jobs(call))


@router.post("/jobs/{job_id}/cancel", **may(*READERS))
def cancel(call: Submit, job_id: str) -> Response:
    def cancel_and_list(work: UnitOfWork) -> Response:
        jobs.cancel(work, job_id)
        return redirect("/jobs")

    return call.act(cancel_and_list, or_show=lambda: list_jobs(call))


@router.get("/jobs/{job_id}/file", **may(*READERS))
def download(call: Call, job_id: str) -> Response:
    return download_job_file(call, job_id)


@router.post("/jobs/{job_id}/publish", **may())
def publish(call: Submit, job_id: str) -> Response:
    """Publish the model that a retraining has made. It is not activated."""

    def publish_and_show(work: UnitOfWork) -> Response:
        if (job := jobs.get(work, job_id)).kind != "retrain":
            raise ConflictError("only a retraining makes a model")
        content = b"".join(jobs.file_of(call.read, job_id)[2])
        return publish_file(work, str(job.problem), content, call.form)

    return call.act(publish_and_show, or_show=lambda: list_jobs(call))


def _midnight(call: Submit, field: str) -> datetime:
    """Read a day as its beginning, in the zone of the form's problem or else of the console."""
    state = call.request.state
    try:
        day = date.fromisoformat(call.form[field])
    except ValueError:
        raise Refusal({field: "Give a day, such as 2027-03-01."}) from None
    return datetime.combine(day, time(), state.zones.get(call.form["problem"]) or state.zone or UTC)


def _outcome(job: Job) -> list[str]:
    """Put a job's result into sentences, as far as it has one."""
    found: dict[str, Any] = job.result or {}
    cases = counted(found["cases"], "case") if isinstance(found.get("cases"), int) else ""
    match job.kind:
        case "compare" if found:
            pair = f"Version {found['new_version']} against version {found['old_version']}"
            return [f"{pair}: {found['verdict'] or 'no comparison is possible'}.", found["reason"]]
        case "shadow-report" if found:
            return [f"The verdict is: {found['shadow']['verdict']}."]
        case "roll-out-report" if job.status == "done":
            return [f"The verdict is: {found['verdict']}." if found else "No case has been drawn."]
        case "retrain":
            earlier = (
                f"{found['of_history']:,} of a history" if found.get("of_history") else "no history"
            )
            trained = (
                [f"Trained {found['policy']} on {cases} of the service, and {earlier}."]
                if cases
                else []
            )
            return [*trained, *found.get("notes", [])]
        case "archive" if cases:
            left = f"Left in the database: {counted(found.get('left', 0), 'case')} of the period."
            return [f"Archived {cases}.", left] if found.get("left") else [f"Archived {cases}."]
        case "bring-back" if cases:
            return [f"Brought back {cases}."]
    return [f"Exported {cases}."] if cases else []
