"""Archived cases free their room, stay readable and provable, and survive any interruption."""

import json
import shutil
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import pytest

from probewise.audit import archiving
from probewise.bootstrap import Services
from probewise.config.settings import Settings
from probewise.errors import ConflictError, InputError, UnavailableError
from probewise.station import Station
from probewise.store import archive_files, archived, events
from probewise.store.access import ALL_PROBLEMS, Caller
from probewise.store.connection import database
from probewise.store.rows import CaseChoice
from probewise.store.unit_of_work import UnitOfWork
from probewise.store.writes import WriteBatch
from tests.audit.driver import findings, sealed
from tests.conftest import own_service
from tests.connectors import hl7
from tests.support.samples import GOOD_UNIT, trained, trained_line
from tests.support.service import ROW, until

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def service():
    with own_service() as running:
        running.folder = Path(running.stack.environment["PROBEWISE_ARCHIVE_URL"])
        yield running


def finished(service, problem, how_many=3):
    cases = [service.open(problem, reference=f"S-{n}", values=ROW) for n in range(how_many)]
    sealed(service)
    return cases


def rows(service, table, problem):
    query = (
        f"SELECT count(*) FROM {table} JOIN cases ON cases.id = case_id WHERE cases.problem = %s"
    )
    return service.sql(query, problem)[0][0]


def verify(service, *options):
    return service.command("audit", "verify", *options)


@contextmanager
def moved_away(path):
    path.rename(aside := path.with_name("aside"))
    try:
        yield
    finally:
        aside.rename(path)


class Direct:
    """Reaches the database as a job does, but from the test's own process."""

    def __init__(self, service, archive=None):
        stack = service.stack
        urls = {"database_url": stack.database_url, "redis_url": stack.redis_url}
        self.services = Services(Settings(**urls, archive_url=archive or str(service.folder)))
        self.caller, self.counted = Caller("cli:test", ALL_PROBLEMS, "admin"), []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.services.engine.dispose()

    @contextmanager
    def snapshot(self):
        with self.services.engine.begin() as connection:
            database.hold_snapshot(connection)
            yield UnitOfWork(connection, self.services.catalog, self.caller, self.services.settings)

    def write(self, action):
        return self.services.write(self.caller, action)

    def add_to_result(self, work, **amounts):
        self.counted.append(amounts)

    def archive(self, problem):
        return archiving.archive(self, CaseChoice(problem), lambda share: None)


def test_an_archived_case_reads_as_before_and_leaves_the_totals_whole(service, name, tmp_path):
    service.publish(name, trained("auto"))
    cases = [service.finish(service.open(name, reference=f"S-{n}")) for n in range(3)]
    cases[0] = service.act(cases[0], "outcome", label="sick")
    waiting = service.open(name, reference="waiting")
    paths = [
        "/v1/spend",
        *(f"/v1/problems/{name}/{each}" for each in ("savings", "training-table")),
    ]
    paths += ["/v1/outcomes", *(f"/v1/cases/{case['id']}/events" for case in cases)]
    before = [service.http.get(path, params={"problem": name}).text for path in paths]

    done = service.command("audit", "archive", "--before", "2999-01-01", "--problem", name)

    assert "Archived 3 cases in 1 bundle.\nLeft in the database: 1 case" in done.stdout
    assert rows(service, "events", name) == len(service.history(waiting))
    assert rows(service, "orders", name) == len(waiting["orders"])
    assert [service.http.get(path, params={"problem": name}).text for path in paths] == before
    [found] = service.get("/v1/cases", problem=name, reference="S-0")["items"]
    assert found == service.settled(cases[0]["id"]) == cases[0] | {"archive": found["archive"]}
    assert "holds the whole histories of" in verify(service).stdout
    key = service.stack.public_key
    assert verify(service, service.folder / found["archive"], "--public-key", key).returncode == 0
    assert service.command("audit", "export", "--out", tmp_path / "all").returncode == 0
    assert cases[0]["id"] in (tmp_path / "all/events.jsonl").read_text()
    assert verify(service, tmp_path / "all").returncode == 0
    assert service.command("audit", "replay").returncode == 0


