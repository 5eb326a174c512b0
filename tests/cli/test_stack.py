"""`probewise up` and `probewise demo`, as real processes."""

import json
import os
import re
import signal
import stat
import subprocess
import threading
from contextlib import contextmanager, suppress
from types import SimpleNamespace

import psutil
import pytest
from redis import Redis, RedisError

from probewise.cli.stack import servers
from probewise.cli.stack.processes import free_port, stopping_on_signals
from tests.chaos.faults import is_alive
from tests.support.commands import COMMAND, spawn
from tests.support.samples import clinic, records, taking_blanks_for_failures, trained
from tests.support.service import Service, open_orders, until

pytestmark = pytest.mark.slow
ELSEWHERE = {"PROBEWISE_DATABASE_URL": "not a URL", "PROBEWISE_REDIS_URL": "not a URL"}


def alive(processes):
    return [process for process in processes if process.is_running() and is_alive(process)]


@contextmanager
def up(folder, *options, stop=signal.SIGTERM):
    process = subprocess.Popen(
        [COMMAND, "up", "--data-dir", folder, "--port", "0", *options],
        env=os.environ | ELSEWHERE,
        stdout=subprocess.DEVNULL,
    )
    connection = folder / "connection.json"
    try:
        until(lambda: connection.exists() or process.poll() is not None, 180)
        assert stat.S_IMODE(connection.stat().st_mode) == 0o600
        children = psutil.Process(process.pid).children(recursive=True)
        with Service(
            SimpleNamespace(folder=folder, **json.loads(connection.read_text()))
        ) as service:
            yield service
    finally:
        process.send_signal(stop)
        process.wait(90)
    if stop == signal.SIGKILL:
        until(lambda: not alive(children))
        connection.unlink()
    assert (process.returncode in (0, -signal.SIGKILL), alive(children), connection.exists()) == (
        True,
        [],
        False,
    )


def test_waiting_cases_survive_restarts_and_end_as_the_library_says(data_folder):
    X, y = clinic(30, seed=5, blanks=0.1)
    model, rows = trained().amend(tests={"scan": {"deadline": "1w"}}), records(X)
    with up(data_folder, stop=signal.SIGINT) as service:
        service.publish("clinic", model)
        cases = [service.open("clinic") for _ in rows]
        key, second = service.stack.api_key, spawn("up", "--data-dir", data_folder, "--port", 0)
        assert (second.returncode, "already running" in second.stderr) == (1, True)
    with up(data_folder, "--workers=1", stop=signal.SIGKILL) as service:
        for index, (case, row) in enumerate(zip(cases, rows, strict=True)):
            test = open_orders(case)[0]["test"]
            cases[index] = service.result(case, values={test: row[test]})
    with up(data_folder, "--workers=1") as service:
        assert service.stack.api_key == key
        cases = [
            service.finish(service.settled(case["id"]), row)
            for case, row in zip(cases, rows, strict=True)
        ]
    expected = taking_blanks_for_failures(model).simulate(X, y)
    assert [tuple(order["test"] for order in case["orders"]) for case in cases] == expected.orders
    assert [case["label"] for case in cases] == expected.labels.tolist()
    assert [float(case["spent"]) for case in cases] == expected.spend.tolist()


@pytest.mark.parametrize("begun", [b"", b"*3\r\n$3\r\nSET\r\n$4\r\nla"])
def test_redis_starts_with_its_entries_after_a_power_cut_has_padded_its_file(
    tmp_path, capsys, begun
):
    (tmp_path / "logs").mkdir()
    port = free_port()
    server = servers.redis(tmp_path, port, "secret")

    @contextmanager
    def running():
        def answers():
            with suppress(RedisError):
                return client.ping()

        server.start()
        try:
            with Redis(port=port, password="secret") as client:
                server.wait_until(answers)
                yield client
        finally:
            server.send(signal.SIGTERM)
            server.reap(10)

    with running() as client:
        entry = client.xadd("results", {"id": "r1"})
    [path] = (p for p in (tmp_path / "redis").rglob("*.aof") if b"results" in p.read_bytes())
    with running():
        assert not path.with_suffix(".damaged").exists()
    path.write_bytes(damaged := path.read_bytes() + begun + bytes(4096))
    with running() as client:
        assert client.xrange("results") == [(entry, {b"id": b"r1"})]
    assert path.with_suffix(".damaged").read_bytes() == damaged
    assert f"cut by {len(begun) + 4096:,} bytes" in capsys.readouterr().err


@pytest.mark.skipif(os.geteuid() != 0, reason="only root runs PostgreSQL as another user")
def test_as_root_a_folder_in_the_way_is_named(data_folder):
    done = spawn("up", "--data-dir", data_folder / "inner", "--port", 0)
    assert (done.returncode, f"cannot pass the folder {data_folder} " in done.stderr) == (1, True)


@pytest.mark.parametrize("interrupted", [False, True])
def test_the_demo_leaves_nothing_behind(data_folder, interrupted):
    data_folder.chmod(0o755)
    environment = os.environ | ELSEWHERE | {"TMPDIR": str(data_folder)}
    with subprocess.Popen(
        [COMMAND, "demo"], env=environment, stdout=subprocess.PIPE, text=True
    ) as demo:
        assert any(line.startswith("3. A silent run") for line in demo.stdout)
        children = psutil.Process(demo.pid).children(recursive=True)
        if interrupted:
            demo.send_signal(signal.SIGINT)
        printed = demo.stdout.read()
    assert (demo.returncode, alive(children), list(data_folder.iterdir())) == (
        130 * interrupted,
        [],
        [],
    )
    if not interrupted:
        totals = {
            name: float(total)
            for name, total in re.findall(
                r"^(\w[\w ]+?) +(?:[\d.]+ +){3}(\d+\.\d\d) ", printed, re.M
            )
        }
        assert totals["Probewise"] < min(totals["Test everything"], totals["Test nothing"])
        assert float(re.search(r"a miss rate of\s+at\s+most\s+([\d.]+)%", printed)[1]) <= 10
        assert "probewise up" in printed


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_an_interrupt_that_strikes_inside_a_finalizer_is_not_lost():
    class Interrupted:
        def __del__(self):
            signal.raise_signal(signal.SIGTERM)

    def work():
        Interrupted()
        until(lambda: False)

    with pytest.raises(KeyboardInterrupt), stopping_on_signals():
        work()


def test_an_interrupt_that_leaves_a_lock_held_does_not_hang_the_stop():
    def work():
        lock = threading.Lock()
        try:
            lock.acquire()
            signal.raise_signal(signal.SIGTERM)
        finally:  # as the HTTP client's pool cleans up
            assert lock.acquire(timeout=60)

    with pytest.raises(KeyboardInterrupt), stopping_on_signals():
        work()
    assert signal.alarm(0) == 0  # nothing more is due
