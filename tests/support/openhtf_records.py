"""Builds OpenHTF records as JSON data, with the outcomes that OpenHTF would give them."""

import json


def measured(value, outcome="PASS", *validators, **more):
    return {"measured_value": value, "outcome": outcome, "validators": list(validators), **more}


def within(value, low, high, **more):
    outcome = "PASS" if low <= float(value) <= high else "FAIL"
    return measured(value, outcome, f"{low} <= x <= {high}", **more)


def phase(name, outcome=None, ending="CONTINUE", **measurements):
    has_failed = any(each["outcome"] != "PASS" for each in measurements.values())
    return {
        "name": name,
        "outcome": outcome or ("FAIL" if has_failed else "PASS"),
        "result": {"phase_result": ending},
        "measurements": measurements,
    }


def record(serial, *phases, **more):
    has_failed = any(each["outcome"] == "FAIL" for each in phases)
    return {"dut_id": serial, "outcome": "FAIL" if has_failed else "PASS", "phases": phases, **more}


def written(folder, *records):
    """Write the records into the folder, as 000.json and so on, and return it."""
    for number, each in enumerate(records):
        (folder / f"{number:03}.json").write_text(json.dumps(each))
    return folder
