"""Reads an ORU^R01. Only MSH, ORC, OBR, OBX, SPM and SAC are looked at."""

from datetime import UTC, datetime, tzinfo

from probewise.cases.inputs import ResultStatus
from probewise.connectors.delivery import Part
from probewise.connectors.hl7.syntax import Segment, moment
from probewise.errors import InputError
from probewise.intake.coded import Observation
from probewise.wording import quoted

_STATUSES: dict[str, ResultStatus] = {
    **dict.fromkeys("PIRS", "preliminary"),
    "F": "final",
    "C": "corrected",
    "X": "unobtainable",
    **dict.fromkeys("WD", "withdrawn"),
}


def parts_of(segments: list[Segment]) -> list[Part]:
    """One for each OBR group with an OBX."""
    header, *body = segments
    if header.components(9)[:2] != ["ORU", "R01"]:
        raise InputError("only ORU^R01 is supported", field="MSH-9")
    if not header.get(10):
        raise InputError("the message control id is missing", field="MSH-10")
    sent = moment(header.get(7))
    zone = (sent and sent.tzinfo) or UTC
    parts = [Part([], [])]
    placed: list[str] = []
    collected = None
    for segment in body:
        match segment.name:
            case "MSH":
                raise InputError("send one message at a time")
            case "ORC":
                placed = [segment.get(2), segment.get(3)]
            case "OBR":
                parts.append(Part([segment.get(2), segment.get(3), *placed], []))
                placed, collected = [], moment(segment.get(7), zone)
            case "SPM":
                parts[-1].names += segment.components(2)[:2]
            case "SAC":
                parts[-1].names.append(segment.get(3))
            case "OBX":
                parts[-1].observations.append(_observation(segment, collected, zone))
    parts = [part for part in parts if part.observations]
    if not parts:
        raise InputError("no OBX segment was found")
    for number, part in enumerate(parts):
        part.identity = "hl7", header.raw(3), header.raw(4), header.get(10), str(number)
    return parts


def _observation(obx: Segment, collected: datetime | None, zone: tzinfo) -> Observation:
    status = _STATUSES.get(obx.get(11).upper())
    observation = Observation(
        codes=[code for code in (obx.get(3), obx.get(3, 4)) if code] or [obx.get(3, 2)],
        unit=obx.get(6) or obx.get(6, 2) or None,
        status=status or "preliminary",
        observed_at=moment(obx.get(14), zone) or collected,
        instrument=obx.get(18) or None,
    )
    if status not in ("unobtainable", "withdrawn") and any(obx.components(5)):
        _read_value(obx, observation)
    if status is None:
        observation.unusable = (
            f"the status in OBX-11 is {quoted(obx.get(11))}, not one of P, I, F, C, X, W and D"
        )
    elif obx.get(14) and not moment(obx.get(14)):
        observation.unusable = "OBX-14 is not a time"
    return observation


def _read_value(obx: Segment, observation: Observation) -> None:
    kind, parts = obx.get(2).upper(), obx.components(5)
    if kind in ("CE", "CWE", "CNE"):
        observation.value, *observation.synonyms = [
            obx.get(5, n) for n in (1, 4, 2, 5) if obx.get(5, n)
        ] or [""]
    elif kind == "SN":
        observation.value = "".join(parts)
        if parts[0] not in ("", "=", "<", ">", "<=", ">=") or any(parts[2:]):
            observation.unusable = f"{quoted('^'.join(parts))} is neither a number nor a bound"
    elif kind in ("NM", "ST", "TX", "ID", "IS"):
        observation.value = "^".join(parts).rstrip("^")
    else:  # such as a name or an address, which must not be kept
        observation.unusable = f"the value type {quoted(kind)} is not supported"
    if obx.repeats(5):
        observation.unusable = "OBX-5 holds more than one value"
