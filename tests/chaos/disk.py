"""A disk of a stack's own, which can really be filled. Mounting it needs root."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from functools import cache


@contextmanager
def own_disk(folder):
    command = ["mount", "-t", "tmpfs", "-o", "size=75%", "none", folder]
    subprocess.run(command, check=True, capture_output=True)
    try:
        yield
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


@cache
def can_mount():
    with tempfile.TemporaryDirectory() as folder, suppress(subprocess.CalledProcessError, OSError):
        with own_disk(folder):
            pass
        return True
    return False


@contextmanager
def full(folder):
    """The disk shrinks to little more than it holds, and a file takes the rest."""
    size, used, _ = shutil.disk_usage(folder)
    _resize(folder, used + 100_000_000)
    ballast = os.open(folder / "ballast", os.O_WRONLY | os.O_CREAT)
    try:
        for piece in (2**20, 2**12):
            with suppress(OSError):
                while os.write(ballast, bytes(piece)):
                    pass
        yield
    finally:
        os.close(ballast)
        (folder / "ballast").unlink()
        _resize(folder, size)


def _resize(folder, size):
    subprocess.run(["mount", "-o", f"remount,size={size}", folder], check=True)
