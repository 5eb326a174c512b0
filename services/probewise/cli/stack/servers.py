"""How the stack's PostgreSQL and Redis are set up and started."""

import os
import shutil
import signal
import subprocess
from contextlib import suppress
from functools import partial
from pathlib import Path

from probewise.cli.output import complain
from probewise.cli.stack.folders import postgres_user, require_passage
from probewise.cli.stack.processes import Child
from probewise.cli.stack.programs import postgres_folder, redis_program
from probewise.disk import write_bytes

OWNER = "probewise_owner"
_LOCALE = {"LC_ALL": "C", "PATH": os.defpath}


def postgres(folder: Path, port: int, password: str) -> Child:
    data, log, user = folder / "postgres", folder / "logs/postgres.log", postgres_user()
    require_passage(data, "choose a data folder elsewhere (--data-dir)")
    recorded = data / "PG_VERSION"
    programs = postgres_folder(int(recorded.read_text()) if recorded.exists() else None)
    if not recorded.exists():
        _create_cluster(programs, data, log, password)
    settings = {
        "listen_addresses": "127.0.0.1",
        "port": port,
        "unix_socket_directories": "",
        "shared_buffers": "512MB",
        "max_wal_size": "2GB",
        "max_connections": 200,
        "autovacuum_naptime": "5s",
        "random_page_cost": 1.1,
        "log_checkpoints": "off",
    }
    options = [part for name, value in settings.items() for part in ("-c", f"{name}={value}")]
    command = [str(programs / "postgres"), "-D", str(data), *options]
    return Child("postgres", command, log, _LOCALE, user, signal.SIGINT)


def _create_cluster(programs: Path, data: Path, log: Path, password: str) -> None:
    """Create a PostgreSQL cluster.

    It is made in a folder of its own first, so that an interruption leaves no half-made cluster.
    """
    draft, user = data.with_name("postgres.new"), postgres_user()
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir(mode=0o700)
    write_bytes(draft / "password", password.encode(), 0o600)
    for path in (draft, draft / "password") if user else ():
        assert user
        os.chown(path, user.pw_uid, user.pw_gid)
    options = [
        f"--username={OWNER}",
        "--auth=scram-sha-256",
        "--encoding=UTF8",
        "--no-locale",
        "--data-checksums",
    ]
    command = [
        str(programs / "initdb"),
        *options,
        f"--pwfile={draft / 'password'}",
        str(draft / "data"),
    ]
    initdb = Child("initdb", command, log, _LOCALE, user)
    initdb.start()
    assert initdb.process
    try:
        if initdb.process.wait():
            raise initdb.failure("failed")
    finally:
        initdb.send(signal.SIGTERM)
        initdb.reap(10)
    (draft / "data").rename(data)
    shutil.rmtree(draft)


def redis(folder: Path, port: int, password: str) -> Child:
    data = folder / "redis"
    data.mkdir(mode=0o700, exist_ok=True)
    settings = [
        "bind 127.0.0.1",
        f"port {port}",
        f"requirepass {password}",
        "appendonly yes",
        "appendfsync everysec",
        'save ""',
        "maxmemory-policy noeviction",
    ]
    write_bytes(data / "redis.conf", "\n".join([*settings, ""]).encode(), 0o600)
    program, log = redis_program(), folder / "logs/redis.log"
    command = [str(part) for part in (program, data / "redis.conf", "--dir", data)]
    repair = partial(_cut_off_damage, program, data)
    return Child("redis", command, log, _LOCALE, before_start=repair)


def _cut_off_damage(program: Path, data: Path) -> None:
    """Cut the append-only file where it is damaged, as by a power cut, or Redis would not start.

    Each part is checked by itself, since Valkey 9.1 cannot check the snapshot in a manifest.
    """

    def check(*arguments: str | Path) -> bool:
        command = ["redis-check-aof", *arguments]  # under this name, the server is the checker
        done = subprocess.run(
            command, executable=program, input=b"y\n", capture_output=True, check=False
        )
        return done.returncode == 0

    for part in data.rglob("*.aof"):
        with suppress(OSError):  # without room for the copy, nothing is cut
            if not check(part):
                copy = shutil.copyfile(part, part.with_suffix(".damaged"))
                if check("--fix", part):
                    cut = copy.stat().st_size - part.stat().st_size
                    complain(f"Redis's file was damaged, and is cut by {cut:,} bytes. See {copy}.")
