"""Typed events are stored as the first release stored them."""

import json
from pathlib import Path

import pytest

from probewise.cases.history.chain import Event, read_change

BODIES = (Path(__file__).parents[2] / "released/0.1.0/bundle/events.jsonl").read_text().splitlines()


def test_each_released_event_is_written_again_byte_for_byte():
    for body in BODIES:
        old = Event.from_body(body)
        new = Event.create(
            old.case_id, old.sequence, old.time, old.actor, old.data, old.previous_hash
        )
        assert new.body == body


def test_an_event_keeps_the_version_and_the_members_that_it_was_read_with():
    document = json.loads(BODIES[0]) | {"version": 7}
    document["data"]["later"] = True
    event = Event.from_body(json.dumps(document))
    assert (event.version, event.document()) == (7, document)


@pytest.mark.parametrize(("type", "data"), [("chrage", {}), ("outcome", {"lable": "sick"})])
def test_a_misspelt_event_cannot_be_read(type, data):
    with pytest.raises(ValueError, match=r"chrage|label"):
        read_change(type, data)
