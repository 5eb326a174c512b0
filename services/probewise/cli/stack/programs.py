"""Finds PostgreSQL and Redis on the machine, or installs conda-forge's builds into a cache."""

import asyncio
import fcntl
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from probewise.cli.output import complain
from probewise.cli.stack.folders import cache_folder, folder_in_the_way, require_passage
from probewise.errors import UnavailableError

_OLDEST_POSTGRES, _FETCHED_POSTGRES = 14, 18
_OLDEST_REDIS = (6, 2)
_USUAL_PLACES = ("usr/lib/postgresql/*/bin", "usr/pgsql-*/bin", "opt/homebrew/opt/postgresql@*/bin")


def postgres_folder(major: int | None) -> Path:
    """Find the folder of `postgres` and `initdb`, installing them if needed.

    They are of the major version that the data needs, if it needs one.
    """
    for folder in _postgres_folders():
        usable = (folder / "initdb").exists() and not folder_in_the_way(folder / "postgres")
        found = _version(folder / "postgres")[0] if usable else 0
        if found == major or (major is None and found >= _OLDEST_POSTGRES):
            return folder
    folder = installed("postgresql", f"{major or _FETCHED_POSTGRES}.*")
    require_passage(folder / "postgres", "set PROBEWISE_CACHE_DIR to a folder elsewhere")
    return folder


def _postgres_folders() -> Iterator[Path]:
    if on_path := shutil.which("postgres"):
        yield Path(on_path).resolve().parent
    for pattern in _USUAL_PLACES:
        yield from sorted(Path("/").glob(pattern), reverse=True)


def redis_program() -> Path:
    for name in ("valkey-server", "redis-server"):
        if (found := shutil.which(name)) and _version(Path(found)) >= _OLDEST_REDIS:
            return Path(found)
    return installed("valkey-server", "9.*") / "valkey-server"


def _version(program: Path) -> tuple[int, int]:
    try:
        said = subprocess.run([program, "--version"], capture_output=True, text=True, check=False)
    except OSError:
        return 0, 0
    match = re.search(r"(\d+)\.(\d+)", said.stdout)
    return (int(match[1]), int(match[2])) if match else (0, 0)


def installed(package: str, version: str) -> Path:
    """Return the folder of a conda-forge package's programs. It is fetched once."""
    prefix = cache_folder() / f"{package}-{version.removesuffix('.*')}"
    prefix.mkdir(parents=True, exist_ok=True)
    with (prefix / ".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (prefix / ".complete").exists():
            complain(f"Installing {package} from conda-forge into {prefix}. This is done once.")
            try:
                asyncio.run(_install(f"{package} {version}", prefix))
            except Exception as error:  # rattler's errors share no base class
                raise UnavailableError(
                    f"could not install {package} ({str(error).splitlines()[0]}); check the "
                    "network, or install it yourself and put it on PATH"
                ) from None
            (prefix / ".complete").touch()
    return prefix / "bin"


async def _install(spec: str, prefix: Path) -> None:
    from rattler import Gateway, VirtualPackage, install, solve

    downloads = prefix.parent / "downloads"
    gateway = Gateway(cache_dir=downloads)
    records = await solve(
        ["conda-forge"], [spec], gateway, virtual_packages=VirtualPackage.detect()
    )
    await install(
        records, prefix, downloads, execute_link_scripts=False, show_progress=sys.stderr.isatty()
    )
