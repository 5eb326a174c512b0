"""Jobs run apart from the cases, show how they are doing, and outlive their workers."""

import io
import signal
import zipfile
from contextlib import contextmanager

import psutil
import psycopg
import pytest

from probewise.bootstrap import THE_SERVICE, Services
from probewise.broker.tasks import LONG_WORK
from probewise.config.caps import caps
from probewise.config.settings import Settings
from probewise.errors import LimitError
from probewise.store import job_files
from probewise.store import jobs as job_rows
from probewise.store.connection import database
from probewise.store.connection.database import Lock
from probewise.worker.jobs.attempt import Attempt, Interrupted
from tests.chaos.faults import is_alive
from tests.conftest import own_service
from tests.support.samples import clinic, records, trained
from tests.support.service import ROW, until

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def service():
    with own_service(workers=2, PROBEWISE_STALL_SECONDS="4") as running:
        yield running


def runner_of(service, job):
    query = "SELECT worker FROM jobs WHERE id = %s AND status = 'running'"
    [(name,)] = until(lambda: service.sql(query, job["id"]))
    return psutil.Process(int(name.rpartition(":")[2]))


def both_are_busy(service):
    until(
        lambda: len(service.sql("SELECT FROM jobs WHERE status = 'running' AND NOT routine")) == 2
    )


@contextmanager
def unsealed(service):
    """An export waits for its seals, so it keeps running for as long as nothing is sealed."""
    with psycopg.connect(service.stack.owner_database_url) as holder:
        until(lambda: service.sql("SELECT 1 FROM checkpoints"))
        holder.execute("SELECT pg_advisory_xact_lock(%s)", [int(Lock.SEALING)])
        service.key("metrics")
        yield


def test_a_job_gives_its_result_and_its_file(service, problem, tmp_path):
    service.open(problem, values=ROW)
    table = service.job("training-table", problem=problem)
    assert (table["status"], table["progress"], table["result"]) == ("done", 1, {"cases": 1})
    direct = service.http.get(f"/v1/problems/{problem}/training-table").content
    assert service.http.get(f"/v1/jobs/{table['id']}/file").content == direct

    bundle = service.job("export", csv=True)
    zipfile.ZipFile(
        io.BytesIO(service.http.get(f"/v1/jobs/{bundle['id']}/file").content)
    ).extractall(tmp_path)
    assert service.command("audit", "verify", tmp_path / "bundle").returncode == 0
    assert [job["id"] for job in service.get("/v1/jobs", limit=2)["items"]] == [
        bundle["id"],
        table["id"],
    ]


def test_the_oldest_jobs_give_way_when_all_files_together_are_too_large(
    service, problem, monkeypatch
):
    older, newer = (service.job("training-table", problem=problem) for _ in range(2))
    size = len(service.http.get(f"/v1/jobs/{newer['id']}/file").content)
    waiting = service.post("/v1/jobs", kind="retrain", problem=problem, with_history=True)
    monkeypatch.setitem(vars(caps()), "max_job_file_bytes", size + 10)
    engine = database.connect(service.stack.database_url)
    with engine.connect() as connection:
        job_files.save(connection, waiting["id"], "history", io.BytesIO(bytes(10)))
        assert [bool(job_rows.get(connection, job["id"])) for job in (older, newer)] == [
            False,
            True,
        ]
        with pytest.raises(LimitError):
            job_files.save(connection, waiting["id"], "history", io.BytesIO(bytes(size + 11)))
    engine.dispose()
    service.post(f"/v1/jobs/{waiting['id']}/cancel")


def test_a_job_that_fails_says_why_and_a_wrong_request_starts_none(service, problem):
    job = service.job("retrain", problem=problem)
    assert (job["status"], job["error"]["status"], job["file"]) == ("failed", 422, None)
    assert "No case of the service has an outcome" in job["error"]["detail"]
    for status, request in [
        (404, {"kind": "compare", "problem": problem, "version": 7}),
        (404, {"kind": "retrain", "problem": "unknown"}),
        (422, {"kind": "score-fold", "problem": problem, "start": 0, "fold": 0}),
        (422, {"kind": "archive"}),
        (422, {"kind": "export", "start": "2027-02-01T00:00Z", "end": "2027-01-01T00:00Z"}),
    ]:
        assert service.http.post("/v1/jobs", json=request).status_code == status
    assert service.get("/v1/jobs", limit=1)["items"] == [job]


def test_a_key_starts_and_sees_only_what_its_role_and_its_problems_allow(service, problem):
    export, table = service.job("export"), service.job("training-table", problem=problem)
    everything = {"kind": "archive", "opened_before": "2000-01-01T00:00Z"}
    for role, reach, seen, refused in [
        ("operator", None, [table], {"kind": "retrain", "problem": problem}),
        ("auditor", None, [table, export], everything),
        ("admin", [problem], [table], everything | {"problem": problem}),
        ("auditor", ["another"], [], {"kind": "export"}),
    ]:
        with service.http_as(service.key(role, problems=reach)) as client:
            assert client.post("/v1/jobs", json=refused).status_code == 403
            listed = client.get("/v1/jobs").json()["items"]
            for job in (table, export):
                status = client.get(f"/v1/jobs/{job['id']}/file").status_code
                assert (job in listed, status) == ((True, 200) if job in seen else (False, 404))


