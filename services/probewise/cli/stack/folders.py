"""Where the stack keeps things, and who may read them. PostgreSQL refuses to run as root."""

import os
import pwd
import stat
from pathlib import Path

import platformdirs

from probewise.config.settings import Settings
from probewise.errors import UnavailableError


def postgres_user() -> pwd.struct_passwd | None:
    """Return the user who runs PostgreSQL, or None if that is the user who runs this."""
    return pwd.getpwnam("nobody") if os.geteuid() == 0 else None


def default_data_folder() -> Path:
    return (
        Path("/var/lib/probewise") if postgres_user() else platformdirs.user_data_path("probewise")
    )


def cache_folder() -> Path:
    usual = (
        Path("/var/cache/probewise")
        if postgres_user()
        else platformdirs.user_cache_path("probewise")
    )
    return (Settings().cache_dir or usual).resolve()


def folder_in_the_way(path: Path) -> Path | None:
    """Find the first folder above `path` that PostgreSQL's user cannot pass."""
    user = postgres_user()
    for folder in reversed(path.resolve().parents) if user else ():
        about = folder.stat()
        assert user
        own = stat.S_IXGRP if about.st_gid == user.pw_gid else stat.S_IXOTH
        if not about.st_mode & (stat.S_IXUSR if about.st_uid == user.pw_uid else own):
            return folder
    return None


def require_passage(path: Path, remedy: str) -> None:
    if folder := folder_in_the_way(path):
        raise UnavailableError(
            f"as root, PostgreSQL runs as the user nobody, who cannot pass the folder {folder} "
            f"(mode {stat.S_IMODE(folder.stat().st_mode):04o}); {remedy}, "
            f"or run `chmod o+x {folder}`"
        )
