"""Divides a message into its orders. Only MSH, ORC, OBR, OBX, SPM and SAC are looked at."""

from dataclasses import dataclass, field
from datetime import UTC, tzinfo
from typing import NamedTuple

from probewise.connectors.delivery import Group
from probewise.connectors.hl7.observations import NO_RESULT, codes_in, observation_of
from probewise.connectors.hl7.syntax import Segment, moment
from probewise.errors import InputError
from probewise.wording import quoted


class Structure(NamedTuple):
    places_orders: bool = False
    specimen_comes_first: bool = False  # and holds for the orders after it
    orc_follows_obr: bool = False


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
}
_CANCELLING = ("CA", "OC", "CR", "DC", "OD", "DR", "UA")  # table 0119
_NOT_A_PATIENTS = ("Q", "C", "E", "V", "F", "O")  # table 0369: controls, calibrators and the like


class UnsupportedError(InputError):
    """A message is of a kind that is not supported. `facts["code"]` is from HL7's table 0357."""


@dataclass
class OrderGroup:
    """An order with its specimen and its results. A specimen's own OBX have no order."""

    header: Segment
    orc: Segment | None = None
    obr: Segment | None = None
    specimens: list[Segment] = field(default_factory=list)  # SPM and SAC
    results: list[Segment] = field(default_factory=list)

    @property
    def control(self) -> str:
        return self.orc.get(1).upper() if self.orc else ""

    @property
    def result_status(self) -> str:
        return self.obr.get(25).upper() if self.obr else ""

    @property
    def is_cancelled(self) -> bool:
        order_status = self.orc.get(5).upper() if self.orc else ""
        return (
            self.control in _CANCELLING or order_status in ("CA", "DC") or self.result_status == "X"
        )

    @property
    def is_quality_control(self) -> bool:
        roles = (each.get(11).upper() for each in self.specimens if each.name == "SPM")
        return any(role in _NOT_A_PATIENTS for role in roles)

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
        with_status = ((obx, obx.get(11).upper()) for obx in self.results)
        return self._group([each for each in with_status if each[1] not in NO_RESULT], str(number))

    def as_details(self, number: int) -> list[Group]:
        """Return the values that come with a new order, each to count or be held on its own."""
        statuses = {"O": "F", "": "F"}
        return [
            self._group([(obx, statuses.get(status, status))], f"{number}.{position}")
            for position, obx in enumerate(self.results)
            if (status := obx.get(11).upper()) != "N" and any(obx.components(5))
        ]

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

    def _group(self, results: list[tuple[Segment, str]], number: str) -> Group:
        sent = moment(self.header.get(7))
        zone: tzinfo = (sent and sent.tzinfo) or UTC
        collected = moment(self.obr.get(7), zone) if self.obr else None
        return Group(
            observations=[observation_of(obx, collected, zone, status) for obx, status in results],
            names={"specimen": self.specimen_names, "order": self.order_numbers},
            specimen_is_senders_own=not any(self._placers_specimens),
            identity=(*self.identity, number),
        )


def structure_of(header: Segment, processing_id: str) -> Structure:
    kind, event = header.get(9).upper(), header.get(9, 2).upper()
    events = _STRUCTURES.get(kind, {})
    if not event and kind in ("ORU", "ORM"):  # before version 2.3, it may be left out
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
    groups = [OrderGroup(header)]
    for segment in body:
        if _starts_a_group(segment, groups[-1], structure):
            groups.append(OrderGroup(header, specimens=_inherited(segment, groups[-1], structure)))
        match segment.name:
            case "ORC":
                groups[-1].orc = segment
            case "OBR":
                groups[-1].obr = segment
            case "SPM" | "SAC":
                groups[-1].specimens.append(segment)
            case "OBX":
                groups[-1].results.append(segment)
    for name in (name for group in groups for name in group.specimen_names + group.order_numbers):
        if "\ufffd" in name:
            raise InputError(f"{quoted(name)} is not in this character set", field="MSH-18")
    return [group for group in groups if group.orc or group.obr or group.results]


def _starts_a_group(segment: Segment, last: OrderGroup, structure: Structure) -> bool:
    is_begun = bool(last.orc or last.obr or last.results)
    match segment.name:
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
    if not structure.specimen_comes_first or first.name == "SPM":
        return []
    return [each for each in last.specimens if first.name != "SAC" or each.name == "SPM"]
