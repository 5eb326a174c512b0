"""Each stream of results has one reader, and the readers share the streams."""

import json

import pytest

from probewise.broker import results_of
from probewise.broker.leases import Leases
from tests.support.service import ROW, cloud_event, until


def test_a_second_reader_gets_half_of_the_streams_and_none_has_two(service, name):
    streams = [f"{name}:{number}" for number in range(5)]
    for stream in streams[:4]:
        service.redis.xadd(stream, {"event": ""})
    one, other = (Leases(service.redis, reader) for reader in ("one", "other"))
    assert one.renew(streams) == streams[:4]  # nobody has sent to the last
    for _ in range(3):
        theirs, mine = other.renew(streams), one.renew(streams)
        assert not {*theirs} & {*mine}
    assert (sorted(theirs + mine), len(mine)) == (streams[:4], 2)


@pytest.mark.slow
def test_a_problems_own_stream_is_read_in_order(service, problem):
    about = {"problem": problem, "reference": "S"}
    events = [cloud_event(about | {"values": ROW}, type="probewise.open")]
    events += [
        cloud_event(about | {"attribute": "age", "value": age, "status": "corrected"})
        for age in range(30, 40)
    ]
    for event in events:
        service.redis.xadd(results_of(problem), {"event": json.dumps(event)})
    [case] = until(lambda: service.get("/v1/cases", problem=problem)["items"])
    until(lambda: len(service.history(case, "result")) == len(ROW) + 10)
    ages = [event["data"]["value"] for event in service.history(case, "result")[len(ROW) :]]
    assert ages == list(range(30, 40))