def test_a_stations_unit_is_archived_and_a_correction_brings_it_back(service, name, tmp_path):
    service.publish(name, trained_line())
    with Station(name, service.stack.url, service.stack.api_key, spool=tmp_path) as station:
        station.run("unit", GOOD_UNIT.get)
        assert station.flush()
    sealed(service)
    [unit] = service.get("/v1/cases", problem=name)["items"]
    history = service.history(unit)
    assert service.archive(name) == {"cases": 1, "bundles": 1, "left": 0}
    assert service.history(unit) == history

    attribute = next(iter(unit["values"]))
    corrected = service.result(unit, attribute=attribute, value=1000, status="corrected")

    assert (corrected["archive"], corrected["values"][attribute]) == (None, 1000)
    assert service.history(unit)[: len(history)] == history
    assert verify(service).returncode == 0


def test_a_period_is_archived_and_brought_back(service, problem):
    first, second, third = finished(service, problem)
    stored = rows(service, "events", problem), rows(service, "orders", problem)
    period = {"opened_from": second["opened_at"], "opened_before": third["opened_at"]}
    assert service.archive(problem, **period)["cases"] == 1
    are_archived = [bool(service.settled(each["id"])["archive"]) for each in (first, second, third)]
    assert are_archived == [False, True, False]
    assert (
        service.http.post("/v1/cases", json={"problem": problem, "reference": "S-1"}).status_code
        == 409
    )

    done = service.command("audit", "bring-back", "--case", second["id"])

    assert done.stdout == "Brought back 1 case.\n"
    assert (rows(service, "events", problem), rows(service, "orders", problem)) == stored
    assert service.settled(second["id"]) == second


def test_an_input_waits_while_the_archive_is_away_and_holds_up_no_other_case(service, problem):
    case, other, _ = finished(service, problem)
    service.archive(problem)
    bundle = service.settled(case["id"])["archive"]
    with moved_away(service.folder / bundle):
        answer = service.http.get(f"/v1/cases/{case['id']}")
        assert (answer.status_code, bundle in answer.json()["detail"]) == (503, True)
        listed = service.get("/v1/cases", problem=problem)["items"]
        assert [(c["label"], bool(c["archive_fault"])) for c in listed] == [("sick", True)] * 3
        assert service.client.post_outcome(case["id"], "well").archive_fault
        timed = {"case_id": other["id"], "values": {"iron": 9}, "observed_at": "2026-07-01T09:00"}
        [held] = service.post("/v1/results", items=[timed])["items"]
        assert (held["status"], bundle in held["reason"]) == ("held", True)
        assert service.open(problem, values=ROW)["status"] == "labelled"
        failed = verify(service)
        assert failed.returncode == 1
        assert (
            f"case {case['id']} and 2 other cases: the archive's bundle {bundle}" in failed.stdout
        )
        assert service.http.get(f"/v1/problems/{problem}/training-table").status_code == 503
    until(lambda: service.get(f"/v1/cases/{case['id']}")["outcome"] == "well")
    until(lambda: service.get(f"/v1/cases/{other['id']}")["status"] == "referred")


@pytest.mark.parametrize(
    "file", ["events.jsonl", "proofs.jsonl", "manifest.json", "models/0.probewise"]
)
def test_a_change_to_any_file_of_the_archive_is_found(service, problem, file):
    case, *_ = finished(service, problem)
    service.archive(problem)
    path = service.folder / service.settled(case["id"])["archive"] / file
    content = path.read_bytes()
    try:
        path.write_bytes(content.replace(b"131.5", b"113.5") + b" ")
        assert f"{file} is not the file that was archived" in verify(service).stdout
        status = service.http.get(f"/v1/cases/{case['id']}").status_code
        assert status == (503 if file == "events.jsonl" else 200)
    finally:
        path.write_bytes(content)


