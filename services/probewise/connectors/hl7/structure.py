"""Divides a message into its orders, each with its specimen and its results."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from probewise.connectors.delivery import Group
from probewise.connectors.doubts import Doubt, states_a_value
from probewise.connectors.hl7.meanings import (
    doubts_about_message,
    doubts_about_value,
    mark_of_control,
)
from probewise.connectors.hl7.observations import (
    NO_RESULT,
    Source,
    codes_in,
    observation_of,
    read_times,
)
from probewise.connectors.hl7.syntax import UNDECODED, Segment
from probewise.connectors.hl7.times import time_in
from probewise.connectors.patients import age_observation, sex_observation
from probewise.errors import InputError
from probewise.intake.coded import Observation
from probewise.wording import quoted


class Structure(NamedTuple):
    places_orders: bool = False
    specimen_comes_first: bool = False  # and holds for the orders after it
    orc_follows_obr: bool = False
    answers_orders: bool = False


_STRUCTURES = {
    "ORU": dict.fromkeys(("R01", "R30", "R31", "R32"), Structure()),
    "OUL": {
        **dict.fromkeys(("R22", "R23"), Structure(specimen_comes_first=True, orc_follows_obr=True)),
        "R24": Structure(orc_follows_obr=True),
    },
    "ORM": {"O01": Structure(places_orders=True)},
    "OML": {
        "O21": Structure(places_orders=True),
        "O33": Structure(places_orders=True, specimen_comes_first=True),
    },
    "ORR": {"O02": Structure(answers_orders=True)},
    "ORL": {
        "O22": Structure(answers_orders=True),
        "O34": Structure(answers_orders=True, specimen_comes_first=True),
    },
}
_MOST_DOUBTS = 50
_CANCELLING = ("CA", "OC", "CR", "DC", "OD", "DR", "UA")  # table 0119


class UnsupportedError(InputError):
    """A message is of a kind that is not supported. `facts["code"]` is from HL7's table 0357."""


