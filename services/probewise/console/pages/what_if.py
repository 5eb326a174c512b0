"""What the active model would do with some values, under the current terms. Nothing is stored."""

from typing import NamedTuple

from fastapi import Response

from probewise.api.call import Call
from probewise.api.guard import READERS, may
from probewise.cases.state import Case
from probewise.console import entering
from probewise.console.addresses import address
from probewise.console.forms import Refusal, refuse
from probewise.console.guard import console_router
from probewise.console.render import page, redirect
from probewise.console.timeline import tests_not_run
from probewise.deciding.decision import Decision
from probewise.deciding.model import Model
from probewise.intake.messages import Opening
from probewise.usecases import models, problems

router = console_router()


class WhatIf(NamedTuple):
    decision: Decision
    not_run: int


@router.get("/what-if", **may(*READERS))
def what_if(call: Call, problem: str = "", values_of: str = "") -> Response:
    """Show what a model would decide on the typed values.

    `values_of` is the problem that the values were typed for.
    """
    if values_of not in ("", problem):
        return redirect(address("/what-if", problem=problem))
    with call.read() as work:
        names = [*problems.terms_in_use(work)]
        if not names:
            return page(call.request, "what_if", problems=names)
        problem = problem or names[0]
        model = models.active_model(work, problem)
    query = {name: text.strip() for name, text in call.request.query_params.items()}
    typed = entering.filled_in(query)
    if errors := entering.value_errors(model.problem, typed):
        refuse(call.request, "what-if", query, Refusal(errors))
    return page(
        call.request,
        "what_if",
        problems=names,
        name=problem,
        terms=model.problem,
        typed=typed,
        answer=None if errors else _answer(model, Opening(problem=problem, values=dict(typed))),
    )


def _answer(model: Model, opening: Opening) -> WhatIf:
    """Decide as for a case that is opened with these values."""
    terms = model.problem
    values = {result.attribute: result.value for result in opening.results(terms)}
    case = Case("", opening.problem, None, 0, status="waiting", values=values)
    return WhatIf(model.decide([case.known()])[0], len(tests_not_run(terms, values)))
