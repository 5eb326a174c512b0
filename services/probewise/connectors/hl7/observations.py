"""Reads an OBX segment."""

from datetime import datetime, tzinfo

from probewise.cases.events import ResultStatus
from probewise.connectors.hl7.syntax import Segment, moment
from probewise.intake.coded import Observation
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


def observation_of(
    obx: Segment, collected: datetime | None, zone: tzinfo, status_code: str
) -> Observation:
    status = _STATUSES.get(status_code)
    observation = Observation(
        codes=codes_in(obx, 3) or [obx.get(3, 2)],
        sub_id="^".join(obx.components(4)).rstrip("^") or None,
        unit=obx.get(6) or obx.get(6, 2) or None,
        status=status or "preliminary",
        observed_at=None if status_code in _REVIEWED else moment(obx.get(14), zone) or collected,
        instrument=obx.get(18) or None,
    )
    if status != "unobtainable" and any(obx.components(5)):
        _read_value(obx, observation)
    elif status_code in _MAY_LEAVE_OUT_THE_VALUE:
        observation.keeps_value = True
    if status == "withdrawn" and observation.unusable:  # the value only tells which one is meant
        observation.value, observation.unusable = None, None
    if status is None:
        observation.unusable = f"the status in OBX-11 is {quoted(status_code)}, not of table 0085"
    elif obx.get(14) and not moment(obx.get(14)):
        observation.unusable = "OBX-14 is not a time"
    return observation


def _read_value(obx: Segment, observation: Observation) -> None:
    kind, parts = obx.get(2).upper(), obx.components(5)
    if kind in ("CE", "CWE", "CNE"):
        texts = [*codes_in(obx, 5), obx.get(5, 2), obx.get(5, 5)]
        observation.value, *observation.synonyms = list(filter(None, texts)) or [""]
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