@dataclass
class OrderGroup:
    """An order with its specimen and its results. A specimen's own OBX have no order."""

    header: Segment
    doubts: Sequence[Doubt] = ()  # about the whole message
    pid: Segment | None = None
    orc: Segment | None = None
    obr: Segment | None = None
    specimens: list[Segment] = field(default_factory=list)  # SPM and SAC
    results: list[Segment] = field(default_factory=list)
    # TCD and INV, by the place of the OBX that they follow. Those at -1 are about every result.
    details: dict[int, list[Segment]] = field(default_factory=dict)

    @property
    def control(self) -> str:
        return self.orc.get(1).upper() if self.orc else ""

    @property
    def result_status(self) -> str:
        return self.obr.get(25).upper() if self.obr else ""

    @property
    def mark_of_cancellation(self) -> str | None:
        """The field and the code which say that the order will not be run, if any do."""
        order_status = self.orc.get(5).upper() if self.orc else ""
        if self.control in _CANCELLING:
            return f"ORC-1 {self.control}"
        if order_status in ("CA", "DC"):
            return f"ORC-5 {order_status}"
        return "OBR-25 X" if self.result_status == "X" else None

    @property
    def is_cancelled(self) -> bool:
        return self.mark_of_cancellation is not None

    @property
    def mark_of_control(self) -> str | None:
        """The field that marks its specimen as a control or a calibrator, if one does."""
        return mark_of_control(self._order_and_specimens)

    @property
    def service_codes(self) -> list[str]:
        """The codes of what was ordered: those of OBR-4, or else its text."""
        return (codes_in(self.obr, 4) or [self.obr.get(4, 2)]) if self.obr else []

    @property
    def order_numbers(self) -> list[str]:
        """The order's numbers, the placer's before the filler's."""
        return [
            each.get(n) for n in (2, 3) for each in (self.obr, self.orc) if each and each.get(n)
        ]

    @property
    def specimen_names(self) -> list[str]:
        """The specimens' names as whoever ordered calls them, and then as the lab does."""
        by_lab = (s.get(2, 2) if s.name == "SPM" else s.get(3) for s in self.specimens)
        return list(filter(None, [*self._placers_specimens, *by_lab]))

    @property
    def has_results(self) -> bool:
        return any(obx.get(11).upper() not in NO_RESULT for obx in self.results)

    def as_results(self, number: int) -> Group:
        """Return the group's results. `number` tells it from the message's other groups."""
        with_status = enumerate(obx.get(11).upper() for obx in self.results)
        return self._group([each for each in with_status if each[1] not in NO_RESULT], str(number))

    def as_details(self, number: int) -> list[Group]:
        """Return the values that come with a new order, each to count or be held on its own."""
        statuses = {"O": "F", "": "F"}
        details = [
            self._group(
                [(position, statuses.get(status, status))],
                f"{number}.{position}",
                are_results=False,
            )
            for position, obx in enumerate(self.results)
            if (status := obx.get(11).upper()) != "N" and any(obx.components(5))
        ]
        patient = self._group([], f"{number}.patient", are_results=False)
        return [patient, *(replace(each, patient=()) for each in details)]

    @property
    def identity(self) -> tuple[str, ...]:
        """The parts that identify the message.

        MSH-7 is part of it, since a sender's counter for MSH-10 may start again.
        """
        header = self.header
        return "hl7", header.raw(3), header.raw(4), header.get(7), header.get(10)

    @property
    def _placers_specimens(self) -> list[str]:
        return [each.get(2) for each in self.specimens if each.name == "SPM"]

    @property
    def _order_and_specimens(self) -> list[Segment]:
        return [*filter(None, [self.orc, self.obr]), *self.specimens]

    @cached_property
    def _shared_doubts(self) -> dict[bool, list[Doubt]]:
        """The doubts about all of its values, by whether a value is final."""
        shared = [self.header, *self._order_and_specimens, *self.details.get(-1, ())]
        return {each: _some(doubts_about_value(shared, is_final=each)) for each in (True, False)}

    def _group(
        self, places_and_statuses: list[tuple[int, str]], number: str, *, are_results: bool = True
    ) -> Group:
        read = list(self._read(places_and_statuses, are_results))
        return Group(
            observations=[observation for observation, _ in read],
            doubts={place: doubts for place, (_, doubts) in enumerate(read)},
            patient=list(self.about_the_patient()),
            names={"specimen": self.specimen_names, "order": self.order_numbers},
            specimen_is_senders_own=not any(self._placers_specimens),
            is_in_no_order=True,
            identity=(*self.identity, number),
        )

    def about_the_patient(self) -> Iterator[Observation]:
        if self.pid and (born := self.pid.get(7)):
            days = [time_in(segment.get(field)) for segment, field in self._times_of_collection]
            yield age_observation(time_in(born), [*days, time_in(self.header.get(7))], "PID-7")
        if self.pid and (sex := self.pid.get(8)):
            yield sex_observation(sex, "PID-8")

    @property
    def _times_of_collection(self) -> list[Source]:
        of_order = [(self.obr, 7), (self.obr, 8)] if self.obr else []
        return [*of_order, *((each, 17) for each in self.specimens if each.name == "SPM")]

    def _read(
        self, places_and_statuses: list[tuple[int, str]], are_results: bool
    ) -> Iterator[tuple[Observation, list[Doubt]]]:
        """Read some OBX, each with its doubts. An order's status is only about its results."""
        reported = [(self.obr, 22)] if self.obr else []
        collected = self._times_of_collection
        codes = Counter(self.results[place].raw(3) for place, _ in places_and_statuses)
        specimens = self.specimen_names
        for place, status in places_and_statuses:
            obx = self.results[place]
            observation, doubts = observation_of(obx, status)
            is_alone = codes[obx.raw(3)] == 1
            read_times(observation, obx, collected, reported, self.header, is_latest_run=is_alone)
            if states_a_value(observation):
                is_final = are_results and observation.status != "preliminary"
                own = [obx, *self.details.get(place, ())]
                doubts += [
                    *self._shared_doubts[is_final],
                    *doubts_about_value(own, is_final=is_final),
                ]
            if any(name != next(iter(specimens), None) for name in filter(None, obx.codes(33))):
                doubts.append(Doubt("OBX-33", "names a specimen other than its order's first"))
            yield observation, [*self.doubts, *doubts]


