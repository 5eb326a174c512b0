"""What users stored with each release still opens, decides the same, verifies and replays.

Every expected value here was written by the release itself; see freeze.py. `0.1.0-rounds` has a
model with too many tests for the lookahead to cover, so that its rounds are filled.
"""

import gzip
import json
import shutil
from collections import Counter, defaultdict
from contextlib import contextmanager
from decimal import Decimal
from pathlib import Path

import numpy as np
import pytest

from probewise.cases.decisions import replayed_fields
from probewise.cases.history.chain import Event
from probewise.cases.releases import as_run_by
from probewise.cases.state import Case
from probewise.cases.totals.endings import ending_of
from probewise.cli.stack.launcher import Stack
from probewise.learn import AcquisitionClassifier
from probewise.learn.estimator import with_model
from probewise.learn.evaluation.report import render_report
from probewise.policies.model_file import read_model
from probewise.station import Station
from tests.deciding.test_safeguards import IN_DOUBT
from tests.support.commands import run
from tests.support.samples import clinic
from tests.support.servers import Servers
from tests.support.service import ROW, Service

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/answers.json"))
MODELS = sorted(Path(__file__).parent.glob("*/models/*.probewise"))
each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)


def assert_kept(now, then):
    """A later release may add members to an answer, but change none."""
    if isinstance(then, dict):
        for name, value in then.items():
            assert_kept(now[name], value)
    elif isinstance(then, list):
        for one, other in zip(now, then, strict=True):
            assert_kept(one, other)
    else:
        assert now == (pytest.approx(then, abs=1e-8) if isinstance(then, float) else then)


def assert_endings_are_those_of_the_histories(service):
    """The migration counts in SQL what the workers then go on counting in Python."""
    expected = Counter()
    histories = (
        "SELECT array_agg(body ORDER BY e.sequence) FROM events e JOIN cases ON id = case_id"
    )
    for (bodies,) in service.sql(f"{histories} GROUP BY id"):
        case = Case.from_events(list(map(Event.from_body, bodies)))
        if ending := ending_of(case):
            expected[case.problem, str(case.model_version), *ending] += 1
    tallies = "SELECT labels, sum(amount) FROM tallies WHERE name = 'endings' GROUP BY labels"
    assert expected
    assert {tuple(labels): count for labels, count in service.sql(tallies) if count} == expected


def assert_totals_are_those_of_the_cases(service):
    """The overview's table, as the migration fills it and the workers keep it."""
    expected = defaultdict(lambda: [0, 0])
    for listed in service.get("/v1/cases")["items"]:
        case = service.settled(listed["id"])
        group = case["opened_at"][:10], case["status"], case["label"] or "", case["outcome"] or ""
        expected[group][0] += 1
        expected[group][1] += Decimal(case["spent"])
    # With the revision in the groups, a case that was counted under a wrong one leaves a -1.
    rows = service.sql(
        "SELECT day::text, status, label, outcome, sum(cases), sum(spent) FROM case_totals "
        "GROUP BY 1, 2, 3, 4, revision HAVING sum(cases) <> 0 OR sum(spent) <> 0 OR sum(tests) <> 0"
    )
    found = defaultdict(lambda: [0, 0])
    for *group, cases, spent in rows:
        assert cases > 0
        found[tuple(group)][0] += cases
        found[tuple(group)][1] += spent
    assert found == expected


def assert_the_spool_is_taken_as_it_was_decided(service, release, copy):
    shutil.copytree(release / "spool", copy)
    units = [[*map(json.loads, path.read_text().splitlines())] for path in copy.rglob("*.jsonl")]
    with Station("line", service.stack.url, service.stack.api_key, spool=copy) as station:
        assert station.flush()
    assert (len(units), service.held(problem="line")) == (15, [])
    for first, *steps, last in units:
        [case] = service.client.cases(problem="line", reference=first["start"]["reference"])
        case = service.settled(case.id)
        assert (case["label"], len(case["values"])) == (last["end"].get("label"), len(steps))
    # This unit's retest was given up, and has superseded its label.
    since = "2020-01-01T00:00:00Z"
    suspects = service.client.items("/v1/problems/line/suspects", test="leakage", since=since)
    assert "sent-0" in [each["reference"] for each in suspects]


