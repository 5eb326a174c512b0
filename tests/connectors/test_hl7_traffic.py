"""What analysers and lab systems send besides a plain ORU^R01, and the ACKs that they expect."""

import re

import pytest

from tests.connectors.hl7 import message, obx, oru, post, send, valid, values_of

pytestmark = pytest.mark.slow


def acks_in(answer):
    return re.findall(r"MSA\|(\w+)", answer.text)


def statuses(service, case):
    return {order["test"]: order["status"] for order in service.settled(case["id"])["orders"]}


@pytest.fixture
def other(service, case):
    return service.open(case["problem"], reference=f"{case['reference']}-2")


@pytest.mark.parametrize(
    ("kind", "layout"),
    [
        ("OUL^R22", "SPM-A OBR ORC age OBR iron SPM-B OBR ORC scan"),
        ("OUL^R22", "SPM SAC-A OBR age OBR iron SPM SAC-B OBR scan"),
        ("OUL^R23", "SPM-A SAC OBR ORC age SAC OBR iron SPM-B SAC OBR scan"),
        ("OUL^R24", "OBR ORC SPM-A age iron OBR SPM-B SAC scan"),
        ("ORU^R01", "ORC OBR age iron SPM-A ORC OBR scan SPM-B"),
        ("ORU^R30", "ORC OBR age iron SPM-A ORC OBR scan SPM-B"),
    ],
)
def test_each_value_goes_to_the_specimen_that_its_structure_gives_it(
    service, case, other, kind, layout
):
    a, b = case["reference"], other["reference"]
    segments = {
        **{"SPM": "SPM|1", "SPM-A": f"SPM|1|{a}", "SPM-B": f"SPM|2|{b}"},
        **{"SAC": "SAC|", "SAC-A": f"SAC|||{a}", "SAC-B": f"SAC|||{b}"},
        **{"OBR": "OBR|1|||panel", "ORC": "ORC|SC"},
        **{"age": obx("age", 61), "iron": obx("iron", 9), "scan": obx("scan", 2)},
    }
    assert post(service, message(kind, *map(segments.get, layout.split())))["MSA.F1"] == "AA"
    assert values_of(service, case, other) == [{"age": 61, "iron": 9}, {"scan": 2}]


def test_a_control_that_bears_a_samples_name_changes_no_case(service, case):
    control = f"SPM|1|{case['reference']}|||||||||Q"
    ack = post(service, message("OUL^R22", control, "OBR|1", obx("age", 61)))
    assert (ack["MSA.F1"], "SPM-11" in str(ack), values_of(service, case)) == ("AA", True, [{}])


@pytest.mark.parametrize(
    "wrapping",
    [
        "{}{}{}",
        "FHS|^~\\&|LIS\nBHS|^~\\&|LIS\n{}{}{}BTS|3\nFTS|1\n",
        "\x0b{}\x1c\r\x0b{}\x1c\r\x0b{}\x1c\r",
    ],
)
def test_each_of_several_messages_is_taken_and_answered(service, case, other, wrapping):
    body = wrapping.format(
        oru(f"OBR|1|{case['reference']}", obx("age", 61), id="one"),
        message("ADT^A01", id="two"),
        oru(f"OBR|1|{other['reference']}", obx("age", 62), id="three"),
    )
    answer = service.http.post("/hl7", content=body).text
    assert re.findall(r"MSA\|(\w+\|\w+)", answer) == ["AA|one", "AR|two", "AA|three"]
    assert answer.startswith("FHS") == answer.endswith("BTS|3\rFTS|1\r") == body.startswith("FHS")
    assert values_of(service, case, other) == [{"age": 61}, {"age": 62}]


def test_a_batch_that_lacks_a_message_is_refused_whole(service, case):
    body = "BHS|^~\\&|LIS\r" + oru(f"OBR|1|{case['reference']}", obx("age", 61)) + "BTS|2"
    answer = service.http.post("/hl7", content=body)
    assert (acks_in(answer), "BTS-1" in answer.text, values_of(service, case)) == (
        ["AR"],
        True,
        [{}],
    )


