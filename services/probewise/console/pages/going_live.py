"""The steps by which a model goes live: shadow, signatures and a live share, and their reports."""

from typing import cast

from fastapi import Response
from pydantic import BaseModel

from probewise.api.call import Call
from probewise.api.guard import READERS, may
from probewise.api.paging import Number
from probewise.console.forms import Refusal, Submit, typed_percentage
from probewise.console.guard import console_router
from probewise.console.pages.models import list_models, show_model
from probewise.console.previews import confirm_model
from probewise.console.render import page, redirect, report_page
from probewise.errors import ForbiddenError
from probewise.learn.comparison import table
from probewise.store.unit_of_work import UnitOfWork
from probewise.terms.fields import Share
from probewise.usecases import models, problems, publishing, signatures, stages
from probewise.usecases.job_requests import ReportRollOut, ReportShadow
from probewise.usecases.signatures import NewSignature
from probewise.wording import percent, validated

router = console_router()


class _LiveShare(BaseModel):
    live_share: Share


@router.get("/models/{name}/{version}/shadow", **may(*READERS))
def show_reports(call: Call, name: str, version: Number) -> Response:
    figures = call.report(ReportShadow(problem=name, version=version))
    measured = call.report(ReportRollOut(problem=name, version=version))
    with call.read() as work:
        row = models.get_model(work, name, version)
        standing = stages.standings(work, name)[row]
    compared = figures["shadow"]["comparison"]
    has_figures = compared and compared["total_cost"]
    return page(
        call.request,
        "shadow",
        model=row,
        standing=standing,
        figures=figures,
        shadow=figures["shadow"],
        comparison=has_figures
        and (table.basis_sentence(compared), table.comparison_rows(compared)),
        roll_out=measured,
        arms=measured and (table.arms_sentence(measured), table.roll_out_rows(measured)),
        reason=measured and table.reason_text(measured),
    )


@router.get("/models/{name}/{version}/shadow/report", **may(*READERS))
def shadow_report(call: Call, name: str, version: Number) -> Response:
    """Show the evaluation's own page, once some case has an outcome and can be told."""
    from probewise.learn.evaluation.report import render_report
    from probewise.learn.evaluation.results import Evaluation

    figures = call.report(ReportShadow(problem=name, version=version))
    if "blanks" not in figures:
        return redirect(f"/models/{name}/{version}/shadow")
    return report_page(render_report(cast(Evaluation, figures), f"{name}, version {version}"))


@router.post("/models/{name}/{version}/shadow", **may())
def shadow(call: Submit, name: str, version: Number) -> Response:
    def start_or_stop(work: UnitOfWork) -> Response:
        (publishing.stop_shadow if call.form["stop"] else publishing.shadow)(work, name, version)
        return redirect("/models")

    return call.act(start_or_stop, or_show=lambda: list_models(call))


@router.post("/models/{name}/{version}/signatures", **may("operator"))
def sign(call: Submit, name: str, version: Number) -> Response:
    key = call.form.pop("key", "")  # so that a refused form does not show it again

    def sign_and_show(work: UnitOfWork) -> Response:
        seen = {field: call.form[field] for field in ("meaning", "sha256", "revision")}
        given = validated(
            NewSignature, {"key": key, "comment": call.form["comment"] or None, **seen}
        )
        try:
            signatures.sign(work, name, version, given)
        except ForbiddenError:
            raise Refusal({"key": "This is not the key that you signed in with."}) from None
        return redirect(f"/models/{name}/{version}")

    return call.act(sign_and_show, or_show=lambda: show_model(call, name, version))


@router.post("/models/{name}/{version}/live-share", **may())
def set_live_share(call: Submit, name: str, version: Number) -> Response:
    def set_and_list(work: UnitOfWork) -> Response:
        typed = typed_percentage(call.form, "live_share")
        share = validated(_LiveShare, {"live_share": typed}).live_share
        problem, row = problems.lock_terms(work, name), models.get_model(work, name, version)
        said = f"{percent(share)} of new cases will follow version {version}, chosen at random."
        if share < 1:
            rest = "today's practice" if row.active else f"version {problem.active_model}"
            said += f" The rest will follow {rest}."
        stages.set_live_share(work, name, version, share, call.form["reason"] or None)
        confirm_model(work, call.form, problem, row, said)
        return redirect("/models")

    return call.act(set_and_list, or_show=lambda: list_models(call))
