"""Models: their versions, uploading one, its comparison and report, and activating it."""

from collections.abc import Mapping
from difflib import get_close_matches
from typing import Any, cast, get_args

from fastapi import Response
from pydantic import BaseModel

from probewise.api.call import Call
from probewise.api.guard import READERS, may
from probewise.api.paging import Number
from probewise.cases.administration import Meaning
from probewise.console import flow_charts, previews, term_words
from probewise.console.addresses import address
from probewise.console.forms import Choice, Refusal, Submit
from probewise.console.guard import console_router
from probewise.console.notices import Notice
from probewise.console.render import page, redirect, report_page
from probewise.console.summary import Limits
from probewise.deciding.skips import SIDE_EFFECTS, skips_of, skips_text
from probewise.errors import ConflictError, InputError, OverloadedError, UnavailableError
from probewise.learn.comparison.table import basis_sentence, comparison_rows, reason_text
from probewise.learn.comparison.verdict import Comparison
from probewise.policies.model_file import ModelFile
from probewise.store.rows import ModelRow
from probewise.store.unit_of_work import UnitOfWork
from probewise.usecases import miss_rates, models, problems, publishing, stages
from probewise.usecases.job_requests import Compare
from probewise.usecases.keys import Slug
from probewise.wording import quoted, validated

router = console_router()
_LARGE: dict[str, Any] = {"x-limit": "max_model_bytes"}


class _Upload(BaseModel):
    problem: Slug


@router.get("/models", **may(*READERS))
def list_models(call: Call, activated: str = "") -> Response:
    with call.read() as work:
        every, in_use = problems.list_problems(work), problems.terms_in_use(work)
        listed = [(p, stages.standings(work, p.name)) for p in every if p.name in in_use]
        rows = [row for _, its_rows in listed for row in its_rows]
        limits = {row: _limits(work, row) for row in rows}
    notices = (
        Notice(f"New cases of {activated} open with version {problem.active_model}.")
        for problem, _ in listed
        if problem.name == activated
    )
    return page(
        call.request,
        "models",
        notice=next(notices, None),
        problems=listed,
        limits=limits,
        retired=[each.name for each in every if each.name not in in_use],
    )


def _limits(work: UnitOfWork, row: ModelRow) -> Limits:
    terms = work.terms(row.problem, row.revision)
    return Limits(
        miss_rates.limited_rates(work, row.problem, row.version, terms),
        miss_rates.miss_rate_evidence(work, row.problem, row.version, row.revision),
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
        return publish_file(work, name, content, call.form)

    return call.act(publish_and_show, or_show=lambda: list_models(call))


def publish_file(work: UnitOfWork, name: str, content: bytes, form: Mapping[str, str]) -> Response:
    """Publish a model once the form has answered every doubt, and lead to its page."""
    try:
        file = ModelFile.from_bytes(content)
    except InputError as error:
        raise Refusal({"file": str(error)}) from None
    _ask_before_creating(work, name, form)
    accepted, in_shadow = form["accept_skips"] == file.content_hash, form["live"] != name
    try:
        model = publishing.publish(
            work, name, file, content, accept_skips=accepted, in_shadow=in_shadow
        )
    except ConflictError as error:
        if "skips" not in error.facts:
            raise
        raise Refusal(
            remarks=[f"The model skips {skips_text(skips_of(file.model))}.", SIDE_EFFECTS],
            choices=[
                Choice("No skipped test prepares a later one", "accept_skips", file.content_hash)
            ],
            status=409,
        ) from None
    return redirect(f"/models/{name}/{model.version}")


def _ask_before_creating(work: UnitOfWork, name: str, form: Mapping[str, str]) -> None:
    names = [each.name for each in problems.list_problems(work)]
    if name in (form["in_shadow"], form["live"], *names):
        return
    existing = {each.lower(): each for each in names}
    alike = get_close_matches(name.lower(), existing, n=1)
    hint = [f"Did you mean {quoted(existing[each])}?" for each in alike]
    raise Refusal(
        remarks=[f"There is no problem {quoted(name)} yet.", *hint],
        choices=[
            Choice(f"Create {name}, in shadow", "in_shadow", name),
            Choice(f"Create {name}, and let it order tests at once", "live", name),
        ],
        status=409,
    )


@router.get("/models/{name}/{version}", **may(*READERS))
def show_model(call: Call, name: str, version: Number) -> Response:
    with call.read() as work:
        row, file = models.get_model(work, name, version), models.model_file(work, name, version)
        limits, differences = _limits(work, row), _differences_if_activated(work, row)
        terms, standing = work.terms(name, row.revision), stages.standings(work, name)[row]
        active = work.problem(name).active_model
    comparison = _against(call, row, active)
    found = comparison.model_dump()
    return page(
        call.request,
        "model",
        model=row,
        file=file,
        terms=terms,
        standing=standing,
        term_lines=term_words.described(terms),
        meanings=get_args(Meaning),
        basis=basis_sentence(found) if comparison.total_cost else "",
        reason=reason_text(found),
        limits=limits,
        flow_chart=flow_charts.of_model(file, terms),
        skips=skips_of(file.model),
        side_effects=SIDE_EFFECTS,
        differences=differences,
        active=active,
        comparison=comparison,
        figures=comparison_rows(found) if comparison.total_cost else [],
    )


def _against(call: Call, model: ModelRow, active: int) -> Comparison:
    """Compare a model with the active one. Its page must show even while no worker can."""
    if model.version == active:
        return Comparison(verdict=None, reason="The two versions are the same.")
    try:
        found = call.report(Compare(problem=model.problem, version=model.version, against=active))
    except (UnavailableError, OverloadedError) as error:
        return Comparison(verdict=None, reason=f"It cannot be made now: {error}.")
    return Comparison(**found)


@router.post("/models/{name}/{version}/activate", **may())
def activate(call: Submit, name: str, version: Number) -> Response:
    def activate_and_list(work: UnitOfWork) -> Response:
        problem, keep_terms = problems.lock_terms(work, name), not call.form["own_terms"]
        reason = call.form["reason"] or None
        try:  # a preview is a refusal, which takes this back
            row = publishing.activate(
                work, name, version, keep_terms=keep_terms, reason=reason
            ).model
        except ConflictError as error:
            if "dropped" not in error.facts:
                raise
            row = models.get_model(work, name, version)
            raise Refusal(
                remarks=[
                    f"Version {version} cannot keep an amendment that guards safety.",
                    *_differences_if_activated(work, row),
                ],
                choices=[Choice("Drop every amendment, and preview that", "own_terms")],
                status=409,
            ) from None
        said = f"Version {version} takes the place of version {problem.active_model} for new cases."
        previews.confirm_model(work, call.form, problem, row, said)
        return redirect(address("/models", activated=name))

    return call.act(activate_and_list, or_show=lambda: list_models(call))


def _differences_if_activated(work: UnitOfWork, row: ModelRow) -> list[str]:
    in_force = work.terms(row.problem, work.problem(row.problem).revision)
    terms = publishing.terms_if_activated(work, row, keep_terms=True)
    return list(term_words.differences(in_force, terms))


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
