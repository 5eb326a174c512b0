"""The faults that a campaign injects."""

import random
import shutil
import signal
import time
from contextlib import suppress
from urllib.parse import urlsplit

import psutil

from tests.audit.driver import sealed
from tests.chaos import disk
from tests.chaos.backups import lost_to_a_restore
from tests.chaos.relay import Relay
from tests.chaos.replicated import DATABASES, REDISES
from tests.support.service import until

SLOW = "slow"  # while this file exists, every decision is slow
FAULTS = (
    "kill_worker",
    "kill_all_workers",
    "kill_api",
    "empty_redis",
    "crash_postgres",
    "freeze_worker",
    "cut_worker_network",
    "poison_a_case",
    "slow_the_model",
    "kill_station_with_a_spool",
    "fill_the_disk",
    "kill_a_job",
    "fail_postgres_over",
    "fail_redis_over",
    "switch_redis_over",
)


class Faults:
    """Each method returns when its fault has ended. `repair` makes ready for the next."""

    def __init__(self, service, producer, line, clerk, seed):
        self._service, self._stack, self._random = service, service.stack, random.Random(seed)
        self._producer, self._line, self._clerk = producer, line, clerk
        self._children, self.poisoned = service.stack.children, []
        stack = service.stack
        to_redis = Relay(
            stack.url_of("redis"), find_target=lambda: stack.ports[stack.redis_primary()]
        )
        self._relays = [*(Relay(stack.url_of(name)) for name in DATABASES), to_redis]
        hosts = ",".join(urlsplit(each.url).netloc.rpartition("@")[2] for each in self._relays[:2])
        database_url = f"{stack.database_url.partition('@')[0]}@{hosts}/postgres"
        stack.service(
            "worker-2",
            "worker",
            PROBEWISE_DATABASE_URL=database_url,
            PROBEWISE_REDIS_URL=to_redis.url,
        )
        self._repairs = []

    def repair(self):
        while self._repairs:
            self._repairs.pop()()

    def _some_worker(self):
        return self._children[self._random.choice(["worker-1", "worker-2"])]

    def _last(self):
        time.sleep(self._random.choice([0.1, 0.3, 0.5, 1, 1, 2, 8]))  # 8 outlasts every timeout

    def _kill(self, *children, then=lambda: None, restart=True):
        for child in children:
            family = psutil.Process(child.process.pid).children()
            child.send(signal.SIGKILL)
            for process in family:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            child.reap(10)
            until(lambda family=family: not any(map(is_alive, family)))
        then()
        for child in children if restart else ():
            child.start()

    def kill_worker(self):
        self._kill(self._some_worker())

    def kill_all_workers(self):
        self._kill(self._children["worker-1"], self._children["worker-2"])

    def kill_api(self):
        self._kill(self._children["api"])

    def empty_redis(self):
        """The primary comes back first, so that Sentinel has no cause for a failover."""
        until(self._stack.is_redis_replicated)
        primary = self._stack.redis_primary()
        servers = [self._children[name] for name in sorted(REDISES, key=primary.__ne__)]
        self._kill(*reversed(servers), restart=False)
        for name in REDISES:
            data = self._stack.folder / f"{name}-host/redis"
            shutil.rmtree(data / "appendonlydir", ignore_errors=True)
        self._last()
        servers[0].start()
        until(self._stack.is_redis_primary_up)
        self._repairs.append(servers[1].start)

    def crash_postgres(self):
        self._kill(self._children[self._stack.primary])

    def fail_postgres_over(self):
        self._kill(self._children[self._stack.primary], restart=False)
        self._stack.promote_standby()
        self._repairs.append(self._stack.rejoin_standby)

    def fail_redis_over(self):
        """The old primary stays away until work has resumed, so only Sentinel can bring that."""
        until(self._stack.is_redis_replicated)
        primary = self._children[self._stack.redis_primary()]
        self._kill(primary, restart=False)
        until(lambda: self._stack.redis_primary() != primary.name)
        self._repairs.append(primary.start)

    def switch_redis_over(self):
        """The old primary takes writes, which are lost, until Sentinel makes it a replica."""
        until(self._stack.is_redis_replicated)
        primary = self._stack.redis_primary()
        self._stack.ask_for_failover()
        until(lambda: self._stack.redis_primary() != primary)
        self.kill_worker()  # so that one worker is with each of the two
        until(self._stack.is_redis_replicated)

    def kill_a_job(self):
        def runner_at_work():
            running = self._service.sql("SELECT worker FROM jobs WHERE status = 'running'")
            ids = {int(worker.rpartition(":")[2]) for (worker,) in running}
            workers = (psutil.Process(self._children[f"worker-{n}"].process.pid) for n in (1, 2))
            return [each for worker in workers for each in worker.children() if each.pid in ids]

        with suppress(psutil.NoSuchProcess):
            until(runner_at_work, 120)[0].kill()

    def restore_a_backup(self):
        """The senders pause, so that only a case and an archiving of the fault's own are lost."""
        service, pausing = self._service, (self._producer, self._clerk)
        self._producer.opening = self._clerk.working = False
        self._line.station.send(signal.SIGSTOP)
        until(
            lambda: all(each.idle for each in pausing) and not service.sql("SELECT FROM inbox"), 180
        )
        with lost_to_a_restore(service):
            service.open("probe")
            service.archive(None)
            sealed(service)
        until(lambda: "rolled back" in service.http.get("/readyz").text)
        accepted = service.command("audit", "accept-restore", "--reason", "a campaign")
        assert accepted.returncode == 0, accepted.stderr
        self._line.station.send(signal.SIGCONT)
        self._producer.opening = self._clerk.working = True

    def freeze_worker(self):
        worker = self._some_worker()
        worker.send(signal.SIGSTOP)
        self._last()
        worker.send(signal.SIGCONT)

    def cut_worker_network(self):
        for relay in self._relays:
            relay.passing.clear()
        self._last()
        for relay in self._relays:
            relay.passing.set()

    def poison_a_case(self):
        self.poisoned.append(self._service.client.open_case("probe", values={"age": -13}).id)

    def slow_the_model(self):
        self._line.folder.joinpath(SLOW).touch()
        self._last()
        self._line.folder.joinpath(SLOW).unlink()

    def kill_station_with_a_spool(self):
        def kill_station():
            done = len(self._line.done())
            until(lambda: len(self._line.done()) >= done + 3)  # and none of these can be sent
            self._kill(self._line.station)

        self._kill(self._children["api"], then=kill_station)

    def fill_the_disk(self):
        """The servers may stop over it, and are started again as `up` does. Ours must not.

        Redis refuses Sentinel's pings meanwhile. A failover that follows is part of the fault.
        """
        with disk.full(self._service.stack.folder):
            self._last()

        def is_back():
            for server in (self._children[name] for name in (*DATABASES, *REDISES)):
                if not server.running:
                    server.start()
            stack = self._stack
            return stack.is_ready() and stack.is_redis_primary_up() and stack.is_redis_replicated()

        until(is_back)


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False
