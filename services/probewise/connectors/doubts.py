"""Parts of a lab's message that may change what a value means, in terms that HL7 and FHIR share.

Each list here names what is known to be harmless. Anything else is a doubt, and holds the value.
"""

import re
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from probewise.intake.coded import Observation
from probewise.terms.values import split_comparator
from probewise.wording import quoted


def code_set(codes: str) -> frozenset[str]:
    """Make a set of codes that are listed with spaces between them."""
    return frozenset(codes.split())


_ASSESSMENTS = code_set(
    # HL7's table 0078 and FHIR's interpretations, as far as they only assess a sound value
    "N A AA H HH HU H> HX L LL LU L< LX EX B W D U I MS NCL NS R S SDD SYN-R SYN-S VS IE CAR "
    "POS NEG IND E DET ND RR WR NR EXP UNE NULL "
    # The same in labs' own words
    "NORMAL ABNORMAL ABN HIGH HI LOW LO CRITICAL CRIT PANIC C CH CL HC LC PH PL POSITIVE NEGATIVE "
    "75540009 62482003 17621005 263654008 "  # SNOMED CT's high, low, normal and abnormal
    "* ** ! + ++ +++ - -- ---"
)
_OFF_SCALE = ("<", ">")
SOUND_SPECIMEN = frozenset({"COOL", "FROZ", "ROOM", "LIVE", "CFU"})
"""The conditions in HL7's table 0493 that do not spoil a specimen."""


class Doubt(NamedTuple):
    part: str  # such as OBX-9 or Observation.focus
    why: str  # goes on from the part's name
    code: str = ""  # what the part says, if that is a code

    @classmethod
    def about_code(cls, part: str, code: str, meaning: str) -> "Doubt":
        """Doubt a code. Free text in its place is not quoted, since it may be about a person."""
        if re.fullmatch(r"[A-Z]{1,5}|\W{1,3}|[A-Z]{0,2}\d{1,3}", code):
            return cls(part, f"is {quoted(code)}, which {meaning}", code)
        return cls(part, f"has an entry that {meaning}")

    @classmethod
    def about_unknown(cls, part: str) -> "Doubt":
        return cls(part, "is not understood, and may change what the value means")

    @property
    def name(self) -> str:
        return f"{self.part}={self.code}" if self.code else self.part


def with_doubts(observation: Observation, doubts: Iterable[Doubt], harmless: str) -> Observation:
    """Mark an observation as unusable for each doubt that the list `harmless` does not name."""
    excused = {name.strip().upper() for name in harmless.split(",")}
    left = [
        each
        for each in dict.fromkeys(doubts)
        if excused.isdisjoint([each.part.upper(), each.name.upper()])
    ]
    if not left:
        return observation
    reasons = [observation.unusable, *(f"{each.part} {each.why}" for each in left[:5])]
    remedy = f"if {left[0].name} is always harmless, list it in PROBEWISE_HARMLESS_PARTS"
    return observation.model_copy(update={"unusable": "; ".join(filter(None, [*reasons, remedy]))})


def other_codes(
    part: str, codes: Iterable[str], harmless: Collection[str], meaning: str
) -> Iterator[Doubt]:
    """Yield a doubt for each of a part's codes that is not among the `harmless` ones."""
    for code in codes:
        if code and code.upper() not in harmless:
            yield Doubt.about_code(part, code, meaning)


def apply_flags(observation: Observation, part: str, flags: Collection[str]) -> list[Doubt]:
    """Make a bound of a value that is flagged as off the scale, and doubt any unknown flag."""
    for side in (each for each in _OFF_SCALE if each in flags):
        comparator, number = split_comparator(str(observation.value))
        if not comparator:
            observation.value = f"{side}{number}"
        elif comparator[0] != side:
            observation.unusable = f"{part} is {quoted(side)}, and the value has the other sign"
    known = _ASSESSMENTS.union(_OFF_SCALE)
    return list(other_codes(part, flags, known, "may mean that the value is not valid"))


def set_unit(observation: Observation, code: str, text: str, *, is_ucum: bool) -> None:
    """Take a unit from its code. A mere number is no unit's name, and then the text counts."""
    if code and (is_ucum or not code.isdecimal() or code == "1"):
        observation.unit, observation.unit_text = code, text if text and text != code else None
    else:
        observation.unit = text or code or None


def states_a_value(observation: Observation) -> bool:
    """Tell whether an observation gives or confirms a value, as a withdrawal does not."""
    has_value = observation.value is not None or observation.keeps_value
    return has_value and observation.status not in ("withdrawn", "unobtainable")
