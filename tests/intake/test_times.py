"""Times without a zone, and days, in a running service."""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from probewise.errors import InputError
from probewise.intake.messages import ResultMessage
from probewise.wording import validated
from tests.connectors import hl7
from tests.support.service import ROW

FIRST, RERUN = (13.4, "2026-03-02T09:00:00-05:00"), (12.3, "2026-03-02T10:00:00")


def post(service, case, *runs, **more):
    items = [
        {"case_id": case["id"], "values": {"iron": value}, "observed_at": time, **more}
        for value, time in runs
    ]
    return service.post("/v1/results", items=items)["items"]


@pytest.mark.parametrize("time", ["tomorrow", "09:00", "2026-03", "26-11-30", "1/2/2026", 7])
def test_what_is_no_time_is_refused(time):
    with pytest.raises(InputError, match="observed_at: is not a time"):
        validated(ResultMessage, {"values": {"iron": 1}, "observed_at": time})


@pytest.mark.parametrize(
    ("time", "meant"),
    [
        (1772010100, "2026-02-25T09:01:40+00:00"),  # its first digits look like a date
        ("20260302100000", "2026-03-02T10:00:00"),
        ("2 Mar 2026 10:00", "2026-03-02T10:00:00"),
        ("02.03.2026", "2026-03-02"),
    ],
)
def test_a_time_may_be_spelled_as_in_a_table(time, meant):
    message = validated(ResultMessage, {"values": {"iron": 1}, "observed_at": time})
    assert message.observed_at.isoformat() == meant


def test_the_time_zone_outranks_the_offset_of_an_hl7_header(service, problem, name):
    service.amend(problem, time_zone="Asia/Tokyo")
    case = service.open(problem, reference=name)
    order = hl7.segment("OBR", f2=name, f7="202603020900")
    hl7.post(service, hl7.oru(order, hl7.obx("iron", 5), sent="20260302010000+0000"))
    service.settled(case["id"])
    assert service.history(case, "result")[0]["data"]["observed_at"].startswith("2026-03-02T00:00")


def test_hl7_reruns_of_one_specimen_count_in_the_order_of_their_messages(service, problem, name):
    case = service.open(problem, reference=name)
    order = hl7.segment("OBR", f2=name, f7="202603020900")
    for value, hour in [(5, 10), (7, 11), (5, 13), (6, 12)]:
        hl7.post(service, hl7.oru(order, hl7.obx("iron", value), sent=f"20260302{hour}00+0100"))
    assert service.settled(case["id"])["values"] == {"iron": 5}


@pytest.mark.parametrize("runs", [(FIRST, RERUN), (RERUN, FIRST)])
def test_a_result_whose_turn_depends_on_the_zone_is_held_until_one_is_set(service, problem, runs):
    case = service.open(problem)
    taken, held = post(service, case, *runs)
    assert (taken["status"], held["status"]) == ("accepted", "held")
    assert "time_zone" in held["reason"]
    assert service.settled(case["id"])["values"] == {"iron": runs[0][0]}
    service.amend(problem, time_zone="America/New_York")
    service.post(f"/v1/held/{held['held_id']}/resubmit")
    others = {name: value for name, value in ROW.items() if name != "iron"}
    done = service.result(case, values=others)
    assert (done["values"]["iron"], done["status"]) == (12.3, "labelled")


def test_a_local_time_is_stored_as_its_instant_once_there_is_a_zone(service, problem):
    case = service.open(problem)
    post(service, case, (1, "2026-07-01T09:00"), id="early")
    service.amend(problem, time_zone="Europe/Berlin")
    assert post(service, case, (1, "2026-07-01T09:00"), id="early")[0]["status"] == "repeat"
    post(service, case, (2, "2026-07-01T10:00"))
    post(service, case, (None, "2026-07-01T09:00"), status="withdrawn")
    assert service.settled(case["id"])["values"] == {"iron": 2}
    assert (
        service.history(case, "result")[1]["data"]["observed_at"] == "2026-07-01T08:00:00.000000Z"
    )


def test_days_and_typed_times_are_in_the_zone_which_a_new_model_keeps(service, problem):
    zone = "Etc/GMT+12" if datetime.now(UTC).hour < 11 else "Etc/GMT-14"  # not UTC's date
    switch = "--mode", "order-everything", "--until", "2099-01-01T12:00"
    service.command("problems", "set", "--problem", problem, "--time-zone", zone, *switch)
    service.publish(problem)
    terms = service.get(f"/v1/problems/{problem}")["definition"]
    noon = datetime(2099, 1, 1, 12, tzinfo=ZoneInfo(zone))
    assert (terms["time_zone"], datetime.fromisoformat(terms["mode_until"])) == (zone, noon)

    case = service.result(service.open(problem), values={"iron": 1})
    charged = datetime.fromisoformat(service.history(case, "charge")[0]["time"])
    day = charged.astimezone(ZoneInfo(zone)).date()
    assert {row["day"] for row in service.get("/v1/spend", problem=problem)["items"]} == {str(day)}
    assert service.sql("SELECT DISTINCT day FROM case_totals WHERE problem = %s", problem) == [
        (day,)
    ]
