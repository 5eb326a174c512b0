"""An event loop whose clock jumps to the next timer, so that no test waits or races."""

import asyncio
from selectors import DefaultSelector


class _Clock(DefaultSelector):
    now = 0.0

    def select(self, timeout=None):
        assert timeout is not None, "everything waits, and nothing is due"
        self.now += timeout
        return []


class VirtualLoop(asyncio.SelectorEventLoop):
    """Work that is handed to a thread is done at once, and answers `thread_seconds` later."""

    def __init__(self, thread_seconds):
        self._clock, self._thread_seconds = _Clock(), thread_seconds
        super().__init__(self._clock)

    def time(self):
        return self._clock.now

    def run_in_executor(self, _, work, *arguments):
        done = self.create_future()
        self.call_later(self._thread_seconds, done.set_result, work(*arguments))
        return done
