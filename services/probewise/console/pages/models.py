"""Models: their versions and reports, and what one would do with some values."""

from fastapi import Response
from fastapi.responses import HTMLResponse

from probewise.api.call import Call
from probewise.api.guard import READERS, may
from probewise.api.paging import Number
from probewise.console.guard import Submit, console_router
from probewise.console.render import HEADERS, page, redirect
from probewise.errors import InputError, NotFoundError
from probewise.intake.messages import Opening
from probewise.learn.batch import Known
from probewise.store.unit_of_work import UnitOfWork
from probewise.usecases import models, problems, watch

router = console_router()


@router.get("/models", **may(*READERS))
def list_models(call: Call) -> Response:
    with call.read() as work:
        listed = [(p, models.list_models(work, p.name)) for p in problems.list_problems(work)]
        rows = [row for _, its_rows in listed for row in its_rows]
        evidence = {m: watch.limit_evidence(work, m.problem, m.version, m.revision) for m in rows}
    return page(call.request, "models", problems=listed, evidence=evidence)


@router.post("/models/{name}/{version}/activate", **may())
def activate(call: Submit, name: str, version: Number) -> Response:
    def activate_and_list(work: UnitOfWork) -> Response:
        models.activate(work, name, version, keep_terms=True)
        return redirect("/models")

    return call.write(activate_and_list)


@router.get("/models/{name}/{version}/report", **may(*READERS))
def report(call: Call, name: str, version: Number) -> Response:
    from probewise.learn.evaluation.report import render_report

    with call.read() as work:
        stored, row = models.model_file(work, name, version), models.get_model(work, name, version)
        evidence = watch.limit_evidence(work, name, version, row.revision)
    if stored.evaluation is None:
        raise NotFoundError("this model has no report; `probewise train --evaluate` adds one")
    inline_styles = {
        "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; "
        "frame-ancestors 'none'"
    }
    figures = {**stored.evaluation, "model_sha256": row.sha256}
    if "limit" in figures:
        figures["limit"] = {**figures["limit"], "evidence": evidence}
    html = render_report(figures, f"{name}, version {version}", stored.model.policy)
    return HTMLResponse(html, headers=HEADERS | inline_styles)


@router.get("/what-if", **may(*READERS))
def what_if(call: Call, problem: str = "") -> Response:
    """Decides with the active model and today's terms. Nothing is stored."""
    with call.read() as work:
        names = [each.name for each in problems.list_problems(work)]
        if not names:
            return page(call.request, "what_if", problems=names)
        problem = problem or names[0]
        model = models.active_model(work, problem)
    typed = {
        name: call.request.query_params.get(f"value:{name}", "").strip()
        for name in model.problem.attributes
    }
    decision, error = None, None
    try:
        opening = Opening(
            problem=problem, values={name: text for name, text in typed.items() if text}
        )
        values = {result.attribute: result.value for result in opening.results(model.problem)}
        decision = model.decide([Known(values, ordered=())])[0]
    except InputError as refusal:
        error = str(refusal).removeprefix("values.")
    context = {"name": problem, "terms": model.problem, "typed": typed, "error": error}
    return page(call.request, "what_if", problems=names, decision=decision, **context)
