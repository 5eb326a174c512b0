"""Injects faults under load, on servers that it starts itself, and then checks the ledger."""

import argparse
import json
import random
import shutil
import signal
import sys
import time
from collections import Counter, defaultdict
from contextlib import suppress
from pathlib import Path

import psutil

from probewise.client import Client
from probewise.errors import UnavailableError
from tests.chaos.producer import PROBLEM, ROWS, Producer, X, y
from tests.chaos.relay import Relay
from tests.conftest import own_service
from tests.samples import trained
from tests.service.driver import until

RESUME_SECONDS = 10
FAULTS = (
    "kill_worker",
    "kill_all_workers",
    "kill_api",
    "empty_redis",
    "crash_postgres",
    "freeze_worker",
    "cut_worker_network",
    "poison_a_case",
)


class Faults:
    """Each method returns when its fault has ended."""

    def __init__(self, service, producer, seed):
        self._service, self._producer, self._random = service, producer, random.Random(seed)
        self._children, self.poisoned = service.stack.children, []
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


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def seconds_to_resume(service, producer):
    """Until a new case has been decided, and the producer has read its order on the stream."""
    started = time.monotonic()

    def opened():
        with suppress(UnavailableError):
            return client.open_case("probe")

    with Client(service.stack.url, service.stack.api_key, retries=0) as client:
        case = until(opened)
    until(lambda: f"{case.id}.3" in producer.announced)
    return time.monotonic() - started


def violations(service, producer, poisoned):
    expected, histories = trained("auto").simulate(X, y), defaultdict(list)
    query = (
        "SELECT reference, body FROM events JOIN cases ON id = case_id WHERE problem = %s ORDER "
        "BY id, events.sequence"
    )
    for reference, body in service.sql(query, PROBLEM):
        histories[reference].append(json.loads(body))
    logged = Counter(
        e["data"]["id"] for history in histories.values() for e in history if e["type"] == "result"
    )
    yield from (
        f"{id} was acknowledged, and is logged {logged[id]} times"
        for id in producer.acknowledged
        if logged[id] != 1
    )
    for number in range(producer.opened):
        history, row = histories[str(number)], number % len(ROWS)
        of = lambda kind, history=history: [e["data"] for e in history if e["type"] == kind]  # noqa: E731
        found = (
            len(of("opened")),
            tuple(order["test"] for order in of("order")),
            tuple(charge["name"] for charge in of("charge") if charge["kind"] != "fee"),
            [(label["label"], float(label["spent"])) for label in of("label")],
        )
        if found != (
            1,
            expected.orders[row],
            expected.orders[row],
            [(expected.labels[row], expected.spend[row])],
        ):
            yield f"case {number} did not end as the library says: {found}"
        for event in history:
            if (
                event["type"] in ("order", "label")
                and f"{event['case_id']}.{event['sequence']}" not in producer.announced
            ):
                yield f"event {event['sequence']} of case {number} never reached the stream"
    for case in map(service.client.get_case, poisoned):
        if (case.status, case.flagged) != ("referred", True):
            yield f"the poisoned case {case.id} is {case.status}"
    audit = service.command("audit", "verify")
    if audit.returncode:
        yield audit.stdout


def campaign(faults, seed, *, acknowledge_first=False, patience=60):
    """What was violated, and the seconds that work took to resume after each fault."""
    settings = {
        "PYTHONPATH": str(Path(__file__).with_name("sabotage")),
        "CHAOS_ACKNOWLEDGE_FIRST": "1" * acknowledge_first,
    }
    with own_service(**settings) as service:
        for problem in (PROBLEM, "probe"):
            service.publish(problem, trained("auto"))
        resumed = []
        with Producer(service, seed) as producer:
            inject = Faults(service, producer, seed)
            for fault in faults:
                seen = len(producer.acknowledged)  # each fault strikes while work is flowing
                with suppress(AssertionError):
                    until(lambda seen=seen: len(producer.acknowledged) > seen + 20, patience)
                getattr(inject, fault)()
                resumed.append(seconds_to_resume(service, producer))
                print(
                    (
                        f"{len(resumed):>4} {fault:<20} resumed in {resumed[-1]:4.1f} s; "
                        f"{producer.opened} cases"
                    ),
                    file=sys.stderr,
                )
            producer.opening = False
            with suppress(AssertionError):  # the ledger will tell what is missing
                until(lambda: producer.idle, patience)
        print(
            f"{producer.opened} cases, {len(producer.acknowledged)} acknowledged results",
            file=sys.stderr,
        )
        return list(violations(service, producer, inject.poisoned)), resumed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    faults = random.Random(given.seed).choices(FAULTS, k=given.faults)
    broken, resumed = campaign(faults, given.seed)
    broken += [
        f"work resumed {s:.1f} s after {f}"
        for f, s in zip(faults, resumed, strict=True)
        if s > RESUME_SECONDS
    ]
    print(*broken, sep="\n")
    print(
        f"{len(faults)} faults, {len(broken)} violations; work resumed within {max(resumed):.1f} s"
    )
    sys.exit(bool(broken))


if __name__ == "__main__":
    main()
