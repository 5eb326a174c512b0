"""Draws a chart as SVG that fits one page, with a line for each answer.

Only attributes style it, since the console's pages allow no style sheet inside them.
"""

import re
import warnings
from collections.abc import Collection, Sequence
from itertools import cycle
from textwrap import wrap
from unicodedata import east_asian_width
from xml.etree.ElementTree import Element, SubElement, tostring

from probewise.learn.exports.outline import counts_text, end_texts, way_text
from probewise.learn.exports.view import ChartView
from probewise.policies.chart.flow import FlowChart, Place, Way
from probewise.wording import one_line

_INK, _SOFT, _LINE, _MARK = "#1c2b36", "#55646f", "#8796a2", "#b4530a"
_STEP, _TEST, _REFERRAL = "#f3f5f7", "#d7e9f4", "#fdeedd"
_LABELS = ("#e6dcf5", "#cdeee6", "#f8f1b9", "#f7d9e6", "#e2e6c8")  # they say nothing of good or bad
_FONT, _LINE_HEIGHT, _PAD, _GAP, _MARGIN = 13, 16, 6, 8, 14
_LETTER = 7.0  # the width that is allowed for one
_BOLD = 1.08  # times as wide
_ANSWER_LETTERS, _BOX_LETTERS, _NOTE_LETTERS = 18, 44, 88
_PAGE = (180, 245)  # in mm, within the margins of both A4 and Letter
_MOST_MM_PER_UNIT = 0.3
_POINTS_PER_MM, _EASY_POINTS, _LEGIBLE_POINTS = 2.83, 7.5, 5.5
_NARROW_INDENT = 22
_WAY_OUT = (
    "A case goes to a person if a value that it needs cannot be had, or is a bound that fits "
    'several answers, unless an answer says "failed" or "unclear". So does a case with a value '
    "far outside those of training."
)


def chart_svg(
    view: ChartView,
    *,
    title: str | None = None,
    notes: Sequence[str] = (),
    path: Collection[Place] | None = None,
    for_paper: bool = False,
) -> str:
    """Draw a chart with `notes` under it. The answers in `path` are marked as one case's."""

    def drawn(*, is_narrow: bool) -> _Drawing:
        drawing = _Drawing(view, path or (), is_narrow=is_narrow)
        if title:
            drawing.paragraph(title, size=17, weight="bold")
        drawing.tree()
        if view["rules"]:
            drawing.paragraph(f"These rules come before the chart. {' '.join(view['rules'])}")
        if path is None:
            for note in (counts_text(view), *([] if "agreement" in view else [_WAY_OUT])):
                drawing.paragraph(note, colour=_SOFT)
        for note in notes:
            drawing.paragraph(note)
        if for_paper:
            drawing.signature()
        return drawing

    drawing = drawn(is_narrow=False)
    if drawing.points < _EASY_POINTS:
        drawing = max(drawing, drawn(is_narrow=True), key=lambda each: each.points)
    if for_paper and drawing.points < _LEGIBLE_POINTS:
        said = f"On one page, the type is only {drawing.points:.1f} points high; use larger paper."
        warnings.warn(said, stacklevel=2)
    return drawing.finished(title or f"The flow chart of {view['policy']}", for_paper=for_paper)


