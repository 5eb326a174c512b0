"""What the segments around a result say about whether it counts, for versions 2.3 to 2.9.

A segment, a field or a code that is neither read nor listed here as harmless holds the value.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from probewise.connectors.doubts import SOUND_SPECIMEN, Doubt, code_set, other_codes
from probewise.connectors.hl7.syntax import Segment

_ABOUT_OTHER_THINGS = code_set(
    "PID PD1 NK1 PV1 PV2 GT1 IN1 IN2 IN3 AL1 DG1 ARV GSP GSR GSC OH1 OH2 OH3 OH4 "  # the patient
    "SFT UAC ROL PRT CTD CTI FT1 BLG TXA NTE SGH SGT DSC MSA ERR "  # who, for whom, and remarks
    "TQ1 TQ2 ODS ODT RQ1 RQD RXO IPC REL "  # when and how an order is to be carried out
    "SID EQU DEV"  # reagents and equipment
)
# The last field that version 2.9 gives each segment that is read. Unless this module or the readers
# name a field up to there, it only describes the sender, the order, the container or the method.
_LAST_FIELD = {
    "MSH": 28,
    "ORC": 38,
    "OBR": 55,
    "OBX": 33,
    "SPM": 35,
    "SAC": 49,
    "TCD": 11,
    "INV": 22,
}
_SEGMENT_NAME = re.compile(r"[A-Za-z0-9]{3}")

_CONTROLS = frozenset("QCEVFO")  # table 0369: controls, calibrators and the like
_ROLE_FIELDS = {"SPM": (11, 1), "OBR": (15, 7), "SAC": (6, 7)}  # with the component
_PATIENTS_OWN = frozenset({"P", "PSN"})


class _Coded(NamedTuple):
    """A field of codes, of which only some are harmless."""

    harmless: frozenset[str]
    meaning: str  # of any other


def _only(codes: str, meaning: str) -> _Coded:
    return _Coded(code_set(codes), meaning)


_ACTION = _only("A U X S AD UP UC", "may mean that the result is not to be added")
_UNFIT = "may mean that the specimen was unfit"
_CODED: dict[str, dict[int, _Coded]] = {
    "ORC": {35: _ACTION},
    "OBR": {
        11: _only("A G L O P R S N", "is no known action on a patient's specimen"),
        55: _ACTION,
    },
    "OBX": {
        22: _only("EVN", "means that this is not something that was observed"),
        29: _only("RSLT QST SCI", "is no known type of observation"),
        31: _ACTION,
        32: _only("", "gives a reason why there is no value, although there is one"),
    },
    "SPM": {
        21: _only("", "rejects the specimen"),
        22: _only("E G F LA12432-3", _UNFIT),
        23: _only("P A", _UNFIT),
        24: _Coded(SOUND_SPECIMEN, _UNFIT),
        35: _ACTION,
    },
    "SAC": {
        40: _only("", "tells of a contaminant"),
        41: _only("", "tells of a drug that interferes"),
        42: _only("", "tells of artificial blood"),
    },
    "INV": {2: _only("OK EW CW QW NW OW", "may mean that a reagent was unfit")},
}
# An analyser corrects for its own dilutions (TCD-2, TCD-3). Nothing says who corrects for these.
_DILUTIONS = {"SAC": 29, "TCD": 4}
_UNDILUTED = re.compile(r"=?1(\.0*)?([:/]1(\.0*)?|\+0)?")

_NOT_FINAL = "contradicts the final result in OBX-11"
_BESIDE_A_FINAL: dict[str, dict[int, _Coded]] = {
    "OBR": {25: _only("F C P A I M N", _NOT_FINAL)},  # while a panel is unfinished, P, A or I
    "ORC": {
        1: _only("RE SC OK NW CN CH PA SN NA SR XO XX XR RO RL OE OR", _NOT_FINAL),
        5: _only("CM A IP SC F C P", _NOT_FINAL),
    },
}


def mark_of_control(segments: Sequence[Segment]) -> str | None:
    """Name the field that marks a specimen as a control or a calibrator, if one does."""
    for segment in segments:
        if _CONTROLS.intersection(code.upper() for code in _roles(segment)):
            return f"{segment.name}-{_ROLE_FIELDS[segment.name][0]}"
        if segment.name == "OBR" and segment.get(11).upper() == "Q":  # as ASTM has it
            return "OBR-11"
    return None


def doubts_about_message(segments: Sequence[Segment]) -> Iterator[Doubt]:
    """Yield the doubts that hold every result of a message, since they may have misplaced any.

    A Z segment is harmless: the standard has receivers pass over it, so no sender can rely on it.
    """
    mode = segments[0].get(11, 2)
    yield from other_codes("MSH-11.2", [mode], {"T"}, "marks an archive or a reload, and not news")
    last = "MSH"
    for segment in segments:
        name = segment.name
        if name in _LAST_FIELD or name in _ABOUT_OTHER_THINGS or re.fullmatch("Z[A-Z0-9]{2}", name):
            last = name
        elif _SEGMENT_NAME.fullmatch(name) and len(segment.fields) > 1 and name.isupper():
            yield Doubt(name, "is a segment that is not understood")
        elif name.upper() in _LAST_FIELD and len(segment.fields) > 1:
            yield Doubt(name, "is not in capitals, as a segment's name must be")
        elif last in _LAST_FIELD:  # in a remark or an address, a line break does no harm
            yield Doubt(last, "is followed by a line that is no segment, and may be cut in two")


def doubts_about_value(segments: Sequence[Segment], *, is_final: bool) -> Iterator[Doubt]:
    """Yield the doubts that an OBX and the segments that belong to it raise about its value."""
    for segment in segments:
        name = segment.name
        beside = _BESIDE_A_FINAL.get(name, {}) if is_final else {}
        for field, coded in (_CODED.get(name, {}) | beside).items():
            yield from other_codes(f"{name}-{field}", segment.codes(field), *coded)
        if name in _ROLE_FIELDS:
            part, meaning = f"{name}-{_ROLE_FIELDS[name][0]}", "may not be one patient's specimen"
            yield from other_codes(part, _roles(segment), _PATIENTS_OWN, meaning)
        if name in _DILUTIONS:
            factor = "".join(segment.components(_DILUTIONS[name]))
            if factor and not _UNDILUTED.fullmatch(factor):
                why = "gives a dilution, for which the value may not be corrected"
                yield Doubt(f"{name}-{_DILUTIONS[name]}", why)
        if name == "OBX" and not re.fullmatch(r"(1(\.0*)?)?", segment.get(9)):
            yield Doubt("OBX-9", "gives a probability, so the value is not certain")
        for field in range(_LAST_FIELD[name] + 1, len(segment.fields)):
            if any(segment.components(field)):
                yield Doubt.about_unknown(f"{name}-{field}")


def _roles(segment: Segment) -> list[str]:
    if segment.name not in _ROLE_FIELDS:
        return []
    field, component = _ROLE_FIELDS[segment.name]
    return [each.get(field, component) for each in segment.repetitions(field)]
