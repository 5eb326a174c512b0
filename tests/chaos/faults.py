"""The faults that a campaign injects."""

import random
import shutil
import signal
import time
from contextlib import suppress

import psutil

from tests.chaos import disk
from tests.chaos.relay import Relay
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
)


class Faults:
    """Each method returns when its fault has ended."""

    def __init__(self, service, producer, line, seed):
        self._service, self._producer, self._random = service, producer, random.Random(seed)
        self._children, self._line, self.poisoned = service.stack.children, line, []
        self._relays = Relay(service.stack.database_url), Relay(service.stack.redis_url)
        urls = dict(
            zip(
                ("PROBEWISE_DATABASE_URL", "PROBEWISE_REDIS_URL"),
                (r.url for r in self._relays),
                strict=True,
            )
        )
        service.stack.service("worker-2", "worker", **urls)

    def _some_worker(self):
        return self._children[self._random.choice(["worker-1", "worker-2"])]

    def _last(self):
        time.sleep(self._random.choice([0.1, 0.3, 0.5, 1, 1, 2, 8]))  # 8 outlasts every timeout

    def _kill(self, *children, then=lambda: None):
        for child in children:
            family = psutil.Process(child.process.pid).children()
            child.send(signal.SIGKILL)
            for process in family:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            child.reap(10)
            until(lambda family=family: not any(map(is_alive, family)))
        then()
        for child in children:
            child.start()

    def kill_worker(self):
        self._kill(self._some_worker())

    def kill_all_workers(self):
        self._kill(self._children["worker-1"], self._children["worker-2"])

    def kill_api(self):
        self._kill(self._children["api"])

    def empty_redis(self):
        def empty():
            shutil.rmtree(self._service.stack.folder / "redis/appendonlydir", ignore_errors=True)
            self._last()

        self._kill(self._children["redis"], then=empty)
        self._producer.redis_lost_data()

    def crash_postgres(self):
        self._kill(self._children["postgres"])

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
        """The servers may stop over it, and are started again as `up` does. Ours must not."""
        with disk.full(self._service.stack.folder):
            self._last()

        def is_back():
            for server in (self._children["postgres"], self._children["redis"]):
                if not server.running:
                    server.start()
            return self._service.stack.is_ready()

        until(is_back)


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False
