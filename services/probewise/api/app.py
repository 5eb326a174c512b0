"""Puts the API together, and serves it."""

import asyncio
import gc
import socket
from collections.abc import AsyncIterator, Callable, Coroutine, Sequence
from contextlib import asynccontextmanager
from functools import partial
from importlib.metadata import version
from typing import Any

import uvicorn
from fastapi import APIRouter, FastAPI
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException

from probewise.api.batching import Batcher
from probewise.api.failures import Failure, problem_document
from probewise.api.going_live import Readings
from probewise.api.group_commit import commit_together
from probewise.api.guard import find_keys
from probewise.api.routes import (
    audit,
    cases,
    feed,
    health,
    held,
    jobs,
    keys,
    models,
    orders,
    outcomes,
    problems,
    reports,
    results,
    stations,
    webhooks,
)
from probewise.api.traffic import Traffic
from probewise.api.waiting import Waiters
from probewise.bootstrap import Services

_OF_CASES = (cases, results, outcomes, orders, stations, held, feed)
_OTHERS = (problems, models, reports, jobs, keys, webhooks, audit, health)
ROUTERS = [module.router for module in (*_OF_CASES, *_OTHERS)]

Listener = Callable[[FastAPI], Coroutine[Any, Any, None]]
"""Runs for as long as the API does."""


class Api(FastAPI):
    def __init__(
        self, services: Services, routers: Sequence[APIRouter], listeners: Sequence[Listener]
    ) -> None:
        super().__init__(
            title="Probewise",
            summary="Decides which test is worth running next, and when to give the label.",
            version=version("probewise"),
            lifespan=_lifespan,
            docs_url=None,  # these pages load scripts from another site
            redoc_url=None,
            generate_unique_id_function=lambda route: route.name,
        )
        self.state.services, self.state.waiters = services, Waiters(services)
        self.state.keys = Batcher(partial(find_keys, services))
        self.state.commits = Batcher(partial(commit_together, services), linger=True)
        self.state.traffic, self.state.readings = Traffic(), Readings(services)
        self.state.listeners = listeners
        self.add_middleware(self.state.traffic.counting)
        self.add_exception_handler(HTTPException, problem_document)
        for router in [*ROUTERS, *routers]:
            self.include_router(router)

    def openapi(self) -> dict[str, Any]:
        description = super().openapi()
        components = description["components"]
        components["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        components["schemas"]["Failure"] = Failure.model_json_schema()
        return description


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    services: Services = app.state.services
    tasks = [
        asyncio.create_task(app.state.waiters.listen(services.settings.required("database_url"))),
        asyncio.create_task(app.state.traffic.keep_flushing(services)),
        *(asyncio.create_task(listen(app)) for listen in app.state.listeners),
    ]
    yield
    for task in tasks:
        task.cancel()
    await run_in_threadpool(app.state.traffic.flush, services)


class _Server(uvicorn.Server):
    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self.config.app.state.waiters.drain()  # type: ignore[union-attr]
        await super().shutdown(sockets)


def serve(app: Api, host: str, port: int) -> None:
    """Serve the API until SIGTERM, and then finish the requests in hand."""
    config = uvicorn.Config(
        app,
        host=host,
        port=port,
        log_config=None,
        access_log=False,
        timeout_graceful_shutdown=20,
        timeout_keep_alive=75,
    )
    gc.freeze()  # or each collection would scan all the modules
    _Server(config).run()
