"""Child processes that never outlive the launcher."""

import ctypes
import os
import pwd
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any

from probewise.errors import UnavailableError

_STOPPING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGALRM)
_REPEAT_SECONDS = 2
_LOG_BYTES, _OLD_LOGS = 20_000_000, 4
_PR_SET_PDEATHSIG = 1
_prctl = ctypes.CDLL(None).prctl if sys.platform == "linux" else None


@dataclass
class Child:
    name: str
    command: Sequence[str | Path]
    log: Path
    environment: Mapping[str, str] = field(default_factory=dict)
    user: pwd.struct_passwd | None = None
    stop_signal: signal.Signals = signal.SIGTERM
    before_start: Callable[[], None] = lambda: None
    process: subprocess.Popen[bytes] | None = None

    @property
    def running(self) -> bool:
        return self.process is not None and self.process.poll() is None

    def start(self) -> None:
        """Start the process.

        Call this from the main thread: Linux ties a child to the thread that started it.
        """

        def die_with_parent() -> None:
            if _prctl:
                _prctl(_PR_SET_PDEATHSIG, int(self.stop_signal))

        self.before_start()
        identity: dict[str, Any] = {}
        if self.user:
            identity = {"user": self.user.pw_uid, "group": self.user.pw_gid, "extra_groups": []}
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                self.command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=self.environment,
                cwd="/",
                start_new_session=True,  # Ctrl-C reaches only the launcher, which stops all in turn
                preexec_fn=die_with_parent,
                **identity,
            )

    def send(self, which: signal.Signals) -> None:
        if self.process:
            self.process.send_signal(which)

    def reap(self, seconds: float) -> None:
        """Wait for it to end, and kill it if it takes longer: a warm shutdown can hang."""
        if self.process:
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(seconds)
            if self.running:
                os.killpg(self.process.pid, signal.SIGKILL)
                self.process.wait()

    def wait_until(self, is_ready: Callable[[], bool], seconds: float = 120) -> None:
        deadline = time.monotonic() + seconds
        while not is_ready():
            if not self.running or time.monotonic() > deadline:
                raise self.failure("did not start")
            time.sleep(0.05)

    def rotate_log(self, most_bytes: int = _LOG_BYTES) -> None:
        """Rotate the log once it is larger than `most_bytes`.

        It is copied, since the process keeps the file open. A line written meanwhile is lost.
        """
        with suppress(OSError):  # a full disk, or a log that was removed, must not stop the stack
            if self.log.stat().st_size <= most_bytes:
                return
            older = [Path(f"{self.log}.{number}") for number in range(1, _OLD_LOGS + 1)]
            for later, earlier in reversed(list(pairwise(older))):
                if later.exists():
                    later.replace(earlier)
            shutil.copyfile(self.log, older[0])
            os.truncate(self.log, 0)

    def failure(self, what: str) -> UnavailableError:
        last = self.log.read_text(errors="replace").strip().splitlines()[-3:]
        return UnavailableError(f"{self.name} {what}; {self.log} ends with:\n" + "\n".join(last))


@contextmanager
def stopping_on_signals() -> Iterator[None]:
    """Make SIGTERM and SIGHUP act as Ctrl-C does, and repeat it until the shutdown begins.

    One interrupt is not always enough. Python drops one that strikes inside a finalizer, and one
    that strikes just after a library has taken a lock leaves that library waiting for itself.
    """

    def interrupt(*_: object) -> None:
        signal.alarm(_REPEAT_SECONDS)
        raise KeyboardInterrupt

    with _handling(interrupt):
        yield


@contextmanager
def undisturbed() -> Iterator[None]:
    """Ignore the signals to stop, so that a second Ctrl-C cannot cut a shutdown short."""
    with _handling(signal.SIG_IGN):
        yield


@contextmanager
def _handling(handler: Any) -> Iterator[None]:
    # Under nohup, a hang-up stays ignored.
    signals = [s for s in _STOPPING if s != signal.SIGHUP or signal.getsignal(s) != signal.SIG_IGN]
    before = {which: signal.signal(which, handler) for which in signals}
    try:
        yield
    finally:
        signal.alarm(0)
        for which, earlier in before.items():
            signal.signal(which, earlier)


def free_port(wanted: int = 0, host: str = "127.0.0.1") -> int | None:
    """Return `wanted` if that port is free, any free port for 0, and otherwise None.

    The port stays reserved while its server starts. A connection to it is opened and closed,
    which leaves it in TIME_WAIT for a minute. In that state the system gives it to no program
    that asks for any port, but a server that names it can listen on it.
    """
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        with socket.create_server((host, wanted), family=family) as probe:
            address = probe.getsockname()
            with socket.socket(family) as caller:
                caller.connect(address)
                probe.accept()[0].close()  # the side that closes first is the one that waits
            return int(address[1])
    except OSError:
        return None
