"""Reads an OBX segment."""

import re
from collections.abc import Sequence
from datetime import date, datetime, timedelta

from probewise.cases.events import ResultStatus
from probewise.connectors.doubts import Doubt, apply_flags, set_unit, states_a_value
from probewise.connectors.hl7.syntax import UNDECODED, Segment
from probewise.connectors.hl7.times import time_in
from probewise.intake.coded import Observation
from probewise.store.ids import digest
from probewise.wording import quoted

_STATUSES: dict[str, ResultStatus] = {  # table 0085
    **dict.fromkeys("PIRS", "preliminary"),
    **dict.fromkeys("FUBV", "final"),
    **dict.fromkeys("CA", "corrected"),
    "X": "unobtainable",
    **dict.fromkeys("WD", "withdrawn"),
}
NO_RESULT = ("N", "O")  # not asked; a detail of the order
_MAY_LEAVE_OUT_THE_VALUE = ("U", "B", "V", "A")
_REVIEWED = ("B", "V")  # their time is that of the review, and would make a retest of them
Source = tuple[Segment, int]
"""A field that may hold a time."""
SYSTEMS = {"LN": "http://loinc.org", "SCT": "http://snomed.info/sct"}


def codes_in(segment: Segment, field: int) -> list[str]:
    """List a field's code and its alternate, each also as SYSTEM|CODE if it names a system."""
    codes = []
    for first in (1, 4):
        if code := segment.get(field, first):
            system = segment.get(field, first + 2)
            systems = filter(None, [system, SYSTEMS.get(system.upper())])
            codes += [code, *(f"{each}|{code}" for each in systems)]
    return codes


def observation_of(obx: Segment, status_code: str) -> tuple[Observation, list[Doubt]]:
    """Read all of an OBX but its times, with the doubts that its code and its flags raise."""
    status = _STATUSES.get(status_code)
    observation = Observation(
        codes=codes_in(obx, 3) or [obx.get(3, 2)],
        sub_id="^".join(obx.components(4)).rstrip("^") or None,
        status=status or "preliminary",
        instrument=obx.get(18) or None,
        observation_id=digest(obx.raw(21)) if obx.get(21) else None,
    )
    _read_unit(obx, observation)
    if status != "unobtainable" and (any(obx.components(5)) or obx.repeats(5)):
        _read_value(obx, observation)
    elif status_code in _MAY_LEAVE_OUT_THE_VALUE:
        observation.keeps_value = True
    elif status == "final" and obx.get(32):  # the reason why there is no value
        observation.status = "unobtainable"
    if status == "withdrawn" and observation.unusable:  # the value only tells which one is meant
        observation.value, observation.unusable = None, None
    doubts = []
    if states_a_value(observation) and observation.value is not None:
        doubts = apply_flags(observation, "OBX-8", obx.codes(8))
    if obx.has_subcomponents(3):
        doubts.append(Doubt("OBX-3", "has a suffix, so this may be a remark on the test"))
    if status is None:
        observation.unusable = (
            f"the status in OBX-11 is {quoted(status_code[:5])}, not of table 0085"
        )
    return observation, doubts


def read_times(
    observation: Observation,
    obx: Segment,
    collected: Sequence[Source],
    reported: Sequence[Source],
    header: Segment,
    *,
    is_latest_run: bool,
) -> None:
    """Give an observation the times of its OBX, or else those of its order or its specimen.

    The times of the report and of the message are only those of a test's latest run.
    """
    sent = time_in(header.get(7))

    def first_of(sources: Sequence[Source]) -> date | None:
        for segment, field in sources:
            if text := segment.get(field):
                if (time := time_in(text)) is None:
                    why = f"{segment.name}-{field} is not a time or a date, such as 203001310900"
                    observation.unusable = observation.unusable or why
                return time
        return None

    if obx.get(11).upper() not in _REVIEWED:
        observation.observed_at = first_of([(obx, 14), *collected])
        observation.issued_at = first_of([(obx, 19), *(reported if is_latest_run else ())])
        if is_latest_run:
            observation.issued_at = observation.issued_at or sent
    if isinstance(sent, datetime) and (offset := sent.utcoffset()) is not None:
        observation.senders_offset = offset // timedelta(minutes=1)


def _read_unit(obx: Segment, observation: Observation) -> None:
    code, text, system, other_code, _, other_system = (obx.get(6, n) for n in range(1, 7))
    if re.search(r"(?<!\d)10$", code) and re.match(r"-?\d", text):  # 10^9/L, with ^ not escaped
        code, text = f"{code}^{text}", ""
    elif other_code and other_system.upper() == "UCUM" != system.upper():
        code, text, system = other_code, text or code, other_system
    set_unit(observation, code, text, is_ucum=system.upper() == "UCUM")


def _read_value(obx: Segment, observation: Observation) -> None:
    kind, parts = obx.get(2).upper(), obx.components(5)
    if kind in ("CE", "CWE", "CNE"):
        texts = [*codes_in(obx, 5), obx.get(5, 2), obx.get(5, 5), obx.get(5, 9)]
        observation.value, *observation.synonyms = list(filter(None, texts)) or [""]
    elif kind == "SN":
        observation.value = "".join(parts)
        if parts[0] not in ("", "=", "<", ">", "<=", ">=") or any(parts[2:]):
            observation.unusable = f"{quoted('^'.join(parts))} is neither a number nor a bound"
    elif kind in ("NM", "ST", "TX", "FT", "ID", "IS"):
        observation.value = "^".join(parts).rstrip("^")
    else:  # such as a name or an address, which must not be kept
        observation.unusable = f"the value type {quoted(kind[:5])} is not supported"
    if obx.repeats(5) or obx.has_subcomponents(5, 2 if kind == "SN" else 1):
        observation.unusable = "OBX-5 holds more than one value"
    elif obx.repeats(6):
        observation.unusable = "OBX-6 holds more than one unit"
    elif UNDECODED in f"{observation.value}{observation.unit}":
        observation.unusable = f"OBX-5 or OBX-6 has bytes that are not {obx.codec}; see MSH-18"