def test_acks_follow_msh_15_and_msh_16(service, case):
    def answers(acks):
        obr = f"OBR|1|{case['reference']}"
        sound, held = (oru(obr, obx("age", value, "ST"), acks=acks) for value in (61, "old"))
        bodies = sound, held, message("ADT^A01", acks=acks)
        return " / ".join(" ".join(acks_in(service.http.post("/hl7", content=b))) for b in bodies)

    expected = {
        "|": "AA / AE / AR",
        "AL|NE": "CA / CE / CR",
        "AL|AL": "CA AA / CA AE / CR",
        "NE|AL": "AA / AE / AR",
        "AL|ER": "CA / CA AE / CR",
        "ER|NE": " / CE / CR",
        "NE|NE": " / AE / AR",  # over HTTP, silence would mean success
    }
    assert {acks: answers(acks) for acks in expected} == expected


@pytest.mark.parametrize(
    "version", ["2.2", "2.3", "2.3.1", "2.4", "2.5", "2.5.1", "2.6", "2.7", "2.8"]
)
def test_an_ack_is_valid_in_the_senders_version(service, case, version):
    for value, code in ((61, "AA"), ("old", "AE")):
        sent = message(
            "ORU^R01", f"OBR|1|{case['reference']}", obx("age", value), obx("x", 1), version=version
        )
        ack = valid(service.http.post("/hl7", content=sent).text)
        assert (ack["MSA.F1"], ack["MSH.F12"]) == (code, version)


def test_an_error_has_its_code_of_table_0357(service, case):
    obr = f"OBR|1|{case['reference']}"
    post(service, oru(obr, obx("iron", 1), id="used"))
    sent = {
        "100": oru(obr),
        "101": oru(obr, obx("age", 1), id="|").replace("|||P", "||P"),
        "102": oru(obr, obx("age", "old")),
        "103": oru(obr, obx("colour", "plaid", "ST")),
        "200": message("ADT^A01"),
        "201": message("ORU^R99", obr, obx("age", 1)),
        "202": oru(obr, obx("age", 1), processing="T"),
        "204": oru(f"OBR|1|{case['id']}.999", obx("age", 1)),
        "205": oru(obr, obx("iron", 2), id="used"),
    }
    assert [post(service, each)["ERR.F3.R1.C1"] for each in sent.values()] == list(sent)


@pytest.mark.parametrize(
    ("charset", "codec", "letters"),
    [
        ("8859/2", "iso8859-2", "Łódź"),
        ("8859/5", "iso8859-5", "Омск"),
        ("8859/15", "iso8859-15", "œ€"),
        ("UNICODE UTF-8", "utf-8", "Łódź"),
        ("UNICODE UTF-16", "utf-16", "Łódź"),
        ("GB 18030-2000", "gb18030", "样本"),
        ("BIG-5", "big5", "四會"),  # their second bytes are the field separator
    ],
)
def test_msh_18_says_how_to_read_the_letters(service, case, charset, codec, letters):
    named = service.open(case["problem"], reference=case["reference"] + letters)
    sent = oru(f"OBR|1|{named['reference']}", obx("age", 61), charset=charset).encode(codec)
    assert (post(service, sent)["MSA.F1"], values_of(service, named)) == ("AA", [{"age": 61}])


@pytest.mark.parametrize("charset", ["EBCDIC", "UNICODE UTF-8"])
def test_a_name_that_cannot_be_read_is_refused(service, case, charset):
    ack = post(service, oru("OBR|1|Å-1", obx("age", 61), charset=charset).encode("latin-1"))
    assert (ack["MSA.F1"], "MSH-18" in ack["MSA.F3"]) == ("AR", True)


def test_an_order_answers_to_an_id_that_fits_obr_2(service, case):
    orders = {order["test"]: order["short_id"] for order in case["orders"]}
    assert {len(id) for id in orders.values()} == {22}
    post(service, oru(f"OBR|1|{orders['age']}", obx("age", 61)))
    service.post("/v1/results", items=[{"order_id": orders["iron"].lower(), "values": {"iron": 9}}])
    assert values_of(service, case) == [{"age": 61, "iron": 9}]
    assert valid(service.http.get(f"/hl7/orders/{orders['scan']}").text)["ORC.F2"] == orders["scan"]


