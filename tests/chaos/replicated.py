"""A stack with a synchronous standby of PostgreSQL, and a replica of Redis under a Sentinel."""

import shutil
import signal
import subprocess
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import psycopg
from redis import Redis, RedisError

from probewise.cli.stack import servers
from probewise.cli.stack.launcher import Stack
from probewise.cli.stack.processes import Child, free_port
from tests.support.service import until

DATABASES, REDISES = ("postgres", "postgres-2"), ("redis", "redis-2")


class Replicated(Stack):
    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.ports = {name: free_port() for name in ("postgres-2", "redis-2", "sentinel", "nobody")}
        self.primary, self.standby = DATABASES

    @property
    def redis_url(self):
        """Its first Sentinel never answers."""
        watchers = ",".join(f"127.0.0.1:{self.ports[name]}" for name in ("nobody", "sentinel"))
        return f"redis+sentinel://:{self._kept['redis_password']}@{watchers}/main/0"

    def url_of(self, name):
        """The URL of one server alone, with the services' login."""
        if name in REDISES:
            return f"redis://:{self._kept['redis_password']}@127.0.0.1:{self.ports[name]}/0"
        return f"{self.database_url.partition('@')[0]}@127.0.0.1:{self.ports[name]}/postgres"

    def redis_primary(self):
        with Redis(port=self.ports["sentinel"]) as sentinel:
            port = int(sentinel.sentinel_master("main")["port"])
        return next(name for name in REDISES if self.ports[name] == port)

    def is_redis_primary_up(self):
        """Sentinel's last ping has had a good answer, and no failover is under way."""
        with Redis(port=self.ports["sentinel"]) as sentinel:
            primary = sentinel.sentinel_master("main")
        return (primary["flags"], int(primary["last-ping-sent"])) == ("master", 0)

    def is_redis_replicated(self):
        with suppress(RedisError), Redis(port=self.ports["sentinel"]) as sentinel:
            return any(
                (each["flags"], each["master-link-status"]) == ("slave", "ok")
                for each in sentinel.sentinel_slaves("main")
            )
        return False

    def ask_for_failover(self):
        def is_accepted():
            with suppress(RedisError), Redis(port=self.ports["sentinel"]) as sentinel:
                return sentinel.execute_command("SENTINEL", "FAILOVER", "main")

        until(is_accepted)

    def promote_standby(self):
        """As a failover manager does, once the primary is dead."""
        self.primary, self.standby = self.standby, self.primary
        self._set(self.primary, "")
        assert self._sql(self.primary, "SELECT pg_promote()") == [(True,)]

    def rejoin_standby(self):
        """Make the other server a standby, and have every commit wait for it."""
        child, data = self.children[self.standby], self._data(self.standby)
        self._sql(self.primary, "CHECKPOINT")
        source = self._owner_url(self.primary)
        if not (
            data.exists() and self._run("pg_rewind", "-R", "-D", data, "--source-server", source)
        ):
            shutil.rmtree(data, ignore_errors=True)
            assert self._run("pg_basebackup", "-R", "-c", "fast", "-D", data, "-d", source)
        child.start()
        self._set(self.primary, "*")
        in_step = (
            "SELECT 1 FROM pg_stat_replication WHERE sync_state = 'sync' AND state = 'streaming'"
        )
        until(lambda: self._sql(self.primary, in_step), 300)

    def _postgres_url(self, user, password):
        hosts = ",".join(f"127.0.0.1:{self.ports[name]}" for name in DATABASES)
        return f"postgresql://{user}:{password}@{hosts}/postgres?target_session_attrs=read-write"

    def _start_servers(self):
        kept = self._kept
        self.ports |= {"postgres": kept["postgres_port"], "redis": kept["redis_port"]}
        first = servers.postgres(self.folder, kept["postgres_port"], kept["owner_password"])
        with (self._data("postgres") / "postgresql.conf").open("a") as settings:
            settings.write("wal_keep_size = 1GB\n")  # for pg_rewind
        first.command = [*first.command, "-c", "max_wal_size=512MB", "-c", "shared_buffers=256MB"]
        self._start(first)
        options = ["-D", self._data("postgres-2"), "-c", f"port={self.ports['postgres-2']}"]
        log = self.folder / "logs/postgres-2.log"
        self.children["postgres-2"] = replace(
            first, name="postgres-2", command=[*first.command, *options], log=log, process=None
        )
        self._start_redises(kept["redis_password"])

    def _start_redises(self, password):
        # Each server writes its role into its settings, so those are off the disk that is filled.
        folder, port = Path(self._held.enter_context(TemporaryDirectory())), self.ports["redis"]
        for name in REDISES:
            (self.folder / f"{name}-host/logs").mkdir(parents=True)
            child = servers.redis(self.folder / f"{name}-host", self.ports[name], password)
            program, usual, *options = child.command
            settings = [
                Path(usual).read_text(),
                f"masterauth {password}",
                "repl-diskless-sync-delay 0",
                "replica-ignore-disk-write-errors yes",  # or it crashes, and damages its file
                f"replicaof 127.0.0.1 {port}" if name != "redis" else "",
            ]
            (own := folder / f"{name}.conf").write_text("\n".join([*settings, ""]))
            self._start(replace(child, name=name, command=[program, own, *options]))
        until(self._has_replica)
        settings = [
            "bind 127.0.0.1",
            f"port {self.ports['sentinel']}",
            f"sentinel monitor main 127.0.0.1 {port} 1",
            f"sentinel auth-pass main {password}",
            "sentinel down-after-milliseconds main 2000",
            "sentinel failover-timeout main 3000",
        ]
        (folder / "sentinel.conf").write_text("\n".join([*settings, ""]))
        command = [program, folder / "sentinel.conf", "--sentinel"]
        self._start(
            Child(
                "sentinel", command, self.folder / "logs/sentinel.log", stop_signal=signal.SIGKILL
            )
        )
        until(self.is_redis_replicated)

    def _has_replica(self):
        with suppress(RedisError), Redis.from_url(self.url_of("redis-2")) as replica:
            return replica.info("replication")["master_link_status"] == "up"
        return False

    def _prepare_database(self):
        super()._prepare_database()
        home = self._data("postgres-2").parent
        home.mkdir()
        shutil.chown(home, self._data("postgres").owner())
        self.rejoin_standby()

    def _data(self, name):
        return self.folder / ("postgres" if name == "postgres" else f"{name}-host/postgres")

    def _owner_url(self, name):
        return f"{self.owner_database_url.partition('@')[0]}@127.0.0.1:{self.ports[name]}/postgres"

    def _sql(self, name, statement):
        with psycopg.connect(self._owner_url(name), autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def _set(self, name, standbys):
        self._sql(name, f"ALTER SYSTEM SET synchronous_standby_names = '{standbys}'")
        self._sql(name, "SELECT pg_reload_conf()")

    def _run(self, program, *arguments):
        server = self.children["postgres"]
        command = [Path(server.command[0]).with_name(program), *arguments]
        user = server.user and server.user.pw_uid
        with (self.folder / "logs/replication.log").open("a") as log:
            return not subprocess.run(
                command, user=user, cwd="/", stdout=log, stderr=log
            ).returncode