class _Drawing:
    """It draws from the top down, and keeps count of the room that it has used."""

    def __init__(self, view: ChartView, path: Collection[Place], *, is_narrow: bool) -> None:
        """A step's answers stand under its box or, in a narrow drawing, further to the left."""
        self._view, self._path, self._is_narrow = view, path, is_narrow
        self._chart = FlowChart.model_validate(view["chart"])
        self._lines, self._marks, self._shapes = Element("g"), Element("g"), Element("g")
        self._right, self._bottom = 0.0, float(_MARGIN)
        labels = sorted({end.label for end in self._chart.ends.values() if end.label})
        self._fills = dict(zip(labels, cycle(_LABELS), strict=False))
        self._drawn: set[str] = set()
        self._ends: dict[Place, tuple[float, float]] = {}  # where each end's box stops

    def tree(self) -> None:
        self._way(self._chart.first, Place(None, 0), _MARGIN, _MARGIN + 12, 1)
        column = self._right + 18
        for place, text in end_texts(self._view, self._chart).items():
            x, y = self._ends[place]
            leader = {"stroke": "#c3ced6", "stroke-dasharray": "1 4"}
            SubElement(self._lines, "path", leader, d=f"M{x + 4:g} {y:g}H{column - 6:g}")
            self._text([text], column, y, colour=_SOFT)
        self._bottom += _GAP

    def _way(self, way: Way, place: Place, x: float, rail: float, least_lines: int) -> float:
        """Draw where an answer leads, with all that follows. Returns the middle of its box.

        In a narrow drawing, its own answers hang from a line at `rail`.
        """
        text, fill = self._box_for(way)
        lines = _wrapped(text, _BOX_LETTERS)
        width = round(_width(lines) * (1 if way.next else _BOLD)) + 2 * _PAD + 6
        height = len(lines) * _LINE_HEIGHT + _PAD + 2
        row = max(height, least_lines * _LINE_HEIGHT)
        middle, self._bottom = self._bottom + row / 2, self._bottom + row + _GAP
        is_marked = place in self._path or (place.step is None and bool(self._path))
        outline = {"stroke": _MARK, "stroke-width": "2.5"} if is_marked else {"stroke": _LINE}
        box = {"x": x, "y": middle - height / 2, "width": width, "height": height}
        box["rx"] = 4 if way.next else 12
        SubElement(self._shapes, "rect", outline | _numbers(box), fill=fill)
        self._text(lines, x + _PAD + 2, middle, weight="normal" if way.next else "bold")
        self._right = max(self._right, x + width)
        if way.next is None:
            self._ends[place] = x + width, middle
        elif way.next not in self._drawn:
            self._drawn.add(way.next)
            self._answers(
                way.next, x + 12, rail if self._is_narrow else x + 12, middle + height / 2
            )
        return middle

    def _answers(self, name: str, source: float, x: float, top: float) -> None:
        answers = self._chart.step[name].answers
        texts = [
            _wrapped(answer.text, _ANSWER_LETTERS * (2 if self._is_narrow else 1))
            for answer in answers
        ]
        tip = x + 34 + max(map(_width, texts))
        for at, (answer, lines) in enumerate(zip(answers, texts, strict=True)):
            place = Place(name, at)
            y, is_marked = (
                self._way(answer, place, tip, x + _NARROW_INDENT, len(lines)),
                place in self._path,
            )
            arrow = f"M{x + 14 + _width(lines):g} {y:g}H{tip - 1:g}m-6 -4l6 4l-6 4"
            pen = {"stroke": _MARK, "stroke-width": "2.5"} if is_marked else {"stroke": _LINE}
            layer = self._marks if is_marked else self._lines
            SubElement(
                layer, "path", pen, d=f"M{source:g} {top:g}v4H{x:g}V{y:g}h8{arrow}", fill="none"
            )
            self._text(lines, x + 12, y, colour=_MARK if is_marked else _INK)

    def _box_for(self, way: Way) -> tuple[str, str]:
        text = way_text(self._view, self._chart, way, self._drawn)
        if way.next in self._drawn:
            return text, "#fff"
        if way.measure or (way.next and self._chart.step[way.next].run):
            return text, _TEST
        return text, _STEP if way.next else self._fills.get(way.label or "", _REFERRAL)

    def paragraph(
        self, text: str, *, size: int = _FONT, weight: str = "normal", colour: str = _INK
    ) -> None:
        lines = _wrapped(text, max(_NOTE_LETTERS, int(self._right / _LETTER)) * _FONT // size)
        height = len(lines) * _LINE_HEIGHT
        self._text(lines, _MARGIN, self._bottom + height / 2, size, weight, colour)
        self._bottom += height + _GAP + (size - _FONT) * 2

    def signature(self) -> None:
        self._bottom += 36
        for x, caption in ((_MARGIN, "Approved by"), (_MARGIN + 280, "Date")):
            SubElement(self._lines, "path", d=f"M{x} {self._bottom:g}h250", stroke=_INK)
            self._text([caption], x, self._bottom + 12, colour=_SOFT)
            self._right = max(self._right, x + 250)
        self._bottom += 24

    def _text(
        self,
        lines: list[str],
        x: float,
        middle: float,
        size: int = _FONT,
        weight: str = "normal",
        colour: str = _INK,
    ) -> None:
        first = middle - (len(lines) - 1) * _LINE_HEIGHT / 2 + size * 0.35
        for at, line in enumerate(lines):
            style = {"font-size": str(size), "font-weight": weight, "fill": colour}
            place = _numbers({"x": x, "y": first + at * _LINE_HEIGHT})
            SubElement(self._shapes, "text", place | style).text = line
        self._right = max(self._right, x + _width(lines) * size / _FONT)

    @property
    def _size(self) -> tuple[int, int]:
        return round(self._right + _MARGIN), round(self._bottom + _MARGIN)

    @property
    def _mm_per_unit(self) -> float:
        return min(_PAGE[0] / self._size[0], _PAGE[1] / self._size[1], _MOST_MM_PER_UNIT)

    @property
    def points(self) -> float:
        """The size of the type when the drawing is printed on one page."""
        return _FONT * self._mm_per_unit * _POINTS_PER_MM

    def finished(self, title: str, *, for_paper: bool) -> str:
        (width, height), scale = self._size, self._mm_per_unit
        size = {"width": str(width), "height": str(height)}
        if for_paper:
            size = {"width": f"{width * scale:.1f}mm", "height": f"{height * scale:.1f}mm"}
        root = Element("svg", size, xmlns="http://www.w3.org/2000/svg", role="group")
        root.set("viewBox", f"0 0 {width} {height}")
        root.set("class", "flow-chart")
        root.set("font-family", "Arial, Helvetica, sans-serif")
        SubElement(root, "title").text = xml_text(title)
        SubElement(root, "rect", width=str(width), height=str(height), fill="#fff", rx="6")
        root.extend([self._lines, self._marks, self._shapes])
        return tostring(root, encoding="unicode")


def xml_text(text: str) -> str:
    """Put a user's text on one line, without the characters that XML cannot hold."""
    return re.sub("[\ud800-\udfff\ufffe\uffff]", "\ufffd", one_line(text))


def _wrapped(text: str, letters: int) -> list[str]:
    return wrap(xml_text(text), letters, break_on_hyphens=False) or [""]


def _width(lines: list[str]) -> float:
    def letters(line: str) -> float:
        wide = sum(east_asian_width(letter) in "WF" for letter in line)
        return len(line) + wide + 0.35 * sum(letter.isupper() or letter in "mw" for letter in line)

    return round(_LETTER * max(map(letters, lines)))


def _numbers(amounts: dict[str, float]) -> dict[str, str]:
    return {name: f"{amount:.1f}".removesuffix(".0") for name, amount in amounts.items()}
