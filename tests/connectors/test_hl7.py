import socket
from uuid import uuid4

import hl7
import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from probewise.cli.stack.processes import free_port
from tests.connectors.conftest import stored_text
from tests.connectors.hl7 import message, obx, oru, post, segment, send, values_of
from tests.support.service import ROW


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
        obx("iron", 5) + "|||noon",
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
        "OBR|1|early-1|" + early.replace("|", "\\F\\"),
        obx("GLU", 99),
        obx("54125-0", "Quixote", "ST"),
        obx("age", "Quixote^Alonso", "XPN", "P"),
    )
    assert post(service, message)["MSA.F1"] == "AA"
    assert post(service, message.replace("ORU^R01", "ADT^A01"))["MSA.F1"] == "AR"
    assert (
        post(service, oru("OBR|1|early-2|" + early.replace("|", "\\F\\"), obx("iron", 9)))["MSA.F1"]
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


def test_one_order_id_with_the_values_of_all_orders_pays_for_all(service, case):
    segments = [obx(name, value, "ST") for name, value in ROW.items()]
    assert post(service, oru(f"OBR|1|{case['orders'][0]['id']}", *segments))["MSA.F1"] == "AA"
    done = service.settled(case["id"])
    assert (done["spent"], {order["status"] for order in done["orders"]}) == (
        "43.37",
        {"fulfilled"},
    )


def test_a_correction_without_a_time_of_its_own_replaces_the_final(service, case):
    obr = f"OBR|1|{case['reference']}|||||20200101080000"
    post(service, oru(obr, obx("iron", 1.1) + "|||20200101103000"))
    post(service, oru(obr, obx("iron", 11, status="C")))
    assert values_of(service, case) == [{"iron": 11}]


def test_withdrawing_an_earlier_value_leaves_the_retest(service, case):
    for value in (50, 52):
        send(service, case, obx("age", value))
    assert send(service, case, obx("age", 50, status="W")) == ("AA", {"age": 52})


def test_an_ambiguous_message_can_be_sent_again_for_each_problem(service, case, problem):
    namesake = service.open(problem, reference=case["reference"])
    message = oru(f"OBR|1|{case['reference']}", obx("age", 61))

    def held():
        return [each for each in service.held() if each["reference"] == case["reference"]]

    assert [post(service, message)["MSA.F1"] for _ in range(2)] == ["AE", "AE"]
    assert len(held()) == 1
    assert post(service, message, problem=case["problem"])["MSA.F1"] == "AA"
    assert (values_of(service, case, namesake), held()) == ([{"age": 61}, {}], [])
    with service.http_as(service.key("instrument", problems=[problem])) as limited:
        assert post(service, message, limited)["MSA.F1"] == "AA"
    assert values_of(service, namesake) == [{"age": 61}]


def test_one_early_message_waits_for_each_problem_that_it_is_sent_for(service, case, problem):
    early, problems = f"{case['reference']}-2", (case["problem"], problem)
    message = oru(f"OBR|1|{early}", obx("age", 61))
    assert {post(service, message, problem=each)["MSA.F1"] for each in problems * 2} == {"AA"}
    assert [service.open(each, reference=early)["values"] for each in problems] == [{"age": 61}] * 2
    assert post(service, message, problem=problem)["MSA.F1"] == "AA"


def test_an_id_may_come_again_from_a_restarted_counter_or_from_another_key(service, case):
    other = service.open(case["problem"], reference=f"{case['reference']}-2")

    def result(case, age, http=None, **header):
        message = oru(f"OBR|1|{case['reference']}", obx("age", age), id="1", **header)
        return post(service, message, http)["MSA.F1"], values_of(service, case)[0]["age"]

    assert result(case, 61) == ("AA", 61)
    assert result(other, 62) == ("AA", 62)
    assert result(case, 63, sent="20300102120000+0100") == ("AA", 63)
    with service.http_as(service.key("instrument")) as another_sender:
        assert result(case, 64, another_sender) == ("AA", 64)


def test_the_held_part_of_a_message_counts_when_it_is_sent_again_and_has_become_usable(
    service, case
):
    message = oru(f"OBR|1|{case['reference']}", obx("age", 61), obx("GLU", 90, unit="mg%%"))
    assert [post(service, message)["MSA.F1"] for _ in range(2)] == ["AE", "AE"]
    assert len(service.held(problem=case["problem"])) == 1
    service.amend(case["problem"], unit_aliases={"mg%%": "mg/dL"})
    assert post(service, message)["MSA.F1"] == "AA"
    assert values_of(service, case) == [{"age": 61, "glucose": 90}]
    assert (len(service.history(case, "result")), service.held(problem=case["problem"])) == (2, [])


@pytest.mark.parametrize(
    "segments",
    [
        ("OBR|1|{order}", "OBX", "SPM|1|{other}"),
        ("OBR|1|{order}", "OBX", "SPM|1|{unopened}"),
        ("OBR|1|{order}", "OBX", "SPM|1|^{other}"),
        ("OBR|1|{order}|{other}", "OBX"),
        ("ORC|RE|{other_order}", "OBR|1|{order}", "OBX"),
        ("OBR|1||{own}", "OBX", "SPM|1|{unopened}"),
        ("OBR|1||{own}", "OBX", "SAC|||{other}"),
        ("SPM|1|{unopened}", "OBR|1||{own}", "OBX"),
    ],
)
def test_names_that_disagree_are_held_until_a_person_names_the_case(service, case, segments):
    other = service.open(case["problem"], reference=f"{case['reference']}-2")
    names = {
        "order": case["orders"][0]["id"],
        "own": case["reference"],
        "other": other["reference"],
        "other_order": other["orders"][0]["id"],
        "unopened": f"{case['reference']}-3",
    }
    filled = [obx("age", 61) if each == "OBX" else each.format(**names) for each in segments]
    assert post(service, oru(*filled))["MSA.F1"] == "AE"
    assert values_of(service, case, other) == [{}, {}]
    (held,) = service.held(problem=case["problem"])
    observations = [each | {"order_id": None} for each in held["message"]["observations"]]
    repaired = {"case_id": other["id"], "observations": observations}
    service.post(f"/v1/held/{held['id']}/resubmit", message=repaired)
    assert values_of(service, case, other) == [{}, {"age": 61}]


def test_beside_our_order_id_the_labs_own_names_mean_nothing(service, case):
    obr = f"OBR|1|{case['orders'][0]['id']}|run-5"
    message = oru(obr, obx("age", 61), "SPM|1|^tube-7", "SAC|||rack-9")
    assert (post(service, message)["MSA.F1"], values_of(service, case)) == ("AA", [{"age": 61}])


def test_a_problem_whose_references_are_order_numbers_can_ignore_specimens(service, case):
    service.amend(case["problem"], match_by=["order"])
    message = oru(f"OBR|1||{case['reference']}", obx("age", 61), "SPM|1|tube-7")
    assert (post(service, message)["MSA.F1"], values_of(service, case)) == ("AA", [{"age": 61}])


@pytest.mark.parametrize("processing", ["T", "D", "T^T"])
def test_a_training_or_debugging_message_changes_no_case(service, case, processing):
    ack = post(service, oru(f"OBR|1|{case['reference']}", obx("age", 61), processing=processing))
    assert (ack["MSA.F1"], "MSH-11" in ack["MSA.F3"]) == ("AR", True)
    assert values_of(service, case) == [{}]


def test_an_order_goes_out_as_oml_with_its_reference_as_text(service, name, coded_model):
    case = service.open(service.publish(name, coded_model), reference="a|b^c")
    (item,) = service.get("/hl7/orders", problem=name, test="glucose")["items"]
    message = hl7.parse(item["message"])
    assert [message[f] for f in ("MSH.F9.R1.C2", "ORC.F1", "OBR.F2", "OBR.F4", "SPM.F2")] == [
        "O21",
        "NW",
        item["short_id"],
        "2345-7",
        "a|b^c",
    ]
    service.act(case, "cancel", reason="lost")
    assert hl7.parse(service.http.get(f"/hl7/orders/{item['order_id']}").text)["ORC.F1"] == "CA"


def test_a_references_control_characters_go_out_escaped_and_its_result_finds_the_case(
    service, problem
):
    case = service.open(problem, reference="a\x85b\u2028c\u202ed\x9be")
    (item,) = service.get("/hl7/orders", problem=problem, test="age")["items"]
    specimen = item["message"].split("\r")[3]
    assert item["message"].replace("\r", "").isprintable()
    assert specimen.startswith(r"SPM|1|a\XC285\b\XE280A8\c\XE280AE\d\XC29B\e|")
    answer = oru(f"OBR|1|{item['short_id']}", obx("age", 61), specimen, charset="UNICODE UTF-8")
    assert (post(service, answer)["MSA.F1"], values_of(service, case)) == ("AA", [{"age": 61}])


@pytest.mark.slow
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


@pytest.mark.slow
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


def test_a_patients_number_finds_no_case(service, problem):
    case = service.open(problem, reference="MRN55555")  # which every message has in PID-3
    post(service, oru("OBR|1|unknown", obx("iron", 5)), problem=problem)
    assert service.settled(case["id"])["values"] == {}


def test_two_values_of_one_test_count_only_if_a_time_tells_their_turn(service, case):
    assert send(service, case, obx("iron", 5), obx("iron", 6)) == ("AE", {})
    runs = [
        segment("OBX", f2="NM", f3="age", f5=age, f11="F", f14="202001010800", f19=analysed)
        for age, analysed in (("62", "202001011100"), ("61", "202001011000"))
    ]
    assert send(service, case, *runs) == ("AA", {"age": 62})


def test_a_piece_of_a_longer_message_is_rejected(service, case):
    ack = post(service, oru(f"OBR|1|{case['reference']}", obx("iron", 5), "DSC|next"))
    assert (ack["MSA.F1"], "DSC" in ack["MSA.F3"], values_of(service, case)) == ("AR", True, [{}])


def test_the_ack_names_an_encoding_that_was_guessed(service, case):
    sent = oru(f"OBR|1|{case['reference']}", obx("colour", "jaune pâle", "ST"))
    assert "read as utf-8" in service.http.post("/hl7", content=sent.encode()).text
    assert values_of(service, case) == [{"colour": "jaune pâle"}]


def test_a_refusal_that_comes_as_a_message_of_its_own_ends_the_order_uncharged(service, case):
    ids = {order["test"]: order["short_id"] for order in case["orders"]}
    control_id = hl7.parse(service.http.get(f"/hl7/orders/{ids['scan']}").text)["MSH.F10"]
    for sent in (
        message("ORL^O22", "MSA|AA|1|Quixote", f"ORC|UA|{ids['iron']}", f"ORC|OK|{ids['colour']}"),
        message("ORR^O02", "MSA|AA|2", f"ORC|UA|{ids['iron']}"),
        message("ORM^O01", f"ORC|UA|{ids['age']}"),
        message("ACK^O21", f"MSA|AE|{control_id}"),
    ):
        assert service.http.post("/hl7", content=sent).is_success
    now = service.settled(case["id"])
    still_open = {order["test"] for order in now["orders"] if order["status"] == "open"}
    assert (still_open, now["spent"], now["values"]) == ({"colour", "glucose"}, "0.00", {})
    assert len(service.history(case, "order.refused")) == 3
    counted = f'probewise_orders_refused_total{{problem="{case["problem"]}",test="iron"}} 1.0'
    assert counted in service.http.get("/metrics").text


def test_a_coded_value_whose_code_and_text_disagree_is_held(service, case):
    assert send(service, case, obx("colour", "371240000^Green^SCT", "CWE")) == ("AE", {})
