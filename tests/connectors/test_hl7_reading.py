"""What the HL7 reader makes of each part of a message. No service is needed for that."""

from datetime import date, datetime, timedelta, timezone

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from probewise.connectors.hl7.batches import body_of
from probewise.connectors.hl7.charsets import default_codec
from probewise.connectors.hl7.structure import order_groups, structure_of
from probewise.connectors.hl7.syntax import segments_of
from probewise.errors import InputError
from tests.connectors.hl7 import message, oru, segment

OBR = "OBR|1|S-1"


def iron(**fields):
    return segment("OBX", **{"f2": "NM", "f3": "iron", "f5": "12", "f11": "F", **fields})


def groups_in(content):
    (lines,) = body_of(content if isinstance(content, bytes) else content.encode()).messages
    segments = segments_of(lines)
    return order_groups(segments, structure_of(segments[0], "P"))


def read(*segments, harmless="", codec="utf-8", **header):
    (group,) = groups_in(oru(*segments, **header).encode(codec))
    return group.as_results(0).with_doubts_applied(harmless).observations


@pytest.mark.parametrize(
    ("part", "segments"),
    [
        ("OBX-3", [OBR, iron(f3="iron&IMP")]),
        ("OBX-5", [OBR, iron(f5="12&13")]),
        ("OBX-6", [OBR, iron(f6="g/L~mg/L")]),
        ("OBX-8", [OBR, iron(f8="H~QCF")]),
        ("OBX-8", [OBR, iron(f5="<12", f8=">")]),
        ("OBX-9", [OBR, iron(f9="0.4")]),
        ("OBX-14", [OBR, iron(f14="20300231")]),
        ("OBX-14", [OBR, iron(f14="203001")]),
        ("OBX-19", [OBR, iron(f19="noon")]),
        ("OBX-22", [OBR, iron(f22="GOL")]),
        ("OBX-31", [OBR, iron(f31="D")]),
        ("OBX-32", [OBR, iron(f32="ERR")]),
        ("OBX-33", [OBR, iron(f33="S-2"), "SPM|1|S-1"]),
        ("OBX-40", [OBR, iron(f40="x")]),
        ("OBX is followed", [OBR, "OBX|1|NM|iron||12||||||F", "|||20300101"]),
        ("OBR-7", [segment("OBR", f2="S-1", f7="31.01.2030"), iron()]),
        ("OBR-25", [segment("OBR", f2="S-1", f25="X"), iron()]),
        ("OBR-25", [segment("OBR", f2="S-1", f25="R"), iron()]),
        ("ORC-1", ["ORC|OC", OBR, iron()]),
        ("ORC-5", ["ORC|RE||||ER", OBR, iron()]),
        ("SPM-11", [OBR, iron(), segment("SPM", f11="L")]),
        ("SPM-21", [OBR, iron(), segment("SPM", f21="RH^Hemolysis")]),
        ("SPM-24", [OBR, iron(), segment("SPM", f24="COOL~CLOT")]),
        ("SAC-29", [OBR, iron(), segment("SAC", f29="^1^:^5")]),
        ("TCD-4", [OBR, iron(), "TCD|iron|||^1^:^10"]),
        ("INV-2", [OBR, iron(), "INV|lot|EE"]),
        ("QRS", [OBR, iron(), "QRS|1"]),
        ("obr", [OBR, "NTE|1", "obr|2|S-2", iron()]),
    ],
)
def test_a_part_that_may_change_a_value_holds_it_and_is_named(part, segments):
    (observation,) = read(*segments)
    assert part in observation.unusable


@pytest.mark.parametrize(
    "segments",
    [
        [OBR, iron(f7="9-30", f8="H~A^Abnormal^HL70078", f9="1", f17="M1", f23="Lab", f29="RSLT")],
        ["ORC|RE||||CM", segment("OBR", f2="S-1", f11="G", f15="BLD^^^^^^P", f25="P"), iron()],
        [OBR, "TQ1|1||||||||S", iron(), "NTE|1||a remark", "in two lines", "ZDS|1", "PRT|1"],
        [OBR, iron(), "TCD|iron|^1^:^5||^1^:^1", "INV|lot|OK", "SID|iron|7"],
        [OBR, iron(f33="S-1"), segment("SPM", f2="S-1", f11="P", f20="N", f22="G", f24="COOL")],
        [OBR, "OBX|1|NM|iron||1", "ADD|2||||||F"],
    ],
)
def test_an_ordinary_message_goes_through(segments):
    (observation,) = read(*segments)
    assert (observation.value, observation.status, observation.unusable) == ("12", "final", None)


def test_a_detail_holds_only_the_result_that_it_follows():
    first, second = read(OBR, iron(), "TCD|iron|||^2", iron(f3="age"))
    assert (bool(first.unusable), second.unusable) == (True, None)


def test_a_rejected_specimen_does_not_stop_a_withdrawal():
    (observation,) = read(OBR, iron(f11="W"), segment("SPM", f21="RH"))
    assert (observation.status, observation.unusable) == ("withdrawn", None)


@pytest.mark.parametrize(
    ("harmless", "is_held"), [("OBX-8", False), ("SPM-21, obx-8=R1", False), ("OBX-8=R2", True)]
)
def test_a_site_can_list_a_part_or_one_of_its_codes_as_harmless(harmless, is_held):
    (observation,) = read(OBR, iron(f8="R1"), harmless=harmless)
    assert bool(observation.unusable) == is_held


