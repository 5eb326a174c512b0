"""Writes an order or its cancellation as an OML^O21, and a label as an ORU^R01."""

import hashlib
from collections.abc import Mapping
from datetime import datetime
from typing import Any, Literal, NamedTuple

from probewise.cases.announcements import LABEL, REFERRAL, WITHDRAWAL
from probewise.cases.short_ids import short_id
from probewise.connectors.hl7.observations import SYSTEMS
from probewise.connectors.hl7.syntax import Fields, written
from probewise.connectors.hl7.times import stamp
from probewise.connectors.outgoing import CodedOrder
from probewise.deciding.basis import BASIS_TEXTS
from probewise.store.rows import OrderRow

Control = Literal["NW", "CA"]
_SPECIMEN_TYPE = ["UNK", "Unknown", "NULLFL"]
_STATUSES = {  # OBX-11, by the announcement's type and whether the case had a label before it
    (LABEL, False): "F",
    (LABEL, True): "C",
    (REFERRAL, False): "I",
    (REFERRAL, True): "W",
    (WITHDRAWAL, False): "X",
    (WITHDRAWAL, True): "W",
}


class Route(NamedTuple):
    processing_id: str
    application: str = ""  # the receiver's
    facility: str = ""


def order_message(coded: CodedOrder, route: Route, control: Control | None = None) -> str:
    """Write an order as an OML^O21.

    By default it is a new order or, once the order is cancelled or has expired, its cancellation.
    """
    order, number = coded.order, short_id(coded.order.id)
    control = control or ("CA" if order.status in ("cancelled", "expired") else "NW")
    system, _, code = coded.code.rpartition("|")
    system = next((name for name, url in SYSTEMS.items() if url == system), system)
    return written(
        _header(
            order.problem, order.placed_at, "OML_O21", control_id_of_order(order, control), route
        ),
        ["ORC", control, number, *[""] * 6, stamp(order.placed_at)],
        ["OBR", "1", number, "", [code, order.test, system], *[""] * 13, order.id],
        ["SPM", "1", coded.reference, "", _SPECIMEN_TYPE],
    )


def label_message(announced: Mapping[str, Any], route: Route) -> str:
    """Write the CloudEvent of a label, a referral or a withdrawal as a result."""
    data, time = announced["data"], datetime.fromisoformat(announced["time"])
    label, earlier = data.get("label"), data["previous_label"]
    status = _STATUSES[announced["type"], earlier is not None]
    reference = data["reference"] or data["case_id"]
    service = [data["problem"], data["problem"], "L"]
    case_number, issued = short_id(f"{data['case_id']}.0"), stamp(time)
    report_status = "C" if earlier else status
    result: Fields = ["OBX", "1", "ST", service, "", label or earlier or "", *[""] * 5, status]
    method: Fields = (
        ["", "", [basis, BASIS_TEXTS[basis], "L"]] if (basis := data.get("basis")) else []
    )
    return written(
        _header(data["problem"], time, "ORU_R01", _control_id(announced["id"]), route),
        ["OBR", "1", reference, case_number, service, *[""] * 17, issued, "", "", report_status],
        [*result, "", "", issued, *method],
        ["NTE", "1", "", data["reason"]],
        ["SPM", "1", reference, "", _SPECIMEN_TYPE],
    )


def control_id_of_order(order: OrderRow, control: Control = "NW") -> str:
    """Return MSH-10 of an order's message. After a restore, its id may be another test's."""
    return _control_id(f"{order.id} {order.test} {control}")


def _control_id(about: str) -> str:
    """Derive MSH-10. The same news always has the same one, so that a receiver can drop repeats."""
    return hashlib.sha256(about.encode()).hexdigest()[:20]


def _header(problem: str, time: datetime, structure: str, control_id: str, route: Route) -> Fields:
    parties = "PROBEWISE", problem, route.application, route.facility
    kind = [*structure.split("_"), structure]
    version = control_id, route.processing_id, "2.5.1", *[""] * 5, "UNICODE UTF-8"
    return ["MSH", *parties, stamp(time), "", kind, *version]