def assert_states_are_those_of_the_histories(service):
    """The migration has folded them again, before any worker has touched a case."""
    rows = service.sql(
        "SELECT state, array_agg(body ORDER BY e.sequence) FROM cases "
        "JOIN events e ON id = case_id GROUP BY id"
    )
    assert rows
    for state, bodies in rows:
        assert Case.from_json(state) == Case.from_events(list(map(Event.from_body, bodies)))


def answers_of(release):
    return json.loads((release / "answers.json").read_text())


def test_the_first_release_is_here_with_every_policy():
    assert len([path for path in MODELS if path.parts[-3] == "0.1.0"]) == 14


@pytest.mark.parametrize("path", MODELS, ids=lambda path: f"{path.parts[-3]}-{path.stem}")
def test_by_its_releases_rules_a_model_decides_as_it_did(path):
    model = as_run_by(path.parts[-3].partition("-")[0], read_model(path).model)
    model = with_model(AcquisitionClassifier(), model, np.array(model.problem.labels))
    for line in path.with_suffix(".jsonl").read_text().splitlines():
        recorded = json.loads(line)
        now = replayed_fields(model.decide(recorded.pop("values")))
        if "ruled_out" in now["reasons"]:  # 0.1.0 gave a wrong reason for stopping
            del recorded["reasons"]["summary"]
        assert_kept(now, recorded)


@pytest.mark.parametrize("path", MODELS, ids=lambda path: f"{path.parts[-3]}-{path.stem}")
def test_today_a_model_decides_as_it_did_or_refers_the_case(path):
    model, referred = AcquisitionClassifier.load(path), 0
    lines = [json.loads(line) for line in path.with_suffix(".jsonl").read_text().splitlines()]
    for recorded in lines:
        decision = model.decide(recorded["values"])
        assert list(decision.order) == recorded["order"]
        assert decision.label == recorded["label"] or decision.referred
        referred += decision.label != recorded["label"]
    assert referred < len(lines) / 4


@each_release
@pytest.mark.parametrize("name", ["auto", "svm-linear", "all"])
def test_an_earlier_model_file_gets_todays_safeguards(release, name):
    model = AcquisitionClassifier.load(release / f"models/{name}.probewise")
    for glucose in (26123002, 7.3):
        assert model.decide(ROW | {"glucose": glucose}).reasons["referral"]["attributes"] == [
            "glucose"
        ]
    assert model.amend(unavailable=["scan"]).decide(IN_DOUBT).referred
    X, y = clinic(500, seed=3)
    assert not model.simulate(X, y).referred.any()


@each_release
def test_a_models_stored_evaluation_still_makes_a_report(release):
    figures = read_model(release / "models/auto.probewise").evaluation
    page = render_report(figures, "clinic")
    assert all(f"{row['total_cost']['mean']:,.2f}" in page for row in figures["policies"])


@each_release
def test_a_problem_file_gives_the_same_terms(release):
    X, y = clinic(160)
    model = AcquisitionClassifier(problem=release / "problem.toml", policy="none")
    stored = read_model(release / "models/auto-with-terms.probewise").model.problem
    assert model.fit(X.replace("jaune pâle", "yellow"), y)._model.problem == stored


@each_release
def test_a_bundle_verifies_and_replays(release):
    key = answers_of(release)["public_key"]
    verified = run("audit", "verify", release / "bundle", "--public-key", key)
    replayed = run("audit", "replay", release / "bundle")
    assert "Nothing has been changed." in verified.stdout, verified.stdout + verified.stderr
    assert "All came out as recorded." in replayed.stdout, replayed.stdout + replayed.stderr


