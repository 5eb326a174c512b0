"""Writes HL7 messages as a lab system would, and checks ours with hl7apy."""

from uuid import uuid4

import hl7
from hl7apy.consts import VALIDATION_LEVEL
from hl7apy.core import Message
from hl7apy.parser import parse_message, parse_segments

PERSON = "PID|1||MRN55555||Quixote^Alonso||15470929|M"


def message(
    kind,
    *segments,
    id=None,
    sent="20300101120000+0100",
    processing="P",
    version="2.5.1",
    acks="|",
    charset="",
):
    """`acks` is MSH-15 and MSH-16."""
    about = f"{kind}|{id or uuid4().hex[:20]}|{processing}|{version}|||{acks}||{charset}"
    header = f"MSH|^~\\&|LIS|LAB|PW||{sent}||{about}".rstrip("|")
    return "\r".join([header, PERSON, *segments]) + "\r"


def oru(*segments, **header):
    return message("ORU^R01^ORU_R01", *segments, **header)


def obx(code, value, kind="NM", status="F", unit="", sub_id=""):
    return f"OBX|1|{kind}|{code}|{sub_id}|{value}|{unit}|||||{status}"


def post(service, message, http=None, **params):
    answer = (http or service.http).post("/hl7", content=message, params=params)
    assert answer.status_code < 500
    return hl7.parse(answer.text)


def send(service, case, *segments):
    ack = post(service, oru(f"OBR|1|{case['reference']}", *segments))
    return ack["MSA.F1"], service.settled(case["id"])["values"]


def values_of(service, *cases):
    return [service.settled(case["id"])["values"] for case in cases]


def valid(text):
    parsed, strict = hl7.parse(text), {"validation_level": VALIDATION_LEVEL.STRICT}
    if (version := parsed["MSH.F12"]) < "2.3.1":  # MSH-9 has no place for the structure's name
        checked = Message(parsed["MSH.F9"], version=version, **strict)
        checked.children = parse_segments(text, version=version, **strict)
    else:
        checked = parse_message(text, **strict)
    assert checked.validate()
    return parsed


def segment(name, **fields):
    """`f5="x"` sets field 5."""
    by_number = {int(key[1:]): text for key, text in fields.items()}
    return "|".join([name, *(by_number.get(n, "") for n in range(1, max(by_number) + 1))])