def _some(doubts: Iterator[Doubt]) -> list[Doubt]:
    """Keep a bounded number of distinct doubts, since every result of a message gets a copy."""
    return list(dict.fromkeys(doubts))[:_MOST_DOUBTS]


def structure_of(header: Segment, processing_id: str) -> Structure:
    kind, event = header.get(9).upper(), header.get(9, 2).upper()
    events = {event: Structure(answers_orders=True)} if kind == "ACK" else _STRUCTURES.get(kind, {})
    if not event and kind in ("ORU", "ORM", "ORR"):  # before version 2.3, it may be left out
        event = next(iter(events))
    if event not in events:
        known = ", ".join(f"{kind}^{event}" for kind, each in _STRUCTURES.items() for event in each)
        message = f"{quoted(f'{kind}^{event}')} is not one of {known}"
        raise UnsupportedError(message, field="MSH-9", code="201" if events else "200")
    if not header.get(10):
        raise UnsupportedError("the message control id is missing", field="MSH-10", code="101")
    if (header.get(11).upper() or "P") != processing_id:
        raise UnsupportedError(
            f"is {quoted(header.get(11))}, and this service takes only {processing_id} "
            "(PROBEWISE_HL7_PROCESSING_ID)",
            field="MSH-11",
            code="202",
        )
    return events[event]


def order_groups(segments: list[Segment], structure: Structure) -> list[OrderGroup]:
    header, *body = segments
    doubts = _some(doubts_about_message(segments))
    groups = [OrderGroup(header, doubts)]
    for segment in body:
        if _starts_a_group(segment, groups[-1], structure):
            specimens = _inherited(segment, groups[-1], structure)
            groups.append(OrderGroup(header, doubts, groups[-1].pid, specimens=specimens))
        match segment.name:
            case "PID":
                groups[-1].pid = segment
            case "ORC":
                groups[-1].orc = segment
            case "OBR":
                groups[-1].obr = segment
            case "SPM" | "SAC":
                groups[-1].specimens.append(segment)
            case "OBX":
                groups[-1].results.append(segment)
            case "TCD" | "INV":
                groups[-1].details.setdefault(len(groups[-1].results) - 1, []).append(segment)
    for name in (name for group in groups for name in group.specimen_names + group.order_numbers):
        if UNDECODED in name:
            raise InputError(
                f"{quoted(name)} has bytes that are not {header.codec}", field="MSH-18"
            )
    return [group for group in groups if group.orc or group.obr or group.results]


def _starts_a_group(segment: Segment, last: OrderGroup, structure: Structure) -> bool:
    is_begun = bool(last.orc or last.obr or last.results)
    match segment.name:
        case "PID":  # what follows is about another patient, unless the order is yet to come
            return bool(last.obr or last.results)
        case "ORC":
            belongs_to_obr = (
                structure.orc_follows_obr and last.obr and not (last.orc or last.results)
            )
            return is_begun and not belongs_to_obr
        case "OBR":
            return bool(last.obr or last.results)
        case "SPM":
            return structure.specimen_comes_first and (is_begun or bool(last.specimens))
        case "SAC":
            return structure.specimen_comes_first and bool(last.orc or last.obr)
    return False


def _inherited(first: Segment, last: OrderGroup, structure: Structure) -> list[Segment]:
    """List the specimen segments that a new group takes over from the last.

    A further order keeps the specimen and its containers; a further container, the specimen.
    """
    if not structure.specimen_comes_first or first.name in ("SPM", "PID"):
        return []
    return [each for each in last.specimens if first.name != "SAC" or each.name == "SPM"]
