"""The message that a repair form stands for."""

import json
from datetime import UTC, datetime

import pytest

from probewise.console.repair import Repair
from probewise.errors import InputError
from probewise.store.rows import HeldRow

CODED = {
    "reference": "S-1",
    "other_references": ["a", "b", "c"],
    "observations": [{"codes": ["2345-7"], "value": 5.10, "unusable": "is flagged", "id": "x"}],
}


def repair(kind, message):
    text = message if kind == "unreadable" else json.dumps(message)
    return Repair(HeldRow(1, "held", kind, text, "why", "key:a", *[None] * 5, datetime.now(UTC)))


def as_shown(repair):
    fields = {leaf.field: leaf.text for _, leaves in repair.groups for leaf in leaves}
    for row in repair.value_rows:
        fields |= dict(
            zip([f"{part}:{row.name}" for part in ("name", "value", "unit")], row, strict=True)
        )
    return fields


@pytest.mark.parametrize(
    ("kind", "message"),
    [
        ("coded", CODED),
        ("result", {"reference": " S-1", "values": {"a": None, "b": True}, "units": {"b": "g"}}),
        ("result", {"attribute": "a", "value": "two\nlines"}),
        ("result", ["not", "an", "object"]),
        ("open", {"problem": "p", "values": 5}),
    ],
)
def test_an_untouched_form_resubmits_the_message_as_it_was_sent(kind, message):
    form = repair(kind, message)
    assert form.message_in(as_shown(form)) is None


def test_only_what_was_changed_changes_and_an_emptied_field_goes():
    form = repair("coded", CODED)
    typed = {
        "field:other_references.0": "",
        "field:other_references.2": "",
        "field:observations.0.unusable": "",
        "field:observations.0.unit": "mmol/L",
    }
    assert form.message_in(as_shown(form) | typed) == {
        "reference": "S-1",
        "other_references": ["b"],
        "observations": [{"codes": ["2345-7"], "value": 5.1, "id": "x", "unit": "mmol/L"}],
    }
    assert [name for name, _ in form.groups] == ["Message", "Observation 1"]


def test_a_renamed_value_keeps_its_unit_and_one_that_was_unobtainable_stays_so():
    form = repair("result", {"values": {"irn": 2, "age": None, "x": 1}, "units": {"irn": "g/L"}})
    typed = {"name:irn": "iron", "value:x": "", "name:": "scan", "value:": "2.9"}
    assert form.message_in(as_shown(form) | typed) == {
        "values": {"iron": 2, "age": None, "scan": "2.9"},
        "units": {"iron": "g/L"},
    }


@pytest.mark.parametrize(
    ("kind", "typed", "error"),
    [
        ("result", {"name:b": "a"}, "is given twice"),
        ("result", {"value:": "3"}, "is needed for the value"),
        ("unreadable", {}, "Fill in"),
    ],
)
def test_a_form_that_would_lose_a_value_or_says_nothing_is_refused(kind, typed, error):
    form = repair(kind, "{" if kind == "unreadable" else {"values": {"a": 1, "b": 2}})
    with pytest.raises(InputError, match=error):
        form.message_in(as_shown(form) | typed)
