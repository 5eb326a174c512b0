"""A sealer signs only what extends its last checkpoint, and only with the store's own key."""

import json
import signal
import subprocess

import pytest

from probewise.audit.sealing.sealer import Sealer
from probewise.audit.sealing.signing_key import create_key, public_key_of
from probewise.cases.administration import KeyCreated
from probewise.cli.stack.launcher import Stack
from probewise.store import events
from probewise.store.connection import database
from tests.audit.driver import sealed
from tests.conftest import own_service
from tests.support.commands import COMMAND, run
from tests.support.servers import Servers
from tests.support.service import Service, until

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def service():
    """Each test leaves it sealing."""
    with own_service(workers=2) as service:
        service.publish("clinic")
        yield service


@pytest.fixture
def engine(service):
    engine = database.connect(service.stack.database_url)
    yield engine
    engine.dispose()


def workers_say(service):
    return service.http.get("/readyz").json()["checks"]["workers"]


def latest(service):
    sealed(service)
    return service.get("/v1/checkpoints/latest")


def verify(service, *keys_and_files):
    options = [
        f"--public-key={each}" if isinstance(each, str) else f"--checkpoint={each}"
        for each in keys_and_files
    ]
    url = {"PROBEWISE_DATABASE_URL": service.stack.database_url}
    done = run("audit", "verify", *options, environment=url)
    print(done.stdout)  # pytest shows it if the test fails
    return done.returncode, done.stdout


def back_up(service):
    """Returns a function that puts every table back as it is now, in one transaction."""
    sealed(service)
    query = "SELECT tablename FROM pg_tables WHERE schemaname = 'public' AND tablename <> 'workers'"
    tables = [name for (name,) in service.sql(query)]
    copies = "".join(f"CREATE TABLE backup.{name} AS TABLE {name};" for name in tables)
    service.sql(f"DROP SCHEMA IF EXISTS backup CASCADE; CREATE SCHEMA backup; {copies}")
    puts = "".join(
        f"DELETE FROM {name}; INSERT INTO {name} TABLE backup.{name};" for name in tables
    )
    lock = f"SELECT pg_advisory_xact_lock({database.Lock.SEALING:d})"
    return lambda: service.sql(f"SET session_replication_role = replica; {lock}; {puts}")


def test_a_store_that_was_rolled_back_is_sealed_again_only_once_the_restore_is_recorded(
    service, engine, tmp_path
):
    restore, before = back_up(service), latest(service)
    service.open("clinic", reference="lost")
    kept = tmp_path / "kept.json"
    kept.write_text(json.dumps(lost := latest(service)))
    on_another_host = Sealer(service.stack.folder / "signing-key.pem", tmp_path / "memory.json")
    assert until(lambda: on_another_host.seal(engine, 3600)) == "ok"

    restore()
    service.open("clinic", reference="goes on")
    until(lambda: "accept-restore" in workers_say(service))
    assert until(lambda: on_another_host.seal(engine, 0)) == "rolled_back"
    assert service.get("/v1/checkpoints/latest") == before
    assert "probewise_workers_refusing_to_seal 0.0" not in service.http.get("/metrics").text
    logs = "".join(path.read_text() for path in service.stack.folder.glob("logs/worker-*.log"))
    assert "refuses to seal" in logs
    status, said = verify(service, service.stack.public_key)
    assert (status, "A worker refuses to seal" in said) == (1, True)

    accepted = service.command("audit", "accept-restore", "--reason", "the disk failed")
    assert accepted.returncode == 0, accepted.stderr
    until(lambda: workers_say(service) == "ok")
    assert until(lambda: on_another_host.seal(engine, 0)) == "ok"
    assert latest(service)["previous"] == lost["previous"]
    status, said = verify(service, service.stack.public_key)
    assert status == 0
    assert (
        f"accepted a restore, for the reason 'the disk failed'. What the store had after "
        f"checkpoint {before['number']} is gone, up to checkpoint {lost['number']} at least."
    ) in said
    assert "it is not the one that you kept" in verify(service, kept)[1]

    restore = back_up(service)  # which has the record of the first restore
    service.open("clinic", reference="lost too")
    until(lambda: latest(service) == json.loads(memory_of(service).read_text()))
    restore()
    until(lambda: "accept-restore" in workers_say(service))
    service.command("audit", "accept-restore", "--reason", "again")
    until(lambda: workers_say(service) == "ok")


def memory_of(service):
    return service.stack.folder / "last-checkpoint.json"


def test_a_sealer_that_cannot_write_its_file_remembers_while_it_runs(service, engine, tmp_path):
    (tmp_path / "file").touch()
    sealer = Sealer(service.stack.folder / "signing-key.pem", tmp_path / "file/memory.json")
    last = latest(service)
    assert until(lambda: sealer.seal(engine, 3600)) == "ok"
    assert [checkpoint.model_dump() for checkpoint in sealer.remembered()] == [last]


