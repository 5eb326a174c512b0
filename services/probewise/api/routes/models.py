"""A problem's models: publishing, comparing, signing and activating them."""

from datetime import datetime
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response
from pydantic import BaseModel, Field

from probewise.api.call import Call, Post
from probewise.api.guard import BINARY, READERS, GuardedRoute, may
from probewise.api.paging import Number, Page
from probewise.api.shapes import MissRateEvidence
from probewise.learn.comparison.verdict import Comparison
from probewise.policies.model_file import ModelFile
from probewise.store.unit_of_work import UnitOfWork
from probewise.usecases import miss_rates, models, publishing, signatures, stages
from probewise.usecases.job_requests import Compare
from probewise.usecases.keys import Slug
from probewise.usecases.publishing import Activation
from probewise.usecases.signatures import NewSignature, Signature
from probewise.usecases.stages import Standing

router = APIRouter(prefix="/v1/problems", tags=["problems"], route_class=GuardedRoute)
_UPLOAD: dict[str, Any] = {
    "x-limit": "max_model_bytes",
    "requestBody": {"required": True, "content": BINARY},
}
KeepTerms = Annotated[
    bool,
    Query(
        description="Carry amendments over, unless the model changes the same term. If amended "
        "rules, spec limits, the fully tested share or the fallback cannot be kept, the answer "
        "is 409. "
        "With false, the model has its own terms."
    ),
]
AcceptSkips = Annotated[
    bool,
    Query(description="Without it, a model that skips tests of a line's program gets a 409."),
]


class Model(BaseModel):
    problem: str
    version: int
    policy: str
    sha256: str
    published_at: datetime
    revision: int
    active: bool


class ListedModel(Standing, Model):
    miss_limit: MissRateEvidence


class Amendment(BaseModel):
    """An amendment that was in force, and that the model did not have. null is a term's default."""

    term: str = Field(examples=["tests.chol.price"])
    value: Any
    new_value: Any = Field(description="The model's own.")
    can_be_kept: bool = Field(description="Not if the model changes this term, or it does not fit.")


class ActivatedModel(Model):
    kept: list[Amendment]
    dropped: list[Amendment]

    @classmethod
    def of(cls, activation: Activation) -> "ActivatedModel":
        kept, dropped = ([Amendment(**each._asdict()) for each in some] for some in activation[1:])
        return cls(**activation.model._asdict(), kept=kept, dropped=dropped)


class ModelComparison(Comparison):
    old_version: int
    new_version: int


@router.get("/{name}/models", **may(*READERS))
def list_models(call: Call, name: str) -> Page[ListedModel]:
    with call.read() as work:
        listed = [
            ListedModel(
                **row._asdict(),
                **dict(standing),
                miss_limit=miss_rates.miss_rate_evidence(work, name, row.version, row.revision),
            )
            for row, standing in stages.standings(work, name).items()
        ]
    return Page(items=listed)


@router.post("/{name}/models", status_code=201, response_model=ActivatedModel, **may(**_UPLOAD))
def publish_model(
    call: Post,
    name: Slug,
    activate: bool = True,
    shadow: Annotated[bool, Query(description="Run it in shadow; no case follows it.")] = False,
    keep_terms: KeepTerms = True,
    accept_skips: AcceptSkips = False,
) -> Response:
    """Publish a model.

    The body is a model file. A problem's first model creates it, and is always active.
    """
    content = call.request.state.content
    file = ModelFile.from_bytes(content)

    def publish(work: UnitOfWork) -> ActivatedModel:
        model = publishing.publish(
            work, name, file, content, accept_skips=accept_skips, in_shadow=shadow
        )
        if not activate:
            return ActivatedModel.of(Activation(model))
        asks_for_shadow = file.model.problem.live_share_in_force < 1 and not model.active
        start = publishing.shadow if shadow or asks_for_shadow else publishing.activate
        return ActivatedModel.of(start(work, name, model.version, keep_terms=keep_terms))

    return call.write(publish, status=201)


@router.post("/{name}/models/{version}/activate", response_model=ActivatedModel, **may())
def activate_model(
    call: Post, name: str, version: Number, keep_terms: KeepTerms = True
) -> Response:
    """Open new cases with this model. An earlier version rolls back. Open cases keep theirs."""
    return call.write(
        lambda work: ActivatedModel.of(
            publishing.activate(work, name, version, keep_terms=keep_terms)
        )
    )


@router.post("/{name}/models/{version}/shadow", response_model=ActivatedModel, **may())
def shadow_model(call: Post, name: str, version: Number, keep_terms: KeepTerms = True) -> Response:
    """Run this model in shadow: beside the active one if cases follow that, or in its place."""
    return call.write(
        lambda work: ActivatedModel.of(
            publishing.shadow(work, name, version, keep_terms=keep_terms)
        )
    )


@router.delete("/{name}/models/{version}/shadow", response_model=Model, **may())
def stop_shadow(call: Post, name: str, version: Number) -> Response:
    """Stop running this model beside the active one."""
    return call.write(lambda work: Model(**publishing.stop_shadow(work, name, version)._asdict()))


@router.post(
    "/{name}/models/{version}/signatures",
    status_code=201,
    response_model=Signature,
    **may("operator"),
)
def sign_model(call: Post, name: str, version: Number, given: NewSignature) -> Response:
    """Sign a model with its present terms. The list of models shows the signatures."""
    return call.write(lambda work: signatures.sign(work, name, version, given), status=201)


@router.get("/{name}/models/{version}/comparison", **may(*READERS))
def compare_model(
    call: Call,
    name: str,
    version: Number,
    against: Annotated[
        int | None, Query(ge=1, le=2**31 - 1, description="By default, the active version.")
    ] = None,
    keep_terms: KeepTerms = True,
) -> ModelComparison:
    """Compare two models on the cases that have an outcome, and that neither trained on."""
    asked = Compare(problem=name, version=version, against=against, keep_terms=keep_terms)
    return ModelComparison(**call.report(asked))


@router.get(
    "/{name}/models/{version}/file",
    response_class=Response,
    **may("auditor", responses={"200": {"content": BINARY}}),
)
def download_model(call: Call, name: str, version: Number) -> Response:
    with call.read() as work:
        content = models.model_bytes(work, name, version)
    return Response(content, media_type="application/octet-stream")
