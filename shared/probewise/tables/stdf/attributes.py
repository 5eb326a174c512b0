"""Gathers the parts' readings into attributes.

A test that recurs on a part may be a second try, or the same test at another setting. One test may
also go by another text or pin on each site.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise

from probewise.config.caps import enforce
from probewise.tables.records.log import Reading, Series, nth
from probewise.tables.records.order import merged_order
from probewise.tables.stdf.program import Slot
from probewise.tables.stdf.records import Site
from probewise.terms.attribute import Attribute
from probewise.terms.problem import Problem
from probewise.terms.values import folded
from probewise.wording import listed


class Attributes:
    def __init__(self) -> None:
        self._series: dict[Slot, list[Series]] = defaultdict(list)  # one for each occurrence
        self._tried_again: set[Slot] = set()
        self._at_several_settings: set[Slot] = set()
        self._undecided: list[tuple[int, Slot, list[Reading], bool]] = []
        self._flows: dict[tuple[Slot, ...], None] = {}

    def add_part(self, row: int, readings: list[tuple[Slot, Reading]], has_failed: bool) -> None:
        by_slot: dict[Slot, list[Reading]] = defaultdict(list)
        for slot, reading in readings:
            by_slot[slot].append(reading)
        flow = tuple(slot for slot, _ in readings)
        ends_in_failure = has_failed and any(some[-1].has_failed for some in by_slot.values())
        for slot, some in by_slot.items():
            counting = _without_failed_tries(some) if len(some) > 1 else some
            if len(counting) > 1:
                self._at_several_settings.add(slot)
            if len(counting) == len(some):
                self._add(row, slot, some)
                continue
            flow = tuple(by_slot)  # a second try is no later step
            if has_failed:  # what the other parts show of this test will tell
                self._undecided.append((row, slot, some, ends_in_failure))
            else:
                self._tried_again.add(slot)
                self._add(row, slot, counting)
        self._flows[flow] = None

    def _add(self, row: int, slot: Slot, readings: list[Reading]) -> None:
        series = self._series[slot]
        if len(readings) > len(series):
            enforce("max_attributes", len(readings), "runs of one test on a part")
            series += (Series() for _ in readings[len(series) :])
        for each, reading in zip(series, readings, strict=False):
            each.add(row, reading)

    def _settle_undecided(self) -> None:
        for row, slot, some, ends_in_failure in self._undecided:
            if slot not in self._at_several_settings:
                self._tried_again.add(slot)
                failures = [] if ends_in_failure else [each for each in some if each.has_failed]
                self._add(row, slot, (failures or some)[-1:])
            elif len(some) > len(self._series[slot]) > 0 and slot in self._tried_again:
                self._add(row, slot, _without_failed_tries(some))
            else:
                self._add(row, slot, some)

    def named(
        self, slots: Sequence[Slot], problem: Problem, notes: list[str]
    ) -> tuple[list[Series], dict[str, int]]:
        """Return the attributes in the order of the flow, and the number of each of their tests."""
        self._settle_undecided()
        alike = _alike_across_sites([slot for slot in slots if self._series[slot]])
        in_flow = (slot for slot in (*max(self._flows, key=len), *slots) if slot in alike)
        groups = list({alike[slot][0]: alike[slot] for slot in in_flow}.values())
        uses = Counter(group[0].test.number for group in groups)
        found: dict[tuple[Slot, int], Series] = {}  # by slot and occurrence
        numbers, recurring, retried = {}, [], []
        positions: Counter[str] = Counter()
        for group in groups:
            number = group[0].test.number
            test = f"{number} {_shared_words(slot.test.text for slot in group)}".strip()
            positions[test] += 1
            pin = group[0].pin and (_shared_words(s.pin for s in group) or str(positions[test]))
            if is_alone := uses[number] == 1:
                test = _as_the_problem_has_it(test, number, problem) if not pin else test
            count = max(len(self._series[slot]) for slot in group)
            for occurrence in range(1, count + 1):
                series = self._joined(group, occurrence)
                series.test = nth(test, occurrence)
                series.name = f"{series.test} [{pin}]" if pin else series.test
                series.code = str(number) if is_alone and count == 1 else None
                numbers[series.test] = number
                found |= {(slot, occurrence): series for slot in group}
            if count > 1:
                recurring.append(test)
            if not self._tried_again.isdisjoint(group):
                retried.append(test)
        texts = Counter(numbers[test] for test in positions)
        if shared := [number for number, count in texts.items() if count > 1]:
            notes.append(f"The test number {listed(shared, 3)} has several texts. Each is a test.")
        if recurring:
            notes.append(
                f"{listed(dict.fromkeys(recurring), 3)} runs at several points of the flow. Each "
                "is a test of its own, and the second has #2 in its name."
            )
        if retried:
            notes.append(
                f"{listed(dict.fromkeys(retried), 3)} was tried again on some parts after it had "
                "failed. The last reading counts, or the one that failed the part."
            )
        in_order = merged_order((_steps_of(flow, found) for flow in self._flows), notes)
        in_order = list(dict.fromkeys([*in_order, *found.values()]))
        enforce("max_attributes", len(in_order), "attributes")
        return in_order, numbers

    def _joined(self, group: list[Slot], occurrence: int) -> Series:
        """Join one occurrence's readings from the slots that are one attribute."""
        joined, *others = (
            s for slot in group for s in self._series[slot][occurrence - 1 : occurrence]
        )
        for other in others:
            for row, reading in other:
                joined.add(row, reading)
        joined.round_to_single_precision()
        tests = [slot.test for slot in group]
        joined.units = {unit: None for test in tests for unit in test.units}
        joined.fails_at_low = any(test.fails_at_low for test in tests)
        joined.fails_at_high = any(test.fails_at_high for test in tests)
        if len({sweep for test in tests for sweep in test.sweeps}) > 1:
            joined.fault = "steps its input differently from record to record (START_IN, INCR_IN)"
        return joined


