"""HL7 over MLLP. The protocol has no keys and no encryption, so it is off unless asked for."""

import asyncio
import socket
from contextlib import closing, suppress

from fastapi import FastAPI
from starlette.concurrency import run_in_threadpool

from probewise.bootstrap import Services
from probewise.config.limits import enforce, limits
from probewise.connectors.hl7.routes import rejection_of, take_message
from probewise.connectors.hl7.syntax import segments_of
from probewise.store.access import Caller, Scope

_START, _END = b"\x0b", b"\x1c\r"


class Listener:
    def __init__(self, host: str, port: int, problem: str | None) -> None:
        """Takes the port at once, so that a clash stops the API from starting."""
        self._socket = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
        self._problem = problem

    async def serve(self, app: FastAPI) -> None:
        async def talk(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            with suppress(asyncio.IncompleteReadError, ConnectionError), closing(writer):
                while True:
                    answer = await self._next_answer(app, reader)
                    writer.write(_START + answer.encode() + _END)
                    await writer.drain()

        server = await asyncio.start_server(
            talk, sock=self._socket, limit=limits().max_request_bytes
        )
        with closing(server):
            await asyncio.Future()

    async def _next_answer(self, app: FastAPI, reader: asyncio.StreamReader) -> str:
        head, size = b"", 0
        while True:
            try:
                frame = await reader.readuntil(_END)
            except asyncio.LimitOverrunError as overrun:
                # Read on to the frame's end, and keep only its start.
                dropped = await reader.readexactly(overrun.consumed)
                head, size = head or dropped[:2000], size + len(dropped)
            else:
                return await run_in_threadpool(self._answer, app, head or frame, size + len(frame))

    def _answer(self, app: FastAPI, frame: bytes, size: int) -> str:
        services: Services = app.state.services
        content = frame.removesuffix(_END).rpartition(_START)[2]
        try:
            enforce("max_request_bytes", size, "bytes in the message")
            scope = Scope.of([self._problem] if self._problem else None)
            caller = Caller(f"mllp:{segments_of(content)[0].get(3)[:200]}", scope)
            answer = services.write(caller, lambda work: take_message(work, content, self._problem))
        except Exception as error:
            return rejection_of(content, error)
        services.tasks.request("decide")
        return answer