def test_the_services_role_cannot_make_a_history_vanish_unnoticed(service, problem):
    case, *_ = finished(service, problem)
    service.archive(problem)
    bundle = service.settled(case["id"])["archive"]
    victim = service.open(problem, values=ROW)["id"]
    sealed(service)
    with Direct(service) as direct, direct.services.engine.connect() as connection:
        with pytest.raises(Exception, match="no new event records"), connection.begin():
            archived.delete_events(connection, bundle)
        with pytest.raises(Exception, match="permission denied"), connection.begin():
            connection.exec_driver_sql("SET LOCAL probewise.archiving = on; DELETE FROM events")
        database.be_patient(connection)
        connection.exec_driver_sql("UPDATE cases SET archive = %s WHERE id = %s", (bundle, victim))
        work = UnitOfWork(connection, direct.services.catalog, direct.caller, Settings())
        work.record(archiving.CasesArchived(bundle=bundle, sha256="0" * 64, cases=1))
        archived.delete_events(connection, bundle)
        assert f"case {victim}, event 1: the whole case is gone" in "".join(
            findings(service, connection)
        )


def test_the_services_role_cannot_delete_an_event_that_has_no_seal(service, problem):
    case, *_ = finished(service, problem)
    with Direct(service) as direct, direct.services.engine.connect() as connection:
        last = events.history(connection, case["id"])[-1]
        with WriteBatch(connection) as batch:
            events.insert(batch, [last._replace(sequence=last.sequence + 1)])
        connection.exec_driver_sql("UPDATE cases SET archive = 'x' WHERE id = %s", (case["id"],))
        work = UnitOfWork(connection, direct.services.catalog, direct.caller, Settings())
        work.record(archiving.CasesArchived(bundle="x", sha256="0" * 64, cases=1))
        with pytest.raises(Exception, match="without a seal"):
            archived.delete_events(connection, "x")


@pytest.mark.parametrize("is_archived", [False, True])
def test_late_messages_mean_to_an_archived_case_what_they_do_to_any(service, problem, is_archived):
    def send(value, time, **more):
        item = {"case_id": case["id"], "values": {"iron": value}, "observed_at": time, **more}
        return service.post("/v1/results", items=[item])["items"][0]["status"]

    def at_rest():
        sealed(service)
        assert not is_archived or service.archive(problem)["cases"] == 1

    case = service.open(problem, reference="S")
    send(11.2, "2026-07-01T09:00")
    send(12.2, "2026-07-01T10:00")
    case = service.result(case, values={name: ROW[name] for name in ROW if name != "iron"})
    service.amend(problem, time_zone="Europe/Berlin")
    at_rest()
    cancelling = hl7.message("ORM^O01", f"ORC|CA|{case['orders'][0]['id']}", "OBR|1")
    assert "MSA|AA" in str(hl7.post(service, cancelling))
    assert send(None, "2026-07-01T09:00", status="withdrawn") == "accepted"
    after = service.settled(case["id"])
    assert (after["status"], after["values"]["iron"]) == ("labelled", 12.2)

    at_rest()
    rework = service.open(problem, reference="S", supersedes=case["id"], values=ROW)
    sealed(service)
    news = [
        (m["type"], m["subject"]) for m in service.stream() if m["data"].get("problem") == problem
    ]
    assert news[-2:] == [("probewise.withdrawal", case["id"]), ("probewise.label", rework["id"])]


def test_a_store_that_was_changed_is_not_archived(service, problem):
    case, *_ = finished(service, problem)
    change = "UPDATE cases SET state = replace(state, %s, %s) WHERE id = %s"
    service.sql(change, "131.5", "113.5", case["id"])
    try:
        with Direct(service) as direct, pytest.raises(ConflictError, match=case["id"]):
            direct.archive(problem)
    finally:
        service.sql(change, "113.5", "131.5", case["id"])
    assert service.settled(case["id"]) == case


def test_nothing_is_archived_while_a_worker_refuses_to_seal(service, problem):
    finished(service, problem)
    service.sql("INSERT INTO workers (name, sealing) VALUES ('doubting', 'rolled_back')")
    job = service.job("archive", problem=problem, opened_before="2999-01-01T00:00Z")
    service.sql("DELETE FROM workers WHERE name = 'doubting'")
    assert (job["result"], "refuses to seal" in job["error"]["detail"]) == (None, True)


class Killed(BaseException):
    pass


