"""Records from the real `openhtf` package."""

import json
import os
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings

from probewise.cli.stack.processes import free_port
from probewise.errors import InputError
from probewise.learn import AcquisitionClassifier, read_table
from probewise.terms.attribute import Attribute
from probewise.terms.problem import Problem
from probewise.terms.units import converted
from tests.connectors.fuzzing import mangled
from tests.support.openhtf_records import measured, phase, record, within, written
from tests.support.samples import records

pytestmark = pytest.mark.slow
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


LINE = """
import sys, time
import openhtf as htf
from openhtf.output.callbacks import json_factory
from openhtf.util import units, validators

del sys.argv[1:]

@htf.measures(
    htf.Measurement("level").in_range(3.1, 3.5, marginal_minimum=3.2).with_units(units.VOLT),
    htf.Measurement("cable").within_percent(10, 5).with_units(units.FOOT),
    htf.Measurement("led").equals(True),
    htf.Measurement("firmware").equals("1.2"),
    htf.Measurement("serial").matches_regex("S.*"),
)
def power(test):
    time.sleep(0.05)
    for name, value in dict(level=3.3, cable=10.1, led=True, firmware="1.2", serial="S1").items():
        test.measurements[name] = value

@htf.PhaseOptions(stop_on_measurement_fail=True)
@htf.measures(htf.Measurement("level").in_range(maximum=-20))
def radio(test):
    test.measurements.level = -10 if test.dut_id == "loud" else -30

@htf.measures(htf.Measurement("age").in_range(minimum=18))
def last(test):
    test.measurements.age = 17 if test.dut_id == "DUT" else 30
    return htf.PhaseResult.STOP if test.dut_id == "DUT" else None

for serial in ("good", "loud", "DUT"):
    station = htf.Test(power, radio, last)
    name = "record.json" if serial == "DUT" else "{dut_id}.json"
    station.add_output_callbacks(json_factory.OutputToJSON(name))
    station.execute(test_start=lambda: serial)
"""


FLOWS = """
import sys
import openhtf as htf
from openhtf.output.callbacks import json_factory
from openhtf.util import validators

del sys.argv[1:]

@htf.PhaseOptions(repeat_on_measurement_fail=True)
@htf.measures(htf.Measurement("lock").in_range(0, 2))
def lock(test):
    test.measurements.lock = 1 if test.state.get("tried") else 7
    test.state["tried"] = True

@htf.measures(htf.Measurement("ripple").in_range(0, 40))
def ripple(test, setting):
    test.measurements.ripple = 50 if test.dut_id == setting else 20

@htf.measures(
    htf.Measurement("sweep")
    .with_dimensions("Hz")
    .dimension_pivot_validate(validators.in_range(0, 5)),
    htf.Measurement("parity").with_validator(lambda value: value % 2 == 0),
    htf.Measurement("trim", allow_fail=True).in_range(0, 2),
)
def shape(test):
    test.measurements.sweep[50] = 9 if test.dut_id == "wavy" else 1
    test.measurements.parity = 3 if test.dut_id == "odd" else 4
    test.measurements.trim = 9 if test.dut_id == "DUT" else 1

def seal(test):
    return htf.PhaseResult.FAIL_AND_CONTINUE if test.dut_id == "leaky" else None

for serial in ("cold", "leaky", "odd", "wavy", "DUT"):
    settings = [ripple.with_args(setting=each) for each in ("cold", "hot")]
    station = htf.Test(lock, *settings, shape, seal)
    name = "record.json" if serial == "DUT" else "{dut_id}.json"
    station.add_output_callbacks(json_factory.OutputToJSON(name))
    station.execute(test_start=lambda: serial)
"""


def record_of(folder, ending, reference, program=STATION):
    (folder / "station.py").write_text(program)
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


def test_a_line_keeps_what_stopped_a_unit_and_takes_limits_and_prices_from_its_records(
    service, name, tmp_path
):
    stopped = record_of(tmp_path, "", "A", LINE)
    with pytest.warns(UserWarning, match="PHASE.NAME"):
        table = read_table(tmp_path, ignore=["station.py"])
    assert records(table[["power.level", "radio.level", "age", "outcome"]]) == [
        {"power.level": 3.3, "radio.level": -30, "age": 30, "outcome": "PASS"},
        {"power.level": 3.3, "radio.level": -10, "age": None, "outcome": "FAIL"},
        {"power.level": 3.3, "radio.level": -30, "age": 17, "outcome": "FAIL"},
    ]
    model = AcquisitionClassifier(None, {"FAIL": 500, "PASS": 5}, "limits")
    problem = model.fit(table.drop(columns="outcome"), table["outcome"])._model.problem
    assert [rule.name for rule in problem.spec_limit_rules] == [
        "power.level below 3.1",
        "power.level above 3.5",
        "cable below 9.5",
        "cable above 10.5",
        "led not true",
        "radio.level above -20",
        "age below 18",
    ]
    assert problem.attributes["firmware"].limits.one_of == ("1.2",)
    assert [(n, len(t.attributes)) for n, t in problem.tests.items()] == [
        ("power", 5),
        ("radio", 1),
        ("last", 1),
    ]
    assert 0.05 <= float(problem.tests["power"].price) == problem.tests["power"].seconds

    case = service.open(service.publish(name, model), reference="A")
    assert service.post(f"/openhtf?problem={name}", **stopped)["held"] == []
    case = service.settled(case["id"])
    assert case["values"].items() >= {"power.level": 3.3, "radio.level": -30, "age": 17}.items()
    assert case["label"] == "FAIL"


