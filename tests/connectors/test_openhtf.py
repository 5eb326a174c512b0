"""Records from the real `openhtf` package."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings

from probewise.cli.stack.processes import free_port
from probewise.learn import read_table
from tests.connectors.fuzzing import mangled

EXAMPLE = Path(__file__).parents[2] / "docs/examples/openhtf_station.py"
STATION = """
import sys, threading, time
import openhtf as htf
from openhtf.output.callbacks import json_factory

ending = sys.argv.pop()
readings = iter([50, 52])

@htf.measures("age")
def repeated(test):
    test.measurements.age = value = next(readings)
    return htf.PhaseResult.REPEAT if value == 50 else htf.PhaseResult.CONTINUE

@htf.measures("colour", "iron", "unused")
def empty(test):
    test.measurements.iron = float("nan")

@htf.PhaseOptions(timeout_s=0.2 if ending == "timeout" else 30)
@htf.measures("scan")
def broken(test):
    test.measurements.scan = 3
    if ending == "error":
        raise OSError
    if ending == "abort":
        threading.Thread(target=station.abort_from_sig_int).start()
    while True:
        time.sleep(0.01)

station = htf.Test(repeated, empty, broken)
station.add_output_callbacks(json_factory.OutputToJSON("record.json"))
station.execute(test_start=lambda: "DUT")
"""


def record_of(folder, ending, reference):
    (folder / "station.py").write_text(STATION)
    subprocess.run(
        [sys.executable, "station.py", ending], cwd=folder, capture_output=True, timeout=60
    )
    return json.loads((folder / "record.json").read_text().replace('"DUT"', f'"{reference}"'))


@pytest.mark.parametrize("ending", ["error", "timeout", "abort"])
def test_only_good_measurements_count_and_a_repeated_phase_is_a_retest(
    service, case, tmp_path, ending
):
    record = record_of(tmp_path, ending, case["reference"])
    first, second = service.post("/openhtf", **record), service.post("/openhtf", **record)
    assert (first["skipped"], first["repeat"], second["repeat"]) == (["unused"], False, True)
    assert service.settled(case["id"])["values"] == {
        "age": 52,
        "colour": None,
        "iron": None,
        "scan": None,
    }
    assert [
        (c["data"]["kind"], c["data"]["name"]) for c in service.history(case, "charge")[:2]
    ] == [("test", "age"), ("retest", "age")]


def test_a_record_is_read_in_any_letter_case_and_once_for_each_problem(service, case, problem):
    namesake = service.open(problem, reference=case["reference"])
    phase = {"outcome": "pass", "measurements": {"age": {"outcome": "Pass", "measured_value": 61}}}
    record = {"dut_id": case["reference"], "start_time_millis": 1, "phases": [phase]}
    for each in (case, namesake):
        answers = [service.post(f"/openhtf?problem={each['problem']}", **record) for _ in range(2)]
        assert [answer["repeat"] for answer in answers] == [False, True]
        assert service.settled(each["id"])["values"] == {"age": 61}


def test_any_json_gets_an_answer(service, case):
    measured = {"outcome": "PASS", "measured_value": 1.5, "units": {"suffix": "g/L"}}
    phase = {
        "name": "p",
        "outcome": "PASS",
        "result": {"phase_result": "CONTINUE"},
        "end_time_millis": 1e12,
        "measurements": {"glucose": measured},
    }

    @settings(max_examples=200)
    @given(
        mangled(
            {
                "dut_id": case["reference"],
                "station_id": "s",
                "start_time_millis": 0,
                "phases": [phase],
            }
        )
    )
    def fuzz(document):
        assert service.http.post("/openhtf", content=json.dumps(document)).status_code in (202, 422)

    fuzz()
    assert service.settled(case["id"])["set_aside"] is None


def test_a_line_trains_on_its_records_then_stops_early_and_runs_everything_without_advice(
    service, name, tmp_path
):
    def run_station(serial, **environment):
        command = [sys.executable, EXAMPLE, name, serial]
        done = subprocess.run(
            command,
            cwd=tmp_path,
            env=os.environ | service.stack.environment | environment,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        record = json.loads((tmp_path / f"{serial}.json").read_text())
        return record, [phase["name"] for phase in record["phases"] if phase["measurements"]]

    template, ran = run_station("A", PROBEWISE_URL=f"http://127.0.0.1:{free_port()}")
    assert ran == ["supply", "ripple", "burn_in"]
    (tmp_path / "records").mkdir()
    rng = np.random.default_rng(0)
    for number in range(201):
        fails = number % 4 == 0
        values = {
            "supply": rng.normal(3.3, 0.02),
            "ripple": rng.normal(20 + 40 * fails, 3),
            "burn_in": rng.normal(55 + 40 * fails, 3),
        }
        for phase in template["phases"]:
            for key, measurement in (phase["measurements"] or {}).items():
                measurement["measured_value"] = values[key]
        outcome = "ERROR" if number == 200 else "FAIL" if fails else "PASS"
        (tmp_path / f"records/{number}.json").write_text(
            json.dumps(template | {"outcome": outcome})
        )
    with pytest.warns(UserWarning, match="1 records neither passed nor failed"):
        assert read_table(tmp_path / "records").shape == (200, 4)
    (tmp_path / "prices.csv").write_text("attribute,cost\nsupply,5\nripple,1\nburn_in,60\n")
    train = (
        "train records --label outcome --prices prices.csv --error-cost FAIL=500 --error-cost "
        "PASS=50 --out model"
    )
    for command in (train, f"publish model --problem {name}"):
        assert service.command(*command.split(), cwd=tmp_path).returncode == 0

    record, ran = run_station(name)
    answer = service.post("/openhtf", **record)
    assert (ran, answer["accepted"]) == (["ripple"], 1)
    assert service.settled(answer["case_id"]).items() >= {"label": "PASS", "spent": "1.00"}.items()
