"""Whether the process is alive, whether the whole service works, and its metrics."""

from fastapi import APIRouter, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import BaseModel
from redis import RedisError
from sqlalchemy import Connection

from probewise.api.call import Call, as_json
from probewise.api.guard import ANYONE, READERS, GuardedRoute, may
from probewise.api.metrics import Metrics
from probewise.bootstrap import Services
from probewise.store import database, schema, workers

router = APIRouter(tags=["health"], route_class=GuardedRoute)
_OK = "ok"


class Health(BaseModel):
    status: str = _OK


class Readiness(BaseModel):
    """Each part is "ok", or says what is wrong."""

    ready: bool
    checks: dict[str, str]


@router.get("/healthz", **ANYONE)
async def alive() -> Health:
    return Health()


@router.get("/readyz", response_model=Readiness, responses={503: {"model": Readiness}}, **ANYONE)
def ready(request: Request) -> Response:
    services: Services = request.app.state.services
    checks = dict.fromkeys(("database", "schema", "broker", "workers"), "unknown")
    try:
        with services.engine.connect() as connection:
            checks |= {"schema": schema.mismatch(connection) or _OK, "database": _OK}
            if checks["schema"] == _OK:
                checks["workers"] = _workers(connection, services.settings.stall_seconds)
    except database.OUTAGES:
        checks["database"] = "cannot be reached"
    try:
        services.redis.set("probewise:ready", 1, px=1000)  # a full or read-only Redis still pings
        checks["broker"] = _OK
    except RedisError:
        checks["broker"] = "cannot be reached, or takes no writes"
    is_ready = set(checks.values()) == {_OK}
    return as_json(Readiness(ready=is_ready, checks=checks), 200 if is_ready else 503)


def _workers(connection: Connection, patience: float) -> str:
    """A sweep goes through Celery and drains the inbox, so a recent one shows that both work."""
    known = workers.listing(connection)
    if any(w.swept_ago is not None and w.swept_ago < patience for w in known):
        return _OK
    return "stalled" if any(w.seen_ago < patience for w in known) else "none is running"


@router.get(
    "/metrics",
    response_class=Response,
    **may(
        "metrics", *READERS, all_problems=True, responses={"200": {"content": {"text/plain": {}}}}
    ),
)
def metrics(call: Call) -> Response:
    """For Prometheus. Every API process gives the totals of the whole service."""
    call.request.app.state.traffic.flush(call.services)
    return Response(generate_latest(Metrics(call.services)), media_type=CONTENT_TYPE_LATEST)
