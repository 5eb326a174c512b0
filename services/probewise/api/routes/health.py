"""Whether the process is alive, whether the whole service works, and its metrics."""

from fastapi import APIRouter, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import BaseModel
from redis import RedisError

from probewise.api.call import Call, as_json
from probewise.api.guard import ANYONE, READERS, GuardedRoute, may
from probewise.api.metrics import Metrics
from probewise.bootstrap import Services
from probewise.store.access import ANONYMOUS
from probewise.store.connection.database import OUTAGES
from probewise.store.unit_of_work import UnitOfWork
from probewise.usecases import monitoring
from probewise.usecases.monitoring import OK

router = APIRouter(tags=["health"], route_class=GuardedRoute)


class Health(BaseModel):
    status: str = OK


class Readiness(BaseModel):
    """The state of the service. Each part is "ok", or says what is wrong."""

    ready: bool
    checks: dict[str, str]


@router.get("/healthz", **ANYONE)
async def alive() -> Health:
    return Health()


@router.get("/readyz", response_model=Readiness, responses={503: {"model": Readiness}}, **ANYONE)
def ready(request: Request) -> Response:
    services: Services = request.app.state.services
    checks = dict.fromkeys(("database", "schema", "broker", "workers"), "unknown")

    def check_database_and_workers(work: UnitOfWork) -> None:
        checks["schema"] = monitoring.check_schema(work)
        checks["database"] = monitoring.check_database(work)
        if checks["schema"] == OK:
            checks["workers"] = monitoring.check_workers(work)

    try:
        services.write(ANONYMOUS, check_database_and_workers)
    except OUTAGES:
        checks["database"] = "cannot be reached"
    try:
        services.redis.set("probewise:ready", 1, px=1000)  # a full or read-only Redis still pings
        checks["broker"] = OK
    except RedisError:
        checks["broker"] = "cannot be reached, or takes no writes"
    is_ready = set(checks.values()) == {OK}
    return as_json(Readiness(ready=is_ready, checks=checks), 200 if is_ready else 503)


@router.get(
    "/metrics",
    response_class=Response,
    **may(
        "metrics", *READERS, all_problems=True, responses={"200": {"content": {"text/plain": {}}}}
    ),
)
def metrics(call: Call) -> Response:
    """Get the metrics for Prometheus. Every API process gives the totals of the whole service."""
    call.request.app.state.traffic.flush(call.services)
    readings = call.request.app.state.readings.latest()
    with call.read() as work:
        collector = Metrics(monitoring.snapshot(work), readings, work.settings.stall_seconds)
    return Response(generate_latest(collector), media_type=CONTENT_TYPE_LATEST)