def test_a_change_of_keys_is_recorded_and_each_key_vouches_for_the_other(service, engine, tmp_path):
    old = service.stack.public_key
    assert "--reason" in service.command("audit", "change-key", "--lost", "--reason", "x").stderr
    changed = service.command("audit", "change-key", "--reason", "yearly")
    new = service.stack.public_key
    assert (changed.returncode, new in changed.stdout, new != old) == (0, True, True)
    service.open("clinic")
    assert latest(service)["public_key"] == new
    for key in (old, new):
        status, said = verify(service, key)
        assert (status, f"changed the signing key to {new}, for the reason 'yearly'." in said) == (
            0,
            True,
        )
    (retired,) = service.stack.folder.glob("retired-*.pem")
    assert until(lambda: Sealer(retired, tmp_path / "memory.json").seal(engine, 0)) == "other_key"


def test_a_sealer_that_was_away_follows_a_restore_and_then_a_change_of_keys(
    service, engine, tmp_path
):
    away = Sealer(service.stack.folder / "signing-key.pem", tmp_path / "memory.json")
    restore = back_up(service)
    service.open("clinic")
    sealed(service)
    assert until(lambda: away.seal(engine, 3600)) == "ok"
    restore()
    for command in ("accept-restore", "change-key"):
        assert service.command("audit", command, "--reason", "a drill").returncode == 0
    assert until(lambda: away.seal(engine, 3600)) == "ok"


def test_a_key_that_is_put_in_place_signs_only_once_the_old_one_has_handed_over(service, tmp_path):
    old, file = service.stack.public_key, service.stack.folder / "signing-key.pem"
    sealed(service)
    file.rename(tmp_path / "old.pem")
    new = public_key_of(create_key(file))
    until(lambda: "signed with another key" in workers_say(service))
    assert "--old-key" in service.command("audit", "change-key", "--reason", "ours").stderr
    service.command("audit", "change-key", "--reason", "ours", "--old-key", tmp_path / "old.pem")
    until(lambda: workers_say(service) == "ok")
    assert (latest(service)["public_key"], verify(service, old)[0]) == (new, 0)


def test_an_event_that_commits_late_is_sealed_and_does_not_hold_sealing_up(service, engine):
    with engine.begin() as slow:
        database.be_patient(slow)
        slow.exec_driver_sql(
            "INSERT INTO api_keys (name, sha256, role) VALUES ('late', '', 'admin')"
        )
        created = KeyCreated(name="late", role="admin", problems=None, expires_at=None)
        events.append_administrative(slow, created, "cli:test")
        case = service.open("clinic")
        until(lambda: service.sql("SELECT 1 FROM leaves WHERE case_id = %s", case["id"]))
    sealed(service)
    status, said = verify(service)
    assert (status, " 0 events are not sealed yet" in said) == (0, True)


def test_a_request_counts_though_its_key_is_revoked_before_a_worker_takes_it_up(service):
    case, key = service.open("clinic"), service.post("/v1/keys", name="leaves", role="operator")
    workers = [service.stack.children[name] for name in ("worker-1", "worker-2")]
    for worker in workers:
        worker.send(signal.SIGTERM)
        worker.reap(30)
    with service.http_as(key["key"]) as http:
        label = {"label": "well", "reason": "seen"}
        assert http.post(f"/v1/cases/{case['id']}/label", json=label).is_success
    service.post("/v1/keys/leaves/revoke")
    for worker in workers:
        worker.start()
    assert service.settled(case["id"])["label"] == "well"
    assert verify(service)[0] == 0


def test_an_export_waits_for_its_seals_and_warns_if_they_do_not_come(service, engine, tmp_path):
    export = [COMMAND, "audit", "export", "--out", tmp_path / "sealed"]
    sealed(service)  # what earlier tests have left
    with engine.begin() as in_the_way:
        database.be_patient(in_the_way)
        database.lock(in_the_way, database.Lock.SEALING)
        case = service.open("clinic")
        hasty = service.command("audit", "export", "--out", tmp_path / "hasty", "--wait", "0")
        patient = subprocess.Popen(export, env=service.stack.environment)
        is_waiting = "SELECT 1 FROM pg_stat_activity WHERE query LIKE 'SELECT checkpoints.signed%' "
        is_waiting += "AND state = 'idle in transaction'"
        until(lambda: service.sql(is_waiting))
    assert patient.wait(60) == 0
    assert f"{len(service.history(case))} of them are not sealed" in hasty.stderr
    assert case["id"] in (tmp_path / "sealed/proofs.jsonl").read_text()
    assert service.command("audit", "verify", tmp_path / "sealed").returncode == 0
    assert service.command("audit", "verify", tmp_path / "hasty").returncode == 1


def test_a_lost_key_is_not_replaced_until_that_is_asked_for(data_folder, capfd):
    file = data_folder / "signing-key.pem"
    with Servers(data_folder) as stack:
        stack.seal()
        old = stack.public_key
    file.unlink()
    with Stack(data_folder) as stack, Service(stack) as service:
        assert "change-key --lost" in capfd.readouterr().err
        assert service.open(service.publish("clinic"))["status"] == "waiting"
        assert (file.exists(), stack.public_key, verify(service, old)[0]) == (False, old, 0)
        assert "give --lost" in service.command("audit", "change-key", "--reason", "gone").stderr
        assert not file.exists()

        service.command("audit", "change-key", "--reason", "gone", "--lost")
        until(lambda: workers_say(service) == "ok")
        assert latest(service)["public_key"] == stack.public_key != old
        status, said = verify(service, stack.public_key)
        assert (status, "The old key was declared lost." in said) == (0, True)
        status, said = verify(service, old)
        assert (status, "for which no trusted key vouches" in said) == (1, True)