@contextmanager
def restored(release, folder):
    """A stack that starts on the release's database, as after an upgrade."""
    with Servers(folder) as stack, Service(stack) as empty:
        stack.seal()
        empty.sql("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
        empty.sql("GRANT USAGE ON SCHEMA public TO PUBLIC")
        empty.sql(gzip.decompress((release / "database.sql.gz").read_bytes()).decode())
    with Stack(folder) as stack, Service(stack) as service:
        yield service


@pytest.mark.slow
@each_release
def test_a_database_answers_as_it_did_and_its_cases_go_on(release, data_folder):
    answers = answers_of(release)
    with restored(release, data_folder) as service:
        assert_states_are_those_of_the_histories(service)
        for stored in answers["cases"]:
            assert_kept(service.settled(stored["case"]["id"]), stored["case"])
            assert service.history(stored["case"]) == stored["events"]
        assert_kept(service.held(), answers["held"])
        assert_kept(service.get("/v1/spend")["items"], answers["spend"])
        assert_kept(service.get("/v1/problems/clinic/savings")["items"], answers["savings"])
        assert_endings_are_those_of_the_histories(service)

        cases = {stored["case"]["reference"]: stored["case"] for stored in answers["cases"]}
        assert [cases[name]["status"] for name in ("waiting", "labelled", "referred")] == [
            "waiting",
            "labelled",
            "referred",
        ]
        assert service.finish(cases["waiting"], ROW)["label"] == "sick"
        reviewed = service.act(cases["referred"], "label", label="well", reason="reviewed")
        assert reviewed["label"] == "well"
        unreadable = next(held for held in answers["held"] if "high" in held["reason"])
        service.post(f"/v1/held/{unreadable['id']}/discard", reason="a typing error")
        assert_totals_are_those_of_the_cases(service)
        for case in cases.values():  # this takes each case out of the group that it was counted in
            service.act(case, "outcome", label="PASS" if case["problem"] == "line" else "well")
        assert_totals_are_those_of_the_cases(service)

        if (release / "spool").exists():
            assert_the_spool_is_taken_as_it_was_decided(service, release, data_folder / "spool")

        kept = data_folder / "checkpoint.json"
        kept.write_text(json.dumps(answers["checkpoint"]))
        keys = ("--public-key", answers["public_key"], "--public-key", service.stack.public_key)
        verified = service.command("audit", "verify", *keys, "--checkpoint", kept)
        replayed = service.command("audit", "replay")
        assert "Nothing has been changed." in verified.stdout, verified.stdout + verified.stderr
        assert "All came out as recorded." in replayed.stdout, replayed.stdout + replayed.stderr


@pytest.mark.slow
def test_histories_that_the_first_release_got_wrong_still_hold_and_can_be_put_right(data_folder):
    """Release 0.1.0 wrote this database. Each case's reference says what went wrong with it."""
    folder = Path(__file__).with_name("0.1.0-faults")
    with restored(folder, data_folder) as service:
        cases = {case["reference"]: case for case in service.get("/v1/cases")["items"]}
        assert (cases["blind"]["status"], cases["blind"]["spent"]) == ("labelled", "0.00")
        stuck = service.settled(cases["stuck"]["id"])
        assert [order["status"] for order in stuck["orders"]] == ["fulfilled", "open"]
        ignored = cases["correction ignored"]
        correction = {"value": 11, "status": "corrected", "observed_at": "2020-01-01T08:00:00Z"}
        assert ignored["values"] == {"iron": 1.1}
        assert service.result(ignored, attribute="iron", **correction)["values"] == {"iron": 11}
        assert_endings_are_those_of_the_histories(service)
        assert_totals_are_those_of_the_cases(service)

        keys = (folder / "public-key.txt").read_text(), service.stack.public_key
        verified = service.command("audit", "verify", *(f"--public-key={key}" for key in keys))
        replayed = service.command("audit", "replay")
        assert "Nothing has been changed." in verified.stdout, verified.stdout + verified.stderr
        assert "All came out as recorded." in replayed.stdout, replayed.stdout + replayed.stderr


@pytest.mark.slow
def test_all_that_the_first_release_derived_from_busy_histories_verifies(data_folder):
    """Release 0.1.0 wrote this database under random requests of every kind. The stack has another
    signing key and remembers another store, so both ways through a refusal are needed."""
    folder = Path(__file__).with_name("0.1.0-busy")
    with restored(folder, data_folder) as service:
        changed = service.command("audit", "change-key", "--lost", "--reason", "moved")
        assert "accept-restore" in changed.stderr
        assert service.command("audit", "accept-restore", "--reason", "moved").stderr == ""
        verified = service.command("audit", "verify")
        assert "Nothing has been changed." in verified.stdout, verified.stdout + verified.stderr
        assert service.get("/v1/checkpoints/latest")["public_key"] == service.stack.public_key
