"""Models: their versions, uploading one, its comparison and report, and activating it."""

from typing import Any, cast, get_args

from fastapi import Response
from pydantic import BaseModel

from probewise.api.call import Call
from probewise.api.guard import READERS, may
from probewise.api.paging import Number
from probewise.cases.administration import Meaning
from probewise.console import flow_charts, previews
from probewise.console.addresses import address
from probewise.console.forms import Choice, Refusal, Submit
from probewise.console.guard import console_router
from probewise.console.notices import Notice
from probewise.console.render import page, redirect, report_page
from probewise.deciding.skips import SIDE_EFFECTS, skips_of, skips_text
from probewise.errors import ConflictError, InputError
from probewise.learn.comparison.table import basis_sentence, comparison_rows, reason_text
from probewise.policies.model_file import ModelFile
from probewise.store.unit_of_work import UnitOfWork
from probewise.terms.carry_over import term_text
from probewise.usecases import learning, miss_rates, models, problems, publishing, stages
from probewise.usecases.keys import Slug
from probewise.wording import validated

router = console_router()
_LARGE: dict[str, Any] = {"x-limit": "max_model_bytes"}


class _Upload(BaseModel):
    problem: Slug


@router.get("/models", **may(*READERS))
def list_models(call: Call, activated: str = "") -> Response:
    with call.read() as work:
        listed = [(p, stages.standings(work, p.name)) for p in problems.list_problems(work)]
        rows = [row for _, its_rows in listed for row in its_rows]
        evidence = {
            m: miss_rates.miss_rate_evidence(work, m.problem, m.version, m.revision) for m in rows
        }
    notices = (
        Notice(f"New cases of {activated} open with version {problem.active_model}.")
        for problem, _ in listed
        if problem.name == activated
    )
    return page(
        call.request, "models", notice=next(notices, None), problems=listed, evidence=evidence
    )


@router.post("/models", **may(**_LARGE))
def upload(call: Submit) -> Response:
    """Publish an uploaded model file.

    The model is not activated, unless it is its problem's first.
    """

    def publish_and_show(work: UnitOfWork) -> Response:
        name, content = (
            validated(_Upload, {"problem": call.form["problem"]}).problem,
            call.request.state.upload,
        )
        try:
            file = ModelFile.from_bytes(content)
        except InputError as error:
            raise Refusal({"file": str(error)}) from None
        try:
            model = publishing.publish(
                work,
                name,
                file,
                content,
                accept_skips=bool(call.form["accept_skips"]),
                in_shadow=bool(call.form["shadow"]),
            )
        except ConflictError:
            skips = f"The model skips {skips_text(skips_of(file.model))}."
            ask = "If none does, choose the file again, and tick the box."
            raise Refusal(remarks=[skips, f"{SIDE_EFFECTS} {ask}"], status=409) from None
        return redirect(f"/models/{name}/{model.version}")

    return call.act(publish_and_show, or_show=lambda: list_models(call))


@router.get("/models/{name}/{version}", **may(*READERS))
def show_model(call: Call, name: str, version: Number) -> Response:
    with call.read() as work:
        row, file = models.get_model(work, name, version), models.model_file(work, name, version)
        evidence = miss_rates.miss_rate_evidence(work, name, version, row.revision)
        activation = publishing.preview_activation(work, row)
        terms, standing = work.terms(name, row.revision), stages.standings(work, name)[row]
    active, comparison = learning.compare_models(call.read, name, version, None, keep_terms=True)
    found = comparison.model_dump()
    return page(
        call.request,
        "model",
        model=row,
        file=file,
        terms=terms,
        standing=standing,
        term_lines=previews.changed_terms(terms.document()),
        meanings=get_args(Meaning),
        basis=basis_sentence(found) if comparison.total_cost else "",
        reason=reason_text(found),
        evidence=evidence,
        flow_chart=flow_charts.of_model(file, terms),
        skips=skips_of(file.model),
        side_effects=SIDE_EFFECTS,
        activation=activation,
        active=active,
        comparison=comparison,
        figures=comparison_rows(found) if comparison.total_cost else [],
    )


@router.post("/models/{name}/{version}/activate", **may())
def activate(call: Submit, name: str, version: Number) -> Response:
    def activate_and_list(work: UnitOfWork) -> Response:
        try:
            publishing.activate(work, name, version, keep_terms=not call.form["own_terms"])
        except ConflictError as error:
            if "dropped" not in error.facts:
                raise
            lost = [
                f"{each['term']} would go from {term_text(each['value'])} "
                f"to {term_text(each['new_value'])}."
                for each in cast("list[dict[str, Any]]", error.facts["dropped"])
            ]
            raise Refusal(
                remarks=[f"Version {version} cannot keep an amendment that guards safety.", *lost],
                choices=[Choice("Drop every amendment, and activate it", "own_terms")],
                status=409,
            ) from None
        return redirect(address("/models", activated=name))

    return call.act(activate_and_list, or_show=lambda: list_models(call))


@router.get("/models/{name}/{version}/report", **may(*READERS))
def report(call: Call, name: str, version: Number) -> Response:
    """Show a model's evaluation report.

    A model that was trained without an evaluation has its own page in place of a report.
    """
    from probewise.learn.evaluation.report import render_report
    from probewise.learn.evaluation.results import Evaluation

    with call.read() as work:
        stored, row = models.model_file(work, name, version), models.get_model(work, name, version)
        evidence = miss_rates.miss_rate_evidence(work, name, version, row.revision)
    if stored.evaluation is None:
        return redirect(f"/models/{name}/{version}")
    figures = cast(Evaluation, {**stored.evaluation, "model_sha256": row.sha256})
    if "limit" in figures:
        figures["limit"] = {**figures["limit"], "evidence": evidence}
    return report_page(render_report(figures, f"{name}, version {version}", stored.model.policy))
