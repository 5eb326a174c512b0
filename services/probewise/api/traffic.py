"""Counts HTTP requests in memory, and adds them to the database's totals every few seconds."""

import asyncio
import time
from threading import Lock

from sqlalchemy.exc import SQLAlchemyError
from starlette.concurrency import run_in_threadpool
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from probewise.bootstrap import THE_SERVICE, Services
from probewise.store.totals import Sums
from probewise.usecases import monitoring

_METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS")
_FLUSH_SECONDS = 2


class Traffic:
    def __init__(self) -> None:
        self._sums, self._lock = Sums(), Lock()

    def counting(self, app: ASGIApp) -> ASGIApp:
        """Wrap `app` in ASGI middleware that counts and times requests.

        Labels hold the route's pattern, never the path that was sent.
        """

        async def counted(scope: Scope, receive: Receive, send: Send) -> None:
            started = time.perf_counter()

            async def sending(message: Message) -> None:
                if message["type"] == "http.response.start":
                    route = getattr(scope.get("route"), "path", "unmatched")
                    method = scope["method"] if scope["method"] in _METHODS else "other"
                    with self._lock:
                        self._sums.add(1, "http_requests", method, route, str(message["status"]))
                        seconds = time.perf_counter() - started
                        self._sums.observe(seconds, "http_request_duration_seconds", route)
                await send(message)

            await app(scope, receive, sending)

        return counted

    def flush(self, services: Services) -> None:
        with self._lock:
            sums, self._sums = self._sums, Sums()
        if not sums.amounts:
            return
        try:
            services.write(THE_SERVICE, lambda work: monitoring.add_to_totals(work, sums))
        except SQLAlchemyError:  # keep the counts until the database is back
            with self._lock:
                for key, amount in sums.amounts.items():
                    self._sums.add(amount, *key)

    async def keep_flushing(self, services: Services) -> None:
        while True:
            await asyncio.sleep(_FLUSH_SECONDS)
            await run_in_threadpool(self.flush, services)
