"""HL7 over MLLP. The protocol has no keys and no encryption, so it is off unless asked for."""

import asyncio
import socket
from contextlib import closing, suppress

from fastapi import FastAPI
from starlette.concurrency import run_in_threadpool

from probewise.bootstrap import Services
from probewise.config.caps import caps, enforce
from probewise.connectors.hl7.acknowledgements import answers
from probewise.connectors.hl7.batches import body_of
from probewise.connectors.hl7.receiving import rejections, take_body
from probewise.connectors.hl7.syntax import FRAME_END, FRAME_START, framed, header_of
from probewise.store.access import Caller, Scope


class Listener:
    def __init__(self, host: str, port: int, problem: str | None) -> None:
        """Take the port at once, so that a clash stops the API from starting."""
        self._socket = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
        self._problem = problem

    async def serve(self, app: FastAPI) -> None:
        async def talk(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            with suppress(asyncio.IncompleteReadError, ConnectionError), closing(writer):
                while True:
                    writer.write(b"".join(map(framed, await self._next_answers(app, reader))))
                    await writer.drain()

        server = await asyncio.start_server(talk, sock=self._socket, limit=caps().max_request_bytes)
        with closing(server):
            await asyncio.Future()

    async def _next_answers(self, app: FastAPI, reader: asyncio.StreamReader) -> list[bytes]:
        head, size = b"", 0
        while True:
            try:
                frame = await reader.readuntil(FRAME_END)
            except asyncio.LimitOverrunError as overrun:
                # Read on to the frame's end, and keep only its start.
                dropped = await reader.readexactly(overrun.consumed)
                head, size = head or dropped[:2000], size + len(dropped)
            else:
                return await run_in_threadpool(self._answers, app, head or frame, size + len(frame))

    def _answers(self, app: FastAPI, frame: bytes, size: int) -> list[bytes]:
        services: Services = app.state.services
        body = body_of(frame.removesuffix(FRAME_END).rpartition(FRAME_START)[2])
        header = next(filter(None, map(header_of, body.messages)), None)
        scope = Scope.of([self._problem] if self._problem else None)
        caller = Caller(f"mllp:{header.get(3)[:200] if header else ''}", scope)
        is_unfiltered = services.settings.hl7_unfiltered
        try:
            enforce("max_request_bytes", size, "bytes in the message")
            verdicts = services.write(
                caller,
                lambda work: take_body(work, body, self._problem, is_unfiltered=is_unfiltered),
            )
            services.tasks.wake_workers()
        except Exception as error:
            verdicts = rejections(body, error)
        return answers(body, verdicts, always_on_failure=False)
