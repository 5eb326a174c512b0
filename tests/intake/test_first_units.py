"""Attributes that declare no unit."""

from concurrent.futures import ThreadPoolExecutor


def post(service, case, value, unit):
    item = {"case_id": case["id"], "attribute": "glucose", "value": value, "unit": unit}
    return service.post("/v1/results", items=[item])["items"][0]


def test_a_second_unit_is_held_until_the_problem_declares_one(service, problem):
    first, second = service.open(problem), service.open(problem)
    spellings = ("mg/dL", "MG/DL", None)
    assert {post(service, first, 90, unit)["status"] for unit in spellings} == {"accepted"}
    held = post(service, second, 1.1, "g/L")
    assert all(word in held["reason"] for word in ("'g/L'", "'mg/dL'", "--unit"))
    done = service.command("problems", "set", "--problem", problem, "--unit", "glucose=mg/dL")
    assert done.returncode == 0
    service.post(f"/v1/held/{held['held_id']}/resubmit")
    assert service.settled(second["id"])["values"] == {"glucose": 110}

    service.publish(problem)
    terms = service.get(f"/v1/problems/{problem}")["definition"]
    assert terms["attributes"]["glucose"]["unit"] == "mg/dL"
    change = {"attributes": {"glucose": {"unit": "g/L"}}}
    assert service.http.patch(f"/v1/problems/{problem}", json=change).status_code == 422


def test_of_units_that_come_at_once_only_one_is_taken(service, problem):
    units = ["mg/dL", "g/L", "mmol/L", "ug/L"]
    cases = [service.open(problem) for _ in units]
    with ThreadPoolExecutor() as pool:
        answers = pool.map(lambda case, unit: post(service, case, 1, unit), cases, units)
    assert sorted(each["status"] for each in answers) == ["accepted", "held", "held", "held"]
