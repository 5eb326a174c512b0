"""What the columns of an instrument's row mean to a problem."""

import re
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from probewise.terms.problem import Problem
from probewise.terms.unit_spellings import is_unit
from probewise.terms.values import COMPARATORS, folded
from probewise.wording import quoted

_LONGEST = 200  # of a name or a unit; the patterns are slow on much longer text
_WITH_UNIT = re.compile(r"(.+?) ?(?:\((.+)\)|\[(.+)\]|,? (\S*[/%]\S*))")
UNIT_HEADING = "units?|uom"
_UNIT_OF = re.compile(
    rf"(.+?)[ _.(\[-]*(?:{UNIT_HEADING})[)\]]?|(?:{UNIT_HEADING})[ _.-]+(.+)", re.IGNORECASE
)
_OF_A_PERSON = re.compile(
    r"(patient|pt|first|last|given|family|full) ?name|(sur|fore)name|date of birth|birth ?date|dob"
    r"|mrn|(patient|nhs|hospital|medical record) (id|no|number)|address|(tele)?phone|e ?mail"
    r"|pid|ssn"
)


class Column(NamedTuple):
    name: str  # the attribute's own, unless another column claims that too
    unit: str | None
    doubt: str | None = None  # why the value must be held


def in_words(heading: str) -> str:
    """Write a heading such as `DilutionFactor` or `DILUTION_FACTOR` as plain words."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", heading)
    return " ".join(re.split(r"[\W_]+", folded(spaced))).strip()


def is_about_a_person(heading: str) -> bool:
    """Tell whether a heading is that of a patient's name or number, which changes no result."""
    return bool(_OF_A_PERSON.fullmatch(in_words(heading[:_LONGEST])))


def names_units(heading: str) -> bool:
    return bool(re.fullmatch(UNIT_HEADING, heading, re.IGNORECASE))


def read_columns(
    problem: Problem, row: Mapping[str, object], units: Mapping[str, str]
) -> tuple[dict[str, Column], list[str]]:
    """Find the columns that hold values, by heading, and the headings that are not used.

    A column of units is never passed over, or its values would count in the wrong unit.
    """
    columns, beside, unnamed, skipped = {}, {}, [], []
    for heading, cell in row.items():
        text = "" if cell is None else str(cell)[:_LONGEST]
        if name := problem.attribute_coded(heading):
            columns[heading] = Column(name, None)
        elif len(heading) > 2 * _LONGEST:
            skipped.append(heading)
        elif name := _whose_unit(problem, heading):
            beside[name] = text
        elif column := _with_unit(problem, heading):
            columns[heading] = column
        elif names_units(heading) and is_unit(text):  # not a ward
            unnamed.append(text)
        else:
            skipped.append(heading)

    signs = [heading for heading in skipped if COMPARATORS.get(str(row[heading]).strip())]
    doubt = (
        f"the row does not say which value the sign in {quoted(signs[0])} is for" if signs else None
    )
    uses = Counter(column.name for column in columns.values())
    for heading, (name, in_heading, _) in columns.items():
        unit = units.get(heading) or beside.get(name) or in_heading
        columns[heading] = (
            Column(name, unit, doubt)
            if uses[name] == 1
            else Column(heading, unit, f"another value is for {name} too")
        )
    return _with_unnamed_unit(problem, columns, unnamed[0]) if unnamed else columns, skipped


def _whose_unit(problem: Problem, heading: str) -> str | None:
    match = _UNIT_OF.fullmatch(heading)
    return problem.attribute_coded(match[1] or match[2]) if match else None


def _with_unit(problem: Problem, heading: str) -> Column | None:
    match = _WITH_UNIT.fullmatch(heading)
    name = problem.attribute_coded(match[1]) if match else None
    if not (match and name and problem.attributes[name].kind == "number"):
        return None
    unit, is_bracketed = match[2] or match[3] or match[4], not match[4]
    is_meant = is_unit(unit) or (is_bracketed and problem.attributes[name].unit)
    return Column(name, unit) if is_meant else None


def _with_unnamed_unit(
    problem: Problem, columns: dict[str, Column], unit: str
) -> dict[str, Column]:
    numbers = {
        heading: attribute
        for heading, column in columns.items()
        if not (column.unit or column.doubt)
        and (attribute := problem.attributes[column.name]).kind == "number"
    }
    lacking = [heading for heading, attribute in numbers.items() if attribute.unit] or list(numbers)
    doubt = (
        f"the row does not say which value is in {quoted(unit)}; "
        "name the column of units after its test"
        if len(lacking) > 1
        else None
    )
    return columns | {heading: Column(columns[heading].name, unit, doubt) for heading in lacking}
