"""Runs the `probewise` command. It sees no PROBEWISE_ variable but those that it is given."""

import io
import os
import signal
import subprocess
import sys
import warnings
from contextlib import chdir, contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from unittest.mock import patch

from probewise.cli.main import main
from probewise.config.caps import caps

COMMAND = str(Path(sys.executable).with_name("probewise"))


def run(*arguments, environment=None, cwd=".", stdin=""):
    """In this process, which has the libraries loaded. Call it from the main thread."""
    command, code = [COMMAND, *map(str, arguments)], 0
    with (
        _as_a_new_process(command, _environment(environment), stdin),
        chdir(cwd),
        redirect_stdout(io.StringIO()) as stdout,
        redirect_stderr(io.StringIO()) as stderr,
    ):
        try:
            main()
        except SystemExit as ending:
            code = ending.code or 0
    return subprocess.CompletedProcess(command, code, stdout.getvalue(), stderr.getvalue())


def spawn(*arguments, environment=None, cwd="."):
    """In a process of its own, where that is the point. Its imports take a second or two."""
    return subprocess.run(
        [COMMAND, *map(str, arguments)],
        env=_environment(environment),
        cwd=cwd,
        capture_output=True,
        text=True,
        timeout=180,
    )


def _environment(given):
    own = {name: value for name, value in os.environ.items() if not name.startswith("PROBEWISE_")}
    return own | (given or {})


@contextmanager
def _as_a_new_process(command, environment, stdin):
    on_interrupt = signal.getsignal(signal.SIGINT)
    with (
        patch.dict(os.environ, environment, clear=True),
        patch.multiple(sys, argv=command, stdin=io.StringIO(stdin)),
        warnings.catch_warnings(),
    ):
        warnings.resetwarnings()
        for unshown in (DeprecationWarning, PendingDeprecationWarning, ResourceWarning):
            warnings.simplefilter("ignore", unshown)
        caps.cache_clear()
        try:
            yield
        finally:
            caps.cache_clear()
            signal.signal(signal.SIGINT, on_interrupt)
