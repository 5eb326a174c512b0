import socket
from uuid import uuid4

import hl7
import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from probewise.cli.stack.processes import free_port
from tests.connectors.conftest import stored_text

PERSON = "PID|1||MRN55555||Quixote^Alonso||15470929|M"


def oru(*segments, id=None):
    header = (
        f"MSH|^~\\&|LIS|LAB|PW||20300101120000+0100||ORU^R01^ORU_R01|{id or uuid4().hex}|P|2.5.1"
    )
    return "\r".join([header, PERSON, *segments]) + "\r"


def obx(code, value, kind="NM", status="F", unit=""):
    return f"OBX|1|{kind}|{code}||{value}|{unit}|||||{status}"


def post(service, message):
    answer = service.http.post("/hl7", content=message)
    assert answer.status_code < 500
    return hl7.parse(answer.text)


def send(service, case, *segments):
    ack = post(service, oru(f"OBR|1|{case['reference']}", *segments))
    return ack["MSA.F1"], service.settled(case["id"])["values"]


@pytest.mark.parametrize(
    ("segment", "values"),
    [
        (obx("2345-7^Glucose^LN", "5", unit="mmol/L"), {"glucose": 90}),
        (obx("x^^L^GLU", "=^23", "SN"), {"glucose": 23}),
        (obx("iron", "^23", "SN"), {"iron": 23}),
        (obx("iron", "<^0.01", "SN"), {"iron": "<0.01"}),
        (obx("iron", ">60", "ST"), {"iron": ">60"}),
        (obx("colour", "371240000^Rouge^SCT", "CWE"), {"colour": "red"}),
        (obx("colour", "G^Green", "CE"), {"colour": "green"}),
        (obx("colour", "jaune p\\XC3A2\\le", "ST"), {"colour": "jaune pâle"}),
        (obx("iron", "", status="X"), {"iron": None}),
        (obx("iron", "5", status="P"), {}),
        (obx("iron", "", status="I"), {}),
    ],
)
def test_each_value_type_and_status_is_read(service, case, segment, values):
    assert send(service, case, segment) == ("AA", values)


@pytest.mark.parametrize(
    "segment",
    [
        obx("iron", "<>^23", "SN"),
        obx("iron", "^1^:^64", "SN"),
        obx("iron", 5, status=""),
        obx("iron", "1~2"),
        obx("iron", ""),
    ],
)
def test_an_unusable_segment_is_held_and_the_others_count(service, case, segment):
    assert send(service, case, segment, obx("age", 61)) == ("AE", {"age": 61})
    (held,) = service.held(problem=case["problem"])
    assert [each["codes"] for each in held["message"]["observations"]] == [["iron"]]


def test_corrections_and_withdrawals_are_read_per_segment(service, case):
    send(service, case, obx("age", 60), obx("iron", 9), obx("scan", 1))
    assert send(
        service,
        case,
        obx("age", 61, status="C"),
        obx("iron", 9, status="W"),
        obx("scan", "", status="D"),
    ) == ("AA", {"age": 61})


@pytest.mark.parametrize(
    "save",
    [
        lambda m: m.replace("\r", "\n"),
        lambda m: m.replace("\r", "\r\n"),
        lambda m: "\ufeff" + m,
        lambda m: m.replace("|", "#").replace("^", "!"),
    ],
)
def test_a_message_reads_the_same_however_it_was_saved_and_names_its_case(service, case, save):
    reference = case["reference"]
    message = oru(
        *(f"OBR|1|{case['orders'][0]['id']}^PROBEWISE|theirs", obx("age", 61)),
        *(f"OBR|2|theirs|{reference}^LAB", "NTE|1||a remark", obx("iron", 9)),
        *("OBR|3", obx("scan", 2), obx("1234-5", 1), f"SPM|1|{reference}&LAB"),
        id=reference,
    )
    acks = [post(service, save(message)), post(service, save(message))]
    assert [(ack["MSA.F1"], ack["MSA.F2"], ack["MSH.F5"]) for ack in acks] == [
        ("AA", reference, "LIS")
    ] * 2
    assert "1234-5" in str(acks[0].segment("ERR"))
    assert len(service.history(service.settled(case["id"]), "result")) == 3
    assert post(service, save(message.replace("|61|", "|62|")))["MSA.F1"] == "AE"
    assert service.settled(case["id"])["values"] == {"age": 61, "iron": 9, "scan": 2}