def test_a_reason_does_not_quote_free_text():
    (observation,) = read(OBR, iron(f8="Call Mrs Quixote"), "Quixote|lives here")
    assert "OBX-8" in observation.unusable
    assert "Quixote" not in observation.model_dump_json()


@pytest.mark.parametrize(("value", "flag", "bound"), [("600", ">", ">600"), ("<=2", "<~L", "<=2")])
def test_a_value_off_the_scale_is_a_bound(value, flag, bound):
    (observation,) = read(OBR, iron(f5=value, f8=flag))
    assert (observation.value, observation.unusable) == (bound, None)


@pytest.mark.parametrize(
    ("field", "unit"),
    [
        ("258814008^umol/L^SCT", "umol/L"),
        ("UM^micromolar^L^umol/L^^UCUM", "umol/L"),
        ("mg/dL^milligrams per decilitre^L", "mg/dL"),
        ("^mg/dL", "mg/dL"),
        ("10^9/L", "10^9/L"),
    ],
)
def test_a_unit_is_read_by_its_coding_system(field, unit):
    assert read(OBR, iron(f6=field))[0].unit == unit


@pytest.mark.parametrize(
    ("mark", "segments"),
    [
        ("OBR-15", [segment("OBR", f2="S-1", f15="^^^^^^Q"), iron()]),
        ("OBR-11", [segment("OBR", f2="S-1", f11="Q"), iron()]),
        ("SPM-11", [OBR, iron(), segment("SPM", f11="P~C^Calibrator")]),
        ("SAC-6", [OBR, iron(), segment("SAC", f6="SER^^^^^^Q&Control")]),
    ],
)
def test_a_control_is_known_by_any_of_its_marks(mark, segments):
    assert [group.mark_of_control for group in groups_in(oru(*segments))] == [mark]


def test_another_patients_result_does_not_join_the_order_before_it():
    first, second = groups_in(oru(OBR, iron(), "PID|2", iron()))
    assert (first.order_numbers, second.order_numbers) == (["S-1"], [])


def test_times_come_from_the_result_or_else_its_order_or_specimen():
    def times(*segments, sent="20300101120000"):
        (observation,) = read(*segments, sent=sent)
        return observation.observed_at, observation.issued_at

    eight, nine = map(datetime.fromisoformat, ["2030-01-01 08:00", "2030-01-01 09:00"])
    order = segment("OBR", f2="S-1", f7="203001010800", f22="203001010900")
    assert times(order, iron()) == (eight, nine)
    assert times(order, iron(f14="20300102", f19="203001010800")) == (date(2030, 1, 2), eight)
    assert times(OBR, iron(), segment("SPM", f17="203001010900")) == (nine, nine.replace(hour=12))
    in_new_york = eight.replace(tzinfo=timezone(timedelta(hours=-5)))
    (observation,) = read(order, iron(), sent="20300101120000-0500")
    assert observation.in_senders_zone().observed_at == in_new_york


def test_bytes_that_the_declared_set_lacks_hold_the_value():
    (observation,) = read(OBR, iron(f6="µg/L"), charset="UNICODE UTF-8", codec="latin-1")
    assert "MSH-18" in observation.unusable


@settings(max_examples=60)
@given(
    text=st.text("abc 019|^~&\\", min_size=1, max_size=8).map(lambda text: f"pâle {text} é"),
    codec=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32", "latin-1"]),
    ending=st.sampled_from(["\r", "\n", "\r\n"]),
    separator=st.sampled_from("|#"),
    extras=st.lists(st.sampled_from(["NTE|1||seen", "ZXY|1", "PRT|1", ""]), max_size=3),
)
def test_a_value_reads_back_however_the_message_is_written(text, codec, ending, separator, extras):
    escapes = {"\\": "\\E\\", "|": "\\F\\", "^": "\\S\\", "~": "\\R\\", "&": "\\T\\"}
    value = text.translate(str.maketrans(escapes))
    charset = "8859/1" if codec == "latin-1" else ""
    sent = oru(OBR, iron(f2="ST", f5=value), *extras, charset=charset)
    (group,) = groups_in(sent.replace("\r", ending).replace("|", separator).encode(codec))
    (observation,) = group.as_results(0).with_doubts_applied("").observations
    assert (observation.value, observation.unusable) == (text.replace("|", separator), None)


def test_an_orders_own_status_does_not_contradict_the_values_that_come_with_it():
    (group,) = groups_in(message("OML^O21", "ORC|NW|S-1", segment("OBR", f25="O"), iron()))
    _, details = group.as_details(0)
    assert details.with_doubts_applied("").observations[0].unusable is None


def test_the_sites_encoding_is_that_of_messages_which_declare_none(monkeypatch, request):
    monkeypatch.setenv("PROBEWISE_HL7_ENCODING", "cp1250")
    default_codec.cache_clear()
    request.addfinalizer(default_codec.cache_clear)
    assert read(OBR, iron(f2="ST", f5="Łódź"), codec="cp1250")[0].value == "Łódź"
    assert read(OBR, iron(f2="ST", f5="Łódź"), charset="UNICODE UTF-8")[0].value == "Łódź"


def test_a_guess_at_the_encoding_may_not_move_the_ends_of_fields():
    remark = "NTE|1||檢驗結果已經確認，四會醫院的報告沒有問題"  # noqa: RUF001 - a byte of 四 is "|"
    with pytest.raises(InputError, match="MSH-18"):
        read(OBR, iron(), remark, codec="big5")