@pytest.mark.parametrize(
    ("kind", "segments"),
    [
        ("ORU^R01", ["OBR|1|{id}" + "|" * 23 + "X"]),
        ("ORU^R01", ["OBR|1|{sample}||iron" + "|" * 21 + "X"]),
        ("ORU^R01", ["ORC|OC|{id}", "OBR|1"]),
        ("OUL^R22", ["SPM|1|{sample}", "OBR|1|{id}", "ORC|SC||||CA"]),
        ("ORM^O01", ["ORC|CA|{id}"]),
        ("OML^O21", ["ORC|DC|{id}", "OBR|1|{id}"]),
    ],
)
def test_an_order_that_the_lab_cancels_is_closed_as_unobtainable(service, case, kind, segments):
    (id,) = (order["short_id"] for order in case["orders"] if order["test"] == "iron")
    filled = [each.format(id=id, sample=case["reference"]) for each in segments]
    assert [post(service, message(kind, *filled))["MSA.F1"] for _ in range(2)] == ["AA", "AA"]
    assert values_of(service, case) == [{"iron": None}]
    assert [test for test, status in statuses(service, case).items() if status != "open"] == [
        "iron"
    ]


def test_a_cancellation_leaves_a_value_that_has_come(service, case):
    send(service, case, obx("iron", 9))
    post(service, oru(f"OBR|1|{case['reference']}||iron" + "|" * 21 + "X"))
    assert values_of(service, case) == [{"iron": 9}]


@pytest.mark.parametrize(
    ("steps", "code", "values"),
    [
        ([(5, "P"), ("", "U")], "AA", {"iron": 5}),
        ([(5, "P"), (6, "U")], "AA", {"iron": 6}),
        ([("", "U")], "AE", {}),
        ([(5, "N"), (5, "O")], "AA", {}),
        ([(5, "F"), (6, "A")], "AA", {"iron": 6}),
        ([(5, "F"), (5, "B"), ("", "V")], "AA", {"iron": 5}),
    ],
)
def test_the_rarer_statuses_mean_what_table_0085_says(service, case, steps, code, values):
    for value, status in steps:
        answer = send(service, case, obx("iron", value, status=status), obx("age", 1, status="P"))
    assert answer == (code, values)
    assert not any(each["data"]["retest"] for each in service.history(case, "result"))


def test_two_sub_ids_are_no_retest(service, case):
    alike = [obx("iron", 5, sub_id=n) for n in (1, 2)]
    assert send(service, case, *alike) == ("AA", {"iron": 5})
    unlike = [obx("age", 60 + n, sub_id=n) for n in (1, 2)]
    assert send(service, case, *unlike) == ("AE", {"iron": 5})
    assert len(service.history(case, "result")) == 1


def test_an_unfiltered_feed_may_send_other_tests(service, case):
    sent = oru(f"OBR|1|{case['reference']}", obx("zinc", 1))
    order = message("OML^O21", "ORC|NW|P-1", "OBR|1|P-1||zinc")
    codes = [
        post(service, each, problem=case["problem"], unfiltered=True)["MSA.F1"]
        for each in (sent, order)
    ]
    assert (post(service, sent)["MSA.F1"], codes) == ("AE", ["AA", "AA"])
    assert len(service.get("/v1/cases", problem=case["problem"])["items"]) == 1


@pytest.mark.parametrize("kind", ["OML^O21", "ORM^O01"])
def test_an_order_opens_one_case_with_what_is_known_and_its_cancellation_ends_it(
    service, problem, kind
):
    def order(control, *more):
        return message(kind, f"ORC|{control}|{problem}-1", f"OBR|1|{problem}-1||{problem}", *more)

    placed = order("NW", obx("age", 61, status="O"))
    assert [post(service, each)["MSA.F1"] for each in (placed, placed, order("NW"))] == ["AA"] * 3
    (case,) = service.get("/v1/cases", problem=problem)["items"]
    case = service.settled(case["id"])
    assert (case["reference"], case["values"]) == (f"{problem}-1", {"age": 61})
    assert "age" not in statuses(service, case)
    with service.http_as(service.key("instrument")) as analyser:
        assert post(service, order("CA"), analyser)["MSA.F1"] == "AE"
    assert post(service, order("CA"))["MSA.F1"] == "AA"
    assert service.settled(case["id"])["status"] == "cancelled"