def test_a_message_that_comes_early_waits_without_its_demographics(service, case):
    early = f"{case['reference']}|2"
    message = oru(
        "OBR|1|theirs|" + early.replace("|", "\\F\\"),
        obx("GLU", 99),
        obx("54125-0", "Quixote", "ST"),
        obx("age", "Quixote^Alonso", "XPN", "P"),
    )
    assert post(service, message)["MSA.F1"] == "AA"
    assert post(service, message.replace("ORU^R01", "ADT^A01"))["MSA.F1"] == "AR"
    assert (
        post(service, oru("OBR|1|other|" + early.replace("|", "\\F\\"), obx("iron", 9)))["MSA.F1"]
        == "AA"
    )
    assert service.open(case["problem"], reference=early)["values"] == {"iron": 9}
    assert not any(word in stored_text(service) for word in ("Quixote", "MRN55555", "15470929"))


@pytest.mark.parametrize(
    ("message", "code"),
    [
        (oru("OBR|1|x"), "AR"),
        ("hello", "AR"),
        ("", "AR"),
        (oru("OBR|1|x", obx("unused", 1)), "AE"),
        (oru(obx("age", 1)), "AE"),
    ],
)
def test_a_message_without_a_result_is_not_accepted_silently(service, case, message, code):
    assert post(service, message)["MSA.F1"] == code


def test_an_order_goes_out_as_oml_with_its_reference_as_text(service, name, coded_model):
    case = service.open(service.publish(name, coded_model), reference="a|b^c")
    (item,) = service.get("/hl7/orders", problem=name, test="glucose")["items"]
    message = hl7.parse(item["message"])
    assert [message[f] for f in ("MSH.F9.R1.C2", "ORC.F1", "OBR.F2", "OBR.F4", "SPM.F2")] == [
        "O21",
        "NW",
        item["order_id"],
        "2345-7",
        "a|b^c",
    ]
    service.act(case, "cancel", reason="lost")
    assert hl7.parse(service.http.get(f"/hl7/orders/{item['order_id']}").text)["ORC.F1"] == "CA"


def test_mllp_answers_each_frame_on_loopback(service, case):
    port = free_port()
    api = service.stack.service(
        "api-mllp", "api", "--port", str(free_port()), PROBEWISE_MLLP_PORT=str(port)
    )
    api.wait_until(lambda: free_port(port) is None)
    frames = [
        oru(f"OBR|1|{case['reference']}", obx("age", 61)),
        "noise",
        oru("NTE|" + "x" * 2_000_000),
    ]
    with (
        socket.create_connection(("127.0.0.1", port), timeout=60) as connection,
        connection.makefile("rb") as answers,
    ):
        assert {
            c.laddr.ip
            for c in psutil.Process(api.process.pid).net_connections()
            if c.laddr.port == port
        } == {"127.0.0.1"}
        connection.sendall(b"".join(b"\x0b" + frame.encode() + b"\x1c\r" for frame in frames))
        connection.shutdown(socket.SHUT_WR)
        acks = [
            hl7.parse(frame.strip("\x0b"))["MSA.F1"]
            for frame in answers.read().decode().split("\x1c\r")[:-1]
        ]
    api.reap(0)
    assert acks == ["AA", "AR", "AR"]
    assert service.history(service.settled(case["id"]), "result")[0]["actor"] == "mllp:LIS"


def test_any_bytes_get_an_ack(service, case):
    sound = oru(
        f"OBR|1|{case['reference']}|||||20300101",
        obx("GLU", "<^5", "SN", unit="mmol/L") + "|||20300101120000",
        obx("colour", "R^red", "CE"),
        id="ID",
    ).encode()
    pieces = st.binary(max_size=6) | st.sampled_from(
        [b"|", b"^", b"\\", b"\\X00\\", b"\r", b"~", b"9" * 400, b"\xed\xa0\x80"]
    )

    @settings(max_examples=250)
    @given(st.lists(st.tuples(st.integers(0, len(sound)), st.integers(0, 9), pieces), max_size=4))
    def fuzz(edits):
        message = sound
        for at, cut, piece in edits:
            message = message[:at] + piece + message[at + cut :]
        assert post(service, message.replace(b"|ID|", f"|{uuid4()}|".encode()))["MSA.F1"] in (
            "AA",
            "AE",
            "AR",
        )

    fuzz()
    assert service.settled(case["id"])["set_aside"] is None