def test_the_records_that_openhtf_writes_of_repeats_settings_and_failures_agree_with_it(tmp_path):
    record_of(tmp_path, "", "DUT", FLOWS)
    with warnings.catch_warnings(action="ignore"):
        table = read_table(tmp_path, ignore=["*.py"])
    columns = ["lock", "ripple", "ripple #2", "sweep", "parity", "trim", "seal outcome", "outcome"]
    assert list(table) == columns
    assert [list(row.values()) for row in records(table)] == [
        [1, 50, 20, "pass", "pass", 1, "pass", "FAIL"],  # cold
        [1, 20, 20, "pass", "pass", 1, "fail", "FAIL"],  # leaky
        [1, 20, 20, "pass", "fail", 1, "pass", "FAIL"],  # odd
        [1, 20, 20, "pass", "pass", 9, "pass", "PASS"],  # record
        [1, 20, 20, "fail", "pass", 1, "pass", "FAIL"],  # wavy
    ]
    X, y = table.drop(columns="outcome"), table["outcome"]
    model = AcquisitionClassifier(None, {"FAIL": 500, "PASS": 5}, price_each=0.04).fit(X, y)
    assert model.simulate(X, y).labels.tolist() == y.tolist()


def test_a_posted_record_fails_by_a_second_setting_a_verdict_or_a_phase(service, name, tmp_path):
    def unit(serial, second=20, parity="PASS", seal="PASS", level=5):
        rule = measured(2, parity, "<function is_even>")
        runs = [phase("ripple", ripple=within(value, 0, 40)) for value in (20, second)]
        more = phase("code", parity=rule, level=within(level, 0, 10)), phase("seal", seal)
        return record(serial, *runs, *more)

    faults = {"second": 50, "parity": "FAIL", "seal": "FAIL", "level": "inf"}
    units = [unit("good"), *(unit(fault, **{fault: how}) for fault, how in faults.items())]
    table = read_table(written(tmp_path, *units))
    model = AcquisitionClassifier(None, {"FAIL": 500, "PASS": 5}, price_each=0.04)
    service.publish(name, model.fit(table.drop(columns="outcome"), table["outcome"]))
    for each in units:
        case = service.open(name, reference=each["dut_id"])
        answer = service.post(f"/openhtf?problem={name}", **each)
        assert (answer["held"], answer["skipped"]) == ([], [])
        assert service.settled(case["id"])["label"] == each["outcome"]

    case = service.open(name, reference="blank")
    [why] = service.post(f"/openhtf?problem={name}", **unit("blank", level="nan"))["held"]
    assert "gave no usable value" in why
    assert service.settled(case["id"])["status"] == "referred"


def test_two_phases_with_one_name_are_held_until_a_code_says_which_is_meant(service, case):
    phases = [
        {"name": phase, "outcome": "PASS", "measurements": {"age": measured}}
        for phase, value in (("one", 40), ("two", 70))
        for measured in [{"outcome": "PASS", "measured_value": value}]
    ]
    path, record = f"/openhtf?problem={case['problem']}", {"dut_id": case["reference"]}
    assert "more than one phase" in service.post(path, **record, phases=phases)["held"][0]
    assert service.settled(case["id"])["values"] == {}
    service.amend(case["problem"], attributes={"age": {"codes": ["one.age"]}})
    assert service.post(path, **record, phases=phases)["held"] == []
    assert service.settled(case["id"])["values"] == {"age": 40}


@pytest.mark.parametrize(
    ("suffix", "unit", "one_is"),
    [
        ("ft", "m", 0.3048),
        ("in", "mm", 25.4),
        ("lb", "kg", 0.45359237),
        ("ft²", "m2", 0.09290304),
        ("m/s²", "cm/s2", 100),
        ("N·m", "J", 1),
        ("lbf·in", "N.m", 0.112984829),
        ("mA·h", "C", 3.6),
        ("°", "rad", 0.0174532925),
        ("kΩ", "Ohm", 1000),
        ("kbyte", "bit", 8000),
        ("s⁻¹", "Hz", 1),
        ("pct", "1", 0.01),
    ],
)
def test_openhtfs_unit_suffixes_convert(suffix, unit, one_is):
    assert converted(Problem(), Attribute(unit=unit), 1, suffix) == pytest.approx(one_is)


def test_a_foot_is_no_mass():
    with pytest.raises(InputError, match="cannot be converted"):
        converted(Problem(), Attribute(unit="g"), 1, "ft")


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
            env=os.environ
            | service.stack.environment
            | {"XDG_STATE_HOME": str(tmp_path)}
            | environment,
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
        for each in template["phases"]:
            for key, measurement in (each["measurements"] or {}).items():
                measurement["measured_value"] = values[key]
        outcome = "ERROR" if number == 200 else "FAIL" if fails else "PASS"
        (tmp_path / f"records/{number}.json").write_text(
            json.dumps(template | {"outcome": outcome, "dut_id": f"SN{number}"})
        )
    with pytest.warns(UserWarning, match="1 records neither passed nor failed"):
        assert read_table(tmp_path / "records").shape == (200, 4)
    (tmp_path / "prices.csv").write_text("attribute,cost\nsupply,5\nripple,1\nburn_in,60\n")
    train = (
        "train records --label outcome --prices prices.csv --error-cost FAIL=500 --error-cost "
        "PASS=50 --out model"
    )
    for command in (train, f"publish model --problem {name} --accept-skips"):
        assert service.command(*command.split(), cwd=tmp_path).returncode == 0
    service.amend(name, fully_tested_share=0)

    assert run_station(name)[1] == ["ripple"]
    [case] = service.client.cases(problem=name)
    assert service.settled(case.id).items() >= {"label": "PASS", "spent": "1.00"}.items()