def test_cases_and_reports_go_on_beside_long_work_which_can_be_cancelled(service, problem):
    service.publish(problem, trained("auto"))
    with unsealed(service):
        jobs = [service.post("/v1/jobs", kind="export") for _ in range(3)]
        both_are_busy(service)
        assert service.open(problem, values=ROW)["status"] == "labelled"
        assert service.get(f"/v1/problems/{problem}/models/1/comparison")["old_version"] == 2

        runner = runner_of(service, jobs[0])
        with service.http_as(service.key("auditor")) as another:
            assert another.post(f"/v1/jobs/{jobs[0]['id']}/cancel").status_code == 403
        assert service.post(f"/v1/jobs/{jobs[0]['id']}/cancel")["status"] == "cancelled"
        until(lambda: not is_alive(runner))
    assert [service.ended(job)["status"] for job in jobs] == ["cancelled", "done", "done"]
    assert service.http.post(f"/v1/jobs/{jobs[1]['id']}/cancel").status_code == 409


def test_a_job_outlives_its_runner_and_its_worker(service):
    with unsealed(service):
        job = service.post("/v1/jobs", kind="export")
        first = runner_of(service, job)
        first.kill()
        second = until(lambda: (now := runner_of(service, job)) != first and now)
        children = service.stack.children.values()
        [worker] = [child for child in children if child.process.pid == second.ppid()]
        worker.send(signal.SIGKILL)
        until(lambda: not is_alive(second))
        worker.reap(10)
        worker.start()
    assert service.ended(job)["status"] == "done"
    assert service.sql("SELECT attempt, deaths FROM jobs WHERE id = %s", job["id"]) == [(3, 2)]


def test_a_runner_that_was_given_up_for_dead_can_change_nothing(service):
    stack = service.stack
    services = Services(Settings(database_url=stack.database_url, redis_url=stack.redis_url))
    with unsealed(service), services.read(THE_SERVICE) as work:
        job = service.post("/v1/jobs", kind="export")
        frozen = runner_of(service, job)
        first = Attempt(services, job_rows.get(work.connection, job["id"]))
        frozen.suspend()
        try:
            until(lambda: runner_of(service, job) != frozen)
        finally:
            frozen.resume()
        with pytest.raises(Interrupted):
            first.note({"cases": -1})
        until(lambda: not is_alive(frozen))
    services.engine.dispose()
    assert service.ended(job)["status"] == "done"


def test_a_job_that_keeps_killing_its_runner_is_given_up(service):
    with unsealed(service):
        job = service.post("/v1/jobs", kind="export")
        runner = runner_of(service, job)
        service.sql("UPDATE jobs SET deaths = 4 WHERE id = %s", job["id"])
        runner.kill()
        assert "its worker died 5 times" in service.ended(job)["error"]["detail"]


def test_a_retrainings_folds_spread_over_the_workers(service, problem, tmp_path):
    (X, y), size = clinic(1200, seed=5), 400
    history = X[size:].assign(scan=X["scan"] + 2.5, result=y[size:])
    history.to_csv(tmp_path / "history.csv", index=False)
    service.amend(problem, fully_tested_share=1)
    rows = records(X[:size])
    service.open_many(problem, list(map(str, range(size))), lambda n: rows[int(n)])
    service.client.post_outcomes(
        {"problem": problem, "reference": str(n), "label": y[n]} for n in range(size)
    )
    service.all_settled(problem)
    with unsealed(service):  # so that each worker has started its runner
        exports = [service.post("/v1/jobs", kind="export") for _ in range(2)]
        both_are_busy(service)
    assert [service.ended(job)["status"] for job in exports] == ["done", "done"]

    options = [
        "--history",
        tmp_path / "history.csv",
        "--label",
        "result",
        "--out",
        tmp_path / "new",
    ]
    done = service.command("retrain", "--problem", problem, *options)

    assert "There is a change in 'scan'" in done.stderr
    assert "on 400 cases of the service (400 fully tested) and none of a history" in done.stdout
    steps = service.sql(
        "SELECT worker FROM jobs WHERE problem = %s AND parent IS NOT NULL", problem
    )
    assert (len(steps) >= 6, len(set(steps))) == (True, 2)
    files = "SELECT name FROM job_files JOIN jobs ON id = job WHERE problem = %s"
    until(lambda: service.sql(files, problem) == [("result",)])


def test_without_a_worker_for_jobs_a_report_is_refused_and_a_rollback_works(service, problem):
    service.publish(problem, trained("auto"))
    workers = [service.stack.children[f"worker-{n}"] for n in (1, 2)]
    for worker in workers:
        worker.send(signal.SIGTERM)
        worker.reap(30)
    try:
        answer = service.http.get(f"/v1/problems/{problem}/models/1/comparison")
        assert (answer.status_code, "no worker" in answer.json()["detail"]) == (503, True)
        job = service.post("/v1/jobs", kind="training-table", problem=problem)
        done = service.command("models", "activate", 1, "--problem", problem)
        assert "could not be compared" in done.stdout
        assert service.get(f"/v1/problems/{problem}")["model_version"] == 1

        assert service.redis.delete(LONG_WORK) == 1  # so its task is lost too
        service.stack.service("only-jobs", "worker", "--only", "jobs")
        assert service.ended(job)["status"] == "done"
        assert service.http.get("/readyz").json()["checks"]["workers"] == "none is running"
    finally:
        for worker in workers:
            worker.start()
