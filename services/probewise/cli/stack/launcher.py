"""Starts the stack in order, keeps it running, and stops it in order."""

import fcntl
import json
import os
import secrets
import shlex
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from http.client import HTTPException
from pathlib import Path
from typing import Any, Self
from urllib.error import HTTPError
from urllib.request import ProxyHandler, build_opener

from redis import RedisError
from sqlalchemy import Connection

from probewise.audit.sealing.sealer import Sealer, SealingRefusedError, last_checkpoint
from probewise.audit.sealing.signing_key import public_key_of, read_key
from probewise.broker.clients import redis_client
from probewise.cli.database import work_on
from probewise.cli.output import complain
from probewise.cli.stack import servers
from probewise.cli.stack.folders import postgres_user
from probewise.cli.stack.processes import Child, free_port, undisturbed
from probewise.disk import write_bytes
from probewise.errors import InputError, UnavailableError
from probewise.store import workers
from probewise.store.connection import database, schema, service_role
from probewise.usecases import keys
from probewise.usecases.monitoring import NOT_SEALING, OK

_FORMAT = 1
_STOP_SECONDS = 15


class Stack:
    """A local stack of servers and workers, as a context manager.

    It ignores the URLs of servers in the environment, and so never touches any but its own.
    """

    def __init__(
        self,
        folder: Path,
        *,
        host: str = "127.0.0.1",
        port: int = 0,
        workers: int = 1,
        settings: Mapping[str, str] | None = None,
    ) -> None:
        self.folder = folder.resolve()
        self.children: dict[str, Child] = {}
        self._host, self._port, self._workers = host, port, workers
        self._settings = settings or {}
        self._kept: dict[str, Any] = {}
        self._held = ExitStack()
        self._key_file, self._last_signer = self.folder / "signing-key.pem", ""

    @property
    def url(self) -> str:
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self._host, self._host)
        return f"http://[{host}]:{self._port}" if ":" in host else f"http://{host}:{self._port}"

    @property
    def api_key(self) -> str:
        return str(self._kept["api_key"])

    @property
    def database_url(self) -> str:
        """The database's URL, with the role of the services, which cannot change events."""
        return self._postgres_url(service_role.USUAL_NAME, self._kept["service_password"])

    @property
    def owner_database_url(self) -> str:
        return self._postgres_url(servers.OWNER, self._kept["owner_password"])

    @property
    def redis_url(self) -> str:
        return f"redis://:{self._kept['redis_password']}@127.0.0.1:{self._kept['redis_port']}/0"

    @property
    def public_key(self) -> str:
        """The public signing key or, if the key is lost, that of the last checkpoint's signer."""
        key = read_key(self._key_file)
        return public_key_of(key) if key else self._last_signer

    @property
    def environment(self) -> dict[str, str]:
        """The environment for a `probewise` command that works on this stack."""
        own = {
            "url": self.url,
            "api_key": self.api_key,
            "database_url": self.database_url,
            "redis_url": self.redis_url,
            "public_key": self.public_key,
            "signing_key_file": str(self._key_file),
            "archive_url": self._kept.get("archive_url") or str(self.folder / "archive"),
        }
        return {f"PROBEWISE_{name.upper()}": value for name, value in own.items()}

    def __enter__(self) -> Self:
        umask = os.umask(0o022)  # PostgreSQL's user must be able to reach what is made here
        try:
            self._take_folder()
            self._start_servers()
            self._prepare_database()
            self._start_services()
            self._write_connection()
        except BaseException:
            self.stop()
            raise
        finally:
            os.umask(umask)
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def stop(self) -> None:
        with undisturbed(), self._held:
            for is_server in (False, True):
                group = [
                    c
                    for name, c in self.children.items()
                    if (name in ("postgres", "redis")) == is_server
                ]
                for child in group:
                    child.send(child.stop_signal)
                deadline = time.monotonic() + _STOP_SECONDS * (4 if is_server else 1)
                for child in group:
                    child.reap(max(deadline - time.monotonic(), 0))

    def supervise(self) -> None:
        """Start again whatever dies, until interrupted."""
        while True:
            time.sleep(1)
            self.revive()

    def revive(self) -> None:
        for child in self.children.values():
            child.rotate_log()
            if not child.running:
                complain(f"{child.name} has stopped; starting it again. Its log is {child.log}.")
                child.start()

    def service(
        self, name: str, *arguments: str, prefix: Sequence[str] = (), **settings: str
    ) -> Child:
        """Start `probewise ARGUMENTS` on this stack's servers."""
        environment = {**os.environ, **self._settings, **self.environment, **settings}
        del environment["PROBEWISE_API_KEY"]
        command = [*prefix, sys.executable, "-m", "probewise.cli", *arguments]
        return self._start(Child(name, command, self.folder / f"logs/{name}.log", environment))

    def is_ready(self) -> bool:
        """Tell whether the stack is ready.

        A refusal to seal does not count, since its remedy needs a running database.
        """
        checks = self._checks()
        return bool(checks) and all(c == OK or c.startswith(NOT_SEALING) for c in checks.values())

    def directions(self) -> str:
        return (
            f"Probewise is running at {self.url}\n"
            f"  Data and logs:  {self.folder}\n"
            f"  Console:        open that address, and sign in with api_key from "
            f"{self.folder / 'connection.json'}\n"
            f"  In a shell:     . {shlex.quote(str(self.folder / 'connection.env'))}\n"
            "Ctrl-C stops it."
        )

    def _checks(self) -> dict[str, str]:
        """What `/readyz` says of each part. Empty if it does not answer."""
        try:
            try:
                answer = build_opener(ProxyHandler({})).open(f"{self.url}/readyz", timeout=10)
            except HTTPError as refusal:
                answer = refusal
            with answer:
                return dict(json.load(answer)["checks"])
        except (OSError, HTTPException, ValueError, KeyError):
            return {}

    def _postgres_url(self, user: str, password: str) -> str:
        return f"postgresql://{user}:{password}@127.0.0.1:{self._kept['postgres_port']}/postgres"

    def _take_folder(self) -> None:
        (self.folder / "logs").mkdir(mode=0o700, parents=True, exist_ok=True)
        if postgres_user():
            self.folder.chmod(self.folder.stat().st_mode | 0o011)
        lock = self._held.enter_context((self.folder / "lock").open("w"))
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UnavailableError(f"a stack is already running in {self.folder}") from None
        for name in ("connection.json", "connection.env"):  # they are there only while it is ready
            (self.folder / name).unlink(missing_ok=True)
            self._held.callback((self.folder / name).unlink, missing_ok=True)
        port = free_port(self._port, self._host)
        if port is None:
            raise UnavailableError(
                f"cannot listen on {self._host} port {self._port}; choose another (--port)"
            )
        self._port = port
        self._kept = self._read_kept()
        self._choose_archive()
        taken = {port}
        for name in ("postgres_port", "redis_port"):  # the same as last time, if they are free
            chosen = free_port(self._kept.get(name, 0))
            while chosen is None or chosen in taken:
                chosen = free_port()
            self._kept[name] = chosen
            taken.add(chosen)
        self._keep()

    def _choose_archive(self) -> None:
        """Use the archive that was last named for this folder, or else one inside it."""
        own = self.folder / "archive"
        own.mkdir(mode=0o700, exist_ok=True)
        named = {**os.environ, **self._settings}.get("PROBEWISE_ARCHIVE_URL")
        if named:
            self._kept["archive_url"] = None if named == str(own) else named

    def _read_kept(self) -> dict[str, Any]:
        path = self.folder / "stack.json"
        if not path.exists() and not (self.folder / "postgres").exists():
            names = ("owner_password", "service_password", "redis_password")
            return {"format": _FORMAT, **{name: secrets.token_hex(24) for name in names}}
        try:
            kept: dict[str, Any] = json.loads(path.read_text())
        except (FileNotFoundError, ValueError):
            raise InputError(
                f"{path}, which holds the servers' passwords, is missing or damaged"
            ) from None
        if kept["format"] > _FORMAT:
            raise InputError(f"{self.folder} was made by a newer Probewise; upgrade")
        return kept

    def _keep(self) -> None:
        write_bytes(self.folder / "stack.json", json.dumps(self._kept, indent=2).encode(), 0o600)

    def _start(self, child: Child) -> Child:
        self.children[child.name] = child
        child.start()
        return child

    def _start_servers(self) -> None:
        kept = self._kept
        self._start(servers.postgres(self.folder, kept["postgres_port"], kept["owner_password"]))
        redis = self._start(servers.redis(self.folder, kept["redis_port"], kept["redis_password"]))

        def answers() -> bool:
            try:
                with redis_client(self.redis_url) as client:
                    return bool(client.ping())
            except RedisError:
                return False

        redis.wait_until(answers)

    def _prepare_database(self) -> None:
        engine = database.connect(self.owner_database_url)

        def answers() -> bool:
            try:
                engine.connect().close()
            except database.OUTAGES:
                return False
            return True

        try:
            self.children["postgres"].wait_until(answers, 600)  # recovery can take long
            schema.migrate(engine, self._kept["service_password"])
            with engine.begin() as connection:
                workers.forget_all(connection)
                self._provide_signing_key(connection)
                work = work_on(connection, "cli:up")
                if not keys.find_by_secret(work, self._kept.get("api_key", "")):
                    admin = keys.NewKey(name="admin", role="admin")
                    _, self._kept["api_key"] = keys.create_under_free_name(work, admin)
            self._keep()
        finally:
            engine.dispose()

    def _provide_signing_key(self, connection: Connection) -> None:
        with suppress(SealingRefusedError):  # the workers will refuse too, and say why
            last = last_checkpoint(connection)
            self._last_signer = last.public_key if last else ""
            Sealer(self._key_file).key(last)

    def _start_services(self) -> None:
        api = self.service("api", "api", "--host", self._host, "--port", str(self._port))
        started = [self.service(f"worker-{n}", "worker") for n in range(1, self._workers + 1)]
        for child in started:
            child.wait_until(lambda: not api.running or self.is_ready())
        api.wait_until(self.is_ready)
        if (of_workers := self._checks().get("workers", "")).startswith(NOT_SEALING):
            complain(f"WARNING: The workers decide, but {of_workers}.")

    def _write_connection(self) -> None:
        lines = [
            f"export {name}={shlex.quote(value)}\n" for name, value in self.environment.items()
        ]
        write_bytes(self.folder / "connection.env", "".join(lines).encode(), 0o600)
        own = {
            name.removeprefix("PROBEWISE_").lower(): value
            for name, value in self.environment.items()
        }
        document = {**own, "owner_database_url": self.owner_database_url}
        write_bytes(self.folder / "connection.json", json.dumps(document, indent=2).encode(), 0o600)
