"""The temporary folders of runners. They hold copies of histories, so none may be left behind."""

import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import gettempdir, mkdtemp

_PREFIX = "probewise-job-"


class RunnerFolder:
    """A new folder, which is locked until it is removed or this process ends."""

    def __init__(self) -> None:
        self.path = mkdtemp(prefix=_PREFIX)
        self._held = ExitStack()
        self._held.enter_context(_locked(self.path, fcntl.LOCK_SH))

    def remove(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)
        self._held.close()


def remove_abandoned() -> None:
    """Remove the folders of workers that were killed together with their runners.

    An empty one stays, since its worker may be about to lock it.
    """
    for path in Path(gettempdir()).glob(f"{_PREFIX}*"):
        with suppress(OSError):  # it is in use, or it is another user's
            if any(path.iterdir()):
                with _locked(path, fcntl.LOCK_EX | fcntl.LOCK_NB):
                    shutil.rmtree(path)


@contextmanager
def _locked(path: str | Path, how: int) -> Iterator[None]:
    descriptor = os.open(path, os.O_DIRECTORY)
    try:
        fcntl.flock(descriptor, how)
        yield
    finally:
        os.close(descriptor)
