"""A retired problem opens no case, by any way in."""

import pytest

from probewise.errors import ConflictError
from probewise.station import Station
from tests.connectors import hl7
from tests.support import reflex
from tests.support.samples import GOOD_UNIT, trained, trained_line


def test_neither_a_result_nor_a_station_nor_a_model_starts_anything(service, name, tmp_path):
    service.amend(service.publish(name, trained_line(), shadow=True), retired=True)
    [answer] = service.client.post_results(
        [{"problem": name, "reference": "U", "values": GOOD_UNIT}]
    )
    with (
        Station(name, service.stack.url, service.key("instrument"), spool=tmp_path) as station,
        pytest.raises(ConflictError, match="is retired"),
    ):
        station.start("U")
    with pytest.raises(ConflictError, match="is retired"):
        service.publish(name, trained())
    assert (answer.status, list(service.client.cases(problem=name))) == ("held", [])


def test_a_retired_namesake_leaves_the_labs_orders_to_the_problem_in_use(service, name):
    for problem in (name, slip := name.upper()):
        service.publish(problem, reflex.trained())
    service.amend(slip, retired=True)
    count = (hl7.obx(each, reflex.NORMAL[each]) for each in ("hgb", "mcv", "rdw"))
    message = hl7.oru("OBR|1||B-1|58410-2^CBC^LN", *count, sent="20260311090000+0100")
    with service.http_as(service.key("instrument", problems=[name, slip])) as lab:
        sent = lab.post("/hl7", content=message.replace(hl7.PERSON, "PID|1||M||N||19640312|F"))
        assert "MSA|AA" in sent.text
    found = [[case.reference for case in service.client.cases(problem=p)] for p in (name, slip)]
    assert found == [["B-1"], []]
