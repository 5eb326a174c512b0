"""A lab system that speaks only MLLP, played by a server that the tests start on loopback."""

import socket
import threading
from socketserver import BaseRequestHandler, ThreadingTCPServer

import hl7
import pytest

from probewise.cli.stack.processes import free_port
from tests.conftest import own_service
from tests.connectors.hl7 import message, obx, oru, valid
from tests.support.service import ROW, until

pytestmark = pytest.mark.slow


def read_frame(connection):
    frame = b""
    while not frame.endswith(b"\x1c\r") and (piece := connection.recv(4096)):
        frame += piece
    return frame.strip(b"\x0b\x1c\r").decode()


class LabSystem(BaseRequestHandler):
    """Gives the answers in its script for a problem, and then AA. "AA UA" is an ORL."""

    def handle(self):
        text = read_frame(self.request)
        received = hl7.parse(text)
        self.server.received.setdefault(received["MSH.F4"], []).append(text)
        script = self.server.scripts.get(received["MSH.F4"])
        code = script.pop(0) if script else "AA"
        for answer in [] if code == "hang up" else code.split(" then "):
            code, _, control = answer.partition(" ")
            kind, rest = ("ORL^O22", f"\rORC|{control}|1") if control else ("ACK", "")
            msa = f"MSA|{code}|{received['MSH.F10']}|why"
            ack = f"MSH|^~\\&|LIS||||20300101||{kind}|1|P|2.5.1\r{msa}{rest}"
            self.request.sendall(b"\x0b" + ack.encode() + b"\x1c\r")


@pytest.fixture(scope="module")
def lab():
    with ThreadingTCPServer(("127.0.0.1", 0), LabSystem) as server:
        server.received, server.scripts = {}, {}
        server.url, server.our_port = f"mllp://127.0.0.1:{server.server_address[1]}", free_port()
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def service(lab):
    with own_service(PROBEWISE_WEBHOOK_ALLOW=lab.url, PROBEWISE_MLLP_PORT=str(lab.our_port)) as own:
        yield own


@pytest.fixture
def subscription(service, lab, name):
    service.publish(name)
    return service.post("/v1/webhooks", url=f"{lab.url}?application=LIS", problems=[name])


def tell(lab, text):
    with socket.create_connection(("127.0.0.1", lab.our_port), timeout=60) as connection:
        connection.sendall(b"\x0b" + text.encode() + b"\x1c\r")
        return hl7.parse(read_frame(connection))["MSA.F1"]


def received(lab, problem, count):
    until(lambda: len(lab.received.get(problem, ())) >= count)
    return list(map(valid, lab.received[problem]))


def test_a_case_goes_from_its_order_to_its_label_without_http(lab, subscription, name):
    request = message("OML^O21", "ORC|NW|7", f"OBR|1|7||{name}", f"SPM|1|{name}", acks="AL|NE")
    assert tell(lab, request) == "CA"
    for order in received(lab, name, len(ROW)):
        assert (order["MSH.F5"], order["ORC.F1"], order["SPM.F2"]) == ("LIS", "NW", name)
        test = order["OBR.F4"]
        assert tell(lab, oru(f"OBR|1|{order['ORC.F2']}", obx(test, ROW[test], "ST"))) == "AA"
    report = received(lab, name, len(ROW) + 1)[-1]
    assert [report[field] for field in ("MSH.F9", "OBR.F2", "OBX.F5", "OBX.F11")] == [
        "ORU",
        name,
        "sick",
        "F",
    ]

    changes = obx("scan", -3, status="C"), obx("glucose", 80, status="C")
    tell(lab, oru(f"OBR|1|{name}", *changes))
    report = received(lab, name, len(ROW) + 2)[-1]
    assert (report["OBX.F5"], report["OBX.F11"]) == ("well", "C")


def test_messages_are_retried_in_order_and_logged(service, lab, subscription, name):
    lab.scripts[name] = ["hang up", "AR", "AA", "AE"]
    case = service.open(name)
    received(lab, name, len(ROW) + 3)
    service.act(case, "cancel", reason="spilt")
    sent = [(each["ORC.F1"], each["ORC.F2"]) for each in received(lab, name, 2 * len(ROW) + 2)]
    ids = [order["short_id"] for order in case["orders"]]
    ended = [ids[1], ids[0], *ids[2:]]  # the refused one first
    assert sent == [("NW", id) for id in ids[:1] * 2 + ids] + [("CA", id) for id in ended]
    assert len(set(lab.received[name][:3])) == 1  # so the lab can tell a repeat
    first, second, *_ = service.get(f"/v1/webhooks/{subscription['id']}/deliveries")["items"]
    assert [line.split(" ", 1)[1] for line in first["attempts"]] == [
        "IncompleteReadError",
        "ACK AR The lab system answered with MSA-1 AR.",  # not its free text
        "ACK AA",
    ]
    assert (first["status"], second["status"]) == ("delivered", "failed")


def test_an_order_that_the_lab_refuses_ends_uncharged_and_the_case_goes_on(
    service, lab, subscription, name
):
    lab.scripts[name] = ["AA UA", "AE", "CA then AA UA", "AA OK"]
    case = service.open(name)
    until(lambda: len(service.history(case, "order.refused")) == 3)
    refusals = service.history(case, "order.refused")
    assert [(each["actor"], each["data"]["reason"]) for each in refusals] == [
        ("mllp:LIS", f"The lab system answered with {mark}.")
        for mark in ("ORC-1 UA", "MSA-1 AE", "ORC-1 UA")
    ]
    case = service.settled(case["id"])
    assert [order["status"] for order in case["orders"]] == ["cancelled"] * 3 + ["open"] * 2
    assert case["spent"] == "0.00"
    assert service.finish(case)["status"] in ("labelled", "referred")
    assert service.command("audit", "verify").returncode == 0


def test_a_peer_must_be_on_the_allow_list(service, lab):
    refused = service.http.post("/v1/webhooks", json={"url": f"mllp://127.0.0.1:{lab.our_port}"})
    assert (refused.status_code, "PROBEWISE_WEBHOOK_ALLOW" in refused.text) == (422, True)


def reports(lab, problem, count):
    return [(each["OBX.F5"], each["OBX.F11"]) for each in received(lab, problem, count)]


def test_a_retry_does_not_send_a_label_after_its_correction(service, lab, subscription, name):
    def log():
        found = service.get(f"/v1/webhooks/{subscription['id']}/deliveries")["items"]
        return [each["status"] for each in found]

    lab.scripts[name] = ["AE", "AE"]
    corrected, _ = (service.open(name, values=ROW) for _ in range(2))
    service.act(corrected, "label", label="well", reason="seen")
    until(lambda: log() == ["failed", "failed", "delivered"])
    service.post(f"/v1/webhooks/{subscription['id']}/retry")
    until(lambda: log() == ["delivered"] * 3)
    assert reports(lab, name, 4) == [("sick", "F"), ("sick", "F"), ("well", "C"), ("sick", "F")]
    assert lab.received[name][3] == lab.received[name][1]  # the other case's


def test_the_lab_is_told_when_a_label_or_a_referral_no_longer_stands(
    service, lab, subscription, name
):
    service.act(service.open(name, values=ROW), "cancel", reason="wrong patient")
    reworked = service.open(name, reference="again", values=ROW)
    service.amend(name, mode="refer-everything")
    rework = service.open(name, reference="again", supersedes=reworked["id"])
    service.act(rework, "cancel", reason="spilt")
    assert reports(lab, name, 6) == [
        *[("sick", "F"), ("sick", "W")] * 2,
        ("", "I"),
        ("", "X"),
    ]