def _steps_of(flow: Sequence[Slot], found: dict[tuple[Slot, int], Series]) -> list[Series]:
    occurrences: Counter[Slot] = Counter()
    steps = []
    for slot in flow:
        occurrences[slot] += 1
        if (slot, occurrences[slot]) in found:
            steps.append(found[slot, occurrences[slot]])
    return steps


def _without_failed_tries(readings: list[Reading]) -> list[Reading]:
    """Drop each reading that failed or gave nothing, if one under the same limits follows it."""

    def is_tried_again(first: Reading, second: Reading) -> bool:
        gave_nothing = first.value is None and first.has_failed is None
        return bool(first.has_failed or gave_nothing) and first.limits == second.limits

    return [*(a for a, b in pairwise(readings) if not is_tried_again(a, b)), readings[-1]]


def _alike_across_sites(slots: Sequence[Slot]) -> dict[Slot, list[Slot]]:
    """Find, for each slot, all those that are the same attribute, itself among them.

    Where no text or pin of a test number occurs on two sites, the first of each site are one
    attribute, and so are the second.
    """
    by_number: dict[int, list[Slot]] = defaultdict(list)
    for slot in slots:
        by_number[slot.test.number].append(slot)
    alike = {slot: [slot] for slot in slots}
    for some in by_number.values():
        if all(len(slot.sites) == 1 for slot in some):
            seen: Counter[Site] = Counter()
            groups: dict[int, list[Slot]] = defaultdict(list)
            for slot in some:
                (site,) = slot.sites
                alike[slot] = groups[seen[site]]
                alike[slot].append(slot)
                seen[site] += 1
            names = {
                (_shared_words(s.test.text for s in group), _shared_words(s.pin for s in group))
                for group in groups.values()
            }
            if len(names) < len(groups) and not some[0].pin:  # only the whole texts tell them apart
                for group in groups.values():
                    for slot in group[1:]:
                        slot.test.text = group[0].test.text
    return alike


def _shared_words(texts: Iterable[str]) -> str:
    first, *others = (text.split() for text in texts)
    return " ".join(word for word in first if all(word in other for other in others))


def _as_the_problem_has_it(test: str, number: int, problem: Problem) -> str:
    """Use a model's shorter name for a test, as when only one of its sites has run in this file."""
    known = problem.attributes_by_code.get(str(number), test)
    is_shorter_form = set(folded(known).split()) <= set(folded(test).split())
    return known if is_shorter_form and problem.attributes.get(known, Attribute()).codes else test
