"""Spreads batches of histories over the cores, with one process for each."""

import multiprocessing
import os
import signal
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from threading import Thread

from joblib import cpu_count

from probewise.audit.record import Source
from probewise.audit.verifying.histories import Basis, Batch, HistoryCheck, Seen
from probewise.errors import UnavailableError

_AHEAD = 3  # batches for each process, so that none waits and the memory stays small
_MOST_CORES = 16  # each takes a connection, and one process could not read for more
_LEAST_EVENTS = 10_000
_of_this_process: list[HistoryCheck] = []


def cores_for(source: Source) -> int:
    """Choose every core, unless starting their processes would take longer than it saves."""
    return min(int(cpu_count()), _MOST_CORES) if source.event_count() >= _LEAST_EVENTS else 1


def checked_in_parallel(
    source: Source, basis: Basis | None, batches: Iterable[Batch], cores: int
) -> Iterator[tuple[list[str], Seen]]:
    """Yield what `HistoryCheck.check` gives for each batch, in order."""
    context = multiprocessing.get_context("spawn")
    pool = ProcessPoolExecutor(cores, context, _start, (source.opener(), basis))
    under_way: deque[Future[tuple[list[str], Seen]]] = deque()
    try:
        for batch in batches:
            under_way.append(pool.submit(_check, batch))
            if len(under_way) > _AHEAD * cores:
                yield under_way.popleft().result()
        while under_way:
            yield under_way.popleft().result()
    except BrokenProcessPool:
        raise UnavailableError(
            "a process that was checking has ended, for lack of memory or of a connection"
        ) from None
    finally:
        pool.shutdown(cancel_futures=True)


def _start(open_source: Callable[[], Source], basis: Basis | None) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent ends the pool
    Thread(target=_end_with_parent, daemon=True).start()
    _of_this_process.append(HistoryCheck(open_source(), basis))


def _end_with_parent() -> None:
    """End this process once its parent is gone, since its snapshot holds up vacuuming."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _check(batch: Batch) -> tuple[list[str], Seen]:
    return _of_this_process[0].check(batch)