def test_nothing_is_lost_wherever_it_is_killed(service, problem, monkeypatch):
    """It is stopped before each file that it stores, and before each step of its last commit."""
    cases = finished(service, problem, 2)
    histories, steps = list(map(service.history, cases)), {"left": 0}
    monkeypatch.setattr(archiving, "_MOST_CASES", 1)

    def dying(step):
        def unless_killed(*arguments, **options):
            steps["left"] -= 1
            if steps["left"] < 0:
                raise Killed
            return step(*arguments, **options)

        return unless_killed

    for owner, step in [
        (archive_files, "_put"),
        (archived, "replace_with_summaries"),
        (archived, "delete_events"),
        (Direct, "add_to_result"),
    ]:
        monkeypatch.setattr(owner, step, dying(getattr(owner, step)))
    earlier = set(service.folder.iterdir())
    with Direct(service) as direct:
        for attempt in count():
            steps["left"] = attempt
            in_use = {
                service.folder / b
                for (b,) in service.sql("SELECT archive FROM cases WHERE archive > ''")
            }
            for unused in set(service.folder.iterdir()) - earlier - in_use if attempt < 9 else ():
                shutil.rmtree(unused)  # so that the next attempt stores every file again
            try:
                assert direct.archive(problem) == 0
                break
            except Killed:
                assert list(map(service.history, cases)) == histories
    assert attempt >= 9
    assert (rows(service, "events", problem), list(map(service.history, cases))) == (0, histories)
    assert verify(service).returncode == 0


def test_a_case_that_changes_while_its_bundle_is_written_stays(service, problem, monkeypatch):
    first, second = finished(service, problem, 2)
    store = archive_files.ArchiveFiles.store

    def store_slowly(*arguments):
        service.act(first, "outcome", label="well")
        store(*arguments)

    monkeypatch.setattr(archive_files.ArchiveFiles, "store", store_slowly)
    with Direct(service) as direct:
        assert (direct.archive(problem), direct.counted) == (1, [{"cases": 1, "bundles": 1}])
    assert [service.settled(first["id"])[key] for key in ("archive", "outcome")] == [None, "well"]
    assert service.settled(second["id"])["archive"]
    assert verify(service).returncode == 0


def test_another_place_than_the_archive_so_far_is_refused(service, problem, tmp_path):
    finished(service, problem, 1)
    service.archive(problem)
    with Direct(service, str(tmp_path)) as direct, pytest.raises(UnavailableError, match="read"):
        direct.archive(problem)
    with (
        Direct(service, f"{tmp_path}/unmounted") as direct,
        pytest.raises(InputError, match="exist"),
    ):
        direct.archive(problem)
    assert list(tmp_path.iterdir()) == []


def test_a_daily_check_reads_only_what_is_new_and_finds_a_change_in_that(
    service, problem, tmp_path
):
    old, grown, _ = finished(service, problem)
    kept = tmp_path / "kept.json"
    assert verify(service, "--keep", kept).returncode == 0
    number = json.loads(kept.read_text())["number"]
    new = service.open(problem, values=ROW)
    service.act(grown, "outcome", label="sick")
    sealed(service)
    service.archive(problem, opened_before=grown["opened_at"])

    daily = verify(service, "--since", kept)

    assert "events of 3 cases" in daily.stdout  # the new, the grown and the archived one
    assert f"What is new since checkpoint {number} is intact" in daily.stdout
    change = (
        "SET session_replication_role = replica; "
        "UPDATE events SET body = replace(body, '{}', '{}') WHERE case_id = '{}'"
    )
    for case in (new, grown):
        service.sql(change.format(131.5, 113.5, case["id"]))
        failed = verify(service, "--since", kept, "--keep", kept)
        service.sql(change.format(113.5, 131.5, case["id"]))
        assert (failed.returncode, case["id"] in failed.stdout) == (1, True)
    assert json.loads(kept.read_text())["number"] == number
    assert verify(service, "--since", kept, "--keep", kept).returncode == 0
    with moved_away(service.folder / service.settled(old["id"])["archive"]):
        assert "is not where PROBEWISE_ARCHIVE_URL says" in verify(service, "--since", kept).stdout
