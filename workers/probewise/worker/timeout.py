"""Interrupts a computation that takes too long."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager


class TimedOut(BaseException):
    """The time for a block has run out.

    It is not an `Exception`, so that the code which is interrupted cannot swallow it.
    """


@contextmanager
def timeout(seconds: float) -> Iterator[None]:
    """Raise `TimedOut` in the block once `seconds` have passed.

    It works only in the main thread, and cannot interrupt a single call into compiled code.
    """

    def interrupt(*_: object) -> None:
        raise TimedOut

    previous = signal.signal(signal.SIGALRM, interrupt)
    signal.setitimer(signal.ITIMER_REAL, seconds, 1)  # it repeats, as a finalizer can swallow it
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
