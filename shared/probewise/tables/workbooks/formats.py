"""What a cell's number format adds to its number: a percent sign, leading zeros, or words."""

import operator
import re
from functools import lru_cache
from typing import NamedTuple

SCALED = "#SHOWN IN THOUSANDS!"

_TOKEN = re.compile(r'"[^"]*"|[\\_*].|\[[^\]]*\]|general|[eE][+-]|.', re.IGNORECASE)
_CONDITION = re.compile(r"\[(<=|>=|<>|<|>|=) *(-?[\d.]+(?:e[+-]?\d+)?)\]", re.IGNORECASE)
_COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge} | {
    "=": operator.eq,
    "<>": operator.ne,
}
_DECORATION = " ()+-\u2212$€£¥"  # says nothing that the number does not


class _Section(NamedTuple):
    """The part of a format that is for positive numbers, say, as ECMA-376 describes it."""

    condition: re.Match[str] | None
    before: str
    digits: str  # the placeholders, and whatever stands between them
    after: str
    is_percent: bool


def shown(number: float, code: str) -> float | str:
    """Return the text that a number shows under a format, or the number if the format adds nothing.

    A format that only rounds is not heeded, since the number is the more exact.
    """
    section = _section_for(number, _sections(code))
    before, after = section.before.strip(_DECORATION), section.after.strip(_DECORATION)
    if not section.digits:
        return before or number
    if section.digits.endswith(","):
        return SCALED
    if section.is_percent:
        return f"{before}{unmistakable(number * 100)}{after}"
    is_id = re.fullmatch(r"[0#][^.,?eE]*0", section.digits) and not re.fullmatch(
        "#+0", section.digits
    )
    if is_id and number >= 0 and number == int(number) and number < 1e15:
        padded = f"{section.before}{_padded(int(number), section.digits)}{section.after}".strip()
        return number if padded == str(int(number)) else padded
    if before or after:
        return f"{section.before.lstrip(_DECORATION)}{unmistakable(number)} {after}".strip()
    return number


def _section_for(number: float, sections: tuple[_Section, ...]) -> _Section:
    if any(section.condition for section in sections):
        for section in sections:
            test = section.condition
            if test is None or _COMPARISONS[test[1]](number, float(test[2])):
                return section
    position = 1 if number < 0 else 2 if number == 0 else 0
    return sections[position if position < len(sections) else 0]


def _padded(number: int, pattern: str) -> str:
    """Fill a pattern such as 00-0000 from the right."""
    digits, filled = list(str(number)), ""
    for place in reversed(pattern):
        is_for_a_digit = place in "0#"
        filled = (digits.pop() if is_for_a_digit and digits else place.strip("#")) + filled
    return "".join(digits) + filled


@lru_cache(maxsize=256)
def _sections(code: str) -> tuple[_Section, ...]:
    parts: list[list[str]] = [[]]
    for token in _TOKEN.findall(code):
        if token == ";":
            parts.append([])
        else:
            parts[-1].append(token)
    return tuple(map(_section, parts[:3]))  # a fourth is for text


def _section(tokens: list[str]) -> _Section:
    condition = next(filter(None, map(_CONDITION.fullmatch, tokens)), None)
    tokens = ["#" if token.lower() in ("general", "@") else token for token in tokens]
    places = [at for at, token in enumerate(tokens) if token in ("0", "#", "?")]
    start, end = (places[0], places[-1] + 1) if places else (len(tokens), len(tokens))
    while start and tokens[start - 1] == ".":
        start -= 1
    while end < len(tokens) and tokens[end] in (",", "."):
        end += 1
    before, digits, after = (
        "".join(map(_literal, part)) for part in (tokens[:start], tokens[start:end], tokens[end:])
    )
    if re.fullmatch(r"/\d+", after):  # a fraction, such as sixteenths
        after = ""
    return _Section(condition, before, digits, after, "%" in tokens)


def _literal(token: str) -> str:
    if token[0] in "_*[":  # padding, a colour or a currency
        return ""
    return token[1:] if token[0] == "\\" else token.strip('"')


def unmistakable(number: float) -> str:
    """Write a number so that its point cannot be taken for a mark between thousands."""
    text = f"{number:.15g}"
    return f"{text}0" if re.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}", text) else text
