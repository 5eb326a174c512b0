"""Reads an ORU^R01. Only MSH, ORC, OBR, OBX, SPM and SAC are looked at."""

from dataclasses import dataclass, field
from datetime import UTC, datetime, tzinfo

from probewise.cases.events import ResultStatus
from probewise.connectors.delivery import Group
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


@dataclass
class _ObrGroup:
    order_numbers: list[str] = field(default_factory=list)
    placer_specimens: list[str] = field(default_factory=list)  # as whoever ordered calls them
    filler_specimens: list[str] = field(default_factory=list)  # as the lab does
    observations: list[Observation] = field(default_factory=list)


def groups_of(segments: list[Segment], processing_id: str) -> list[Group]:
    """One for each OBR group with an OBX."""
    header, *body = segments
    _check_header(header, processing_id)
    sent = moment(header.get(7))
    read = [each for each in _read_groups(body, (sent and sent.tzinfo) or UTC) if each.observations]
    if not read:
        raise InputError("no OBX segment was found")
    # MSH-7 is part of it, since a sender's counter for MSH-10 may start again.
    identity = "hl7", header.raw(3), header.raw(4), header.get(7), header.get(10)
    return [
        Group(
            observations=group.observations,
            names={
                "specimen": [*group.placer_specimens, *group.filler_specimens],
                "order": group.order_numbers,
            },
            specimen_is_senders_own=not any(group.placer_specimens),
            identity=(*identity, str(number)),
        )
        for number, group in enumerate(read)
    ]


def _check_header(header: Segment, processing_id: str) -> None:
    if header.components(9)[:2] != ["ORU", "R01"]:
        raise InputError("only ORU^R01 is supported", field="MSH-9")
    if not header.get(10):
        raise InputError("the message control id is missing", field="MSH-10")
    if (header.get(11).upper() or "P") != processing_id:
        raise InputError(
            f"is {quoted(header.get(11))}, and this service takes only {processing_id} "
            "(PROBEWISE_HL7_PROCESSING_ID)",
            field="MSH-11",
        )


def _read_groups(body: list[Segment], zone: tzinfo) -> list[_ObrGroup]:
    groups = [_ObrGroup()]  # a specimen may come before the first OBR
    from_orc: list[str] = []
    collected = None
    for segment in body:
        match segment.name:
            case "MSH":
                raise InputError("send one message at a time")
            case "ORC":
                from_orc = [segment.get(2), segment.get(3)]
            case "OBR":
                if groups[-1].order_numbers or groups[-1].observations:
                    groups.append(_ObrGroup())
                groups[-1].order_numbers += [segment.get(2), segment.get(3), *from_orc]
                from_orc, collected = [], moment(segment.get(7), zone)
            case "SPM":
                groups[-1].placer_specimens.append(segment.get(2))
                groups[-1].filler_specimens.append(segment.get(2, 2))
            case "SAC":
                groups[-1].filler_specimens.append(segment.get(3))
            case "OBX":
                groups[-1].observations.append(_observation(segment, collected, zone))
    return groups


def _observation(obx: Segment, collected: datetime | None, zone: tzinfo) -> Observation:
    status = _STATUSES.get(obx.get(11).upper())
    observation = Observation(
        codes=[code for code in (obx.get(3), obx.get(3, 4)) if code] or [obx.get(3, 2)],
        unit=obx.get(6) or obx.get(6, 2) or None,
        status=status or "preliminary",
        observed_at=moment(obx.get(14), zone) or collected,
        instrument=obx.get(18) or None,
    )
    if status != "unobtainable" and any(obx.components(5)):
        _read_value(obx, observation)
    if status == "withdrawn" and observation.unusable:  # the value only tells which one is meant
        observation.value, observation.unusable = None, None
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
