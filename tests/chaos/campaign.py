"""Injects faults under load, on servers that it starts itself, and then checks the ledger."""

import argparse
import json
import random
import shutil
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, nullcontext, suppress
from datetime import UTC, datetime
from pathlib import Path

from probewise.client import Client
from probewise.errors import UnavailableError
from probewise.store.connection import database
from tests.audit.driver import source_of
from tests.chaos import disk
from tests.chaos.clerk import Clerk
from tests.chaos.faults import FAULTS, SLOW, Faults
from tests.chaos.line import Line
from tests.chaos.producer import PROBLEM, ROWS, Producer, X, y
from tests.chaos.replicated import Replicated
from tests.conftest import own_service
from tests.support.samples import taking_blanks_for_failures, trained
from tests.support.service import until

RESUME_SECONDS = 10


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


def histories(service):
    """Yield the reference and the events of each of the producer's cases, archived or not."""
    references = dict(
        service.sql("SELECT id::text, reference FROM cases WHERE problem = %s", PROBLEM)
    )
    engine = database.connect(service.stack.database_url)
    with engine.begin() as connection:
        database.hold_snapshot(connection)
        for chain in source_of(service, connection).chains():
            if chain.case_id in references:
                yield int(references[chain.case_id]), list(map(json.loads, chain.bodies))
    engine.dispose()


def violations(service, producer, poisoned):
    expected = taking_blanks_for_failures(trained("auto")).simulate(X, y)
    logged, cases = Counter(), Counter()
    for number, history in histories(service):
        row = number % len(ROWS)
        of = lambda kind, history=history: [e["data"] for e in history if e["type"] == kind]  # noqa: E731
        cases[number] += 1
        logged.update(result["id"] for result in of("result"))
        found = (
            len(of("opened")),
            tuple(order["test"] for order in of("order")),
            tuple(charge["name"] for charge in of("charge") if charge["kind"] != "fee"),
            [(label["label"], float(label["spent"])) for label in of("label")],
            [referral["cause"] for referral in of("referral")],
        )
        if found != (
            1,
            expected.orders[row],
            expected.orders[row],
            [] if expected.referred[row] else [(expected.labels[row], expected.spend[row])],
            [expected.causes[row]] if expected.referred[row] else [],
        ):
            yield f"case {number} did not end as the library says: {found}"
        for event in history:
            if (
                event["type"] in ("order", "label", "referral")
                and f"{event['case_id']}.{event['sequence']}" not in producer.announced
            ):
                yield f"event {event['sequence']} of case {number} never reached the stream"
    for number in range(producer.opened):
        if cases[number] != 1:
            yield f"case {number} did not end as the library says: {cases[number]} histories"
    for id in producer.acknowledged:
        if logged[id] != 1:
            yield f"{id} was acknowledged, and is logged {logged[id]} times"
    for case in map(service.client.get_case, poisoned):
        if (case.status, case.flagged) != ("referred", True):
            yield f"the poisoned case {case.id} is {case.status}"
    audit = service.command("audit", "verify")
    if audit.returncode:
        yield audit.stdout


def _all_but_logs(folder, names):
    return (
        [] if folder.endswith("logs") else [n for n in names if not n.endswith(("logs", "-host"))]
    )


def campaign(faults, seed, *, acknowledge_first=False, patience=60, logs=None):
    """What was violated, and the seconds that work took to resume after each fault."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        service = stack.enter_context(
            own_service(
                on_disk=disk.own_disk if "fill_the_disk" in faults else nullcontext,
                kind=Replicated,
                PYTHONPATH=str(Path(__file__).with_name("sabotage")),
                CHAOS_ACKNOWLEDGE_FIRST="1" * acknowledge_first,
                CHAOS_SLOW_WHILE=str(folder / SLOW),
            )
        )
        if logs:
            stack.callback(shutil.copytree, service.stack.folder, logs, ignore=_all_but_logs)
        for problem in (PROBLEM, "probe"):
            service.publish(problem, trained("auto"))
        broken, resumed = [], []
        with (
            Clerk(service, seed) as clerk,
            Line(service, folder) as line,
            Producer(service, seed) as producer,
        ):
            inject = Faults(service, producer, line, clerk, seed)
            for fault in faults:
                seen = len(producer.acknowledged)  # each fault strikes while work is flowing
                with suppress(AssertionError):
                    until(lambda seen=seen: len(producer.acknowledged) > seen + 20, patience)
                getattr(inject, fault)()
                resumed.append(seconds_to_resume(service, producer))
                inject.repair()
                for child in (*service.stack.children.values(), line.station):
                    if not child.running:
                        broken.append(str(child.failure(f"has stopped by itself, at {fault}")))
                        child.start()
                progress = f"resumed in {resumed[-1]:4.1f} s; {producer.opened} cases"
                progress += f" at {datetime.now(UTC):%H:%M:%S}"
                print(f"{len(resumed):>4} {fault:<26} {progress}", file=sys.stderr)
            producer.opening = clerk.working = False
            with suppress(AssertionError):  # the ledger will tell what is missing
                until(lambda: producer.idle, patience)
                until(lambda: clerk.idle, 5 * patience)
        counts = f"{len(producer.acknowledged)} acknowledged results, {len(line.done())} units"
        print(f"{producer.opened} cases, {counts}; {clerk.summary()}", file=sys.stderr)
        broken += [
            *line.violations(),
            *clerk.violations(),
            *violations(service, producer, inject.poisoned),
        ]
        return broken, resumed


def planned(count, seed):
    """Failovers are rarer than other faults, since making ready for the next one takes long."""
    kinds = [kind for kind in FAULTS if kind != "fill_the_disk" or disk.can_mount()]
    if len(kinds) < len(FAULTS):
        print("No disk is filled, since mounting one needs root.", file=sys.stderr)
    chance, weights = random.Random(seed), [0.3 if kind.endswith("_over") else 1 for kind in kinds]
    faults = chance.choices(kinds, weights, k=count - 1)
    faults.insert(chance.randrange(min(count, 100)), "restore_a_backup")  # while the store is small
    return faults


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--logs", help="A new folder, in which to keep the logs.")
    given = parser.parse_args()
    faults = planned(given.faults, given.seed)
    broken, resumed = campaign(faults, given.seed, logs=given.logs)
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
