"""All that the audit knows of how earlier releases differed from this one.

What they stored must verify and replay for ever, so nothing here is ever taken out.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from probewise.cases.administration import KeyCreated
from probewise.cases.announcements import event_id_in
from probewise.cases.events import DecisionMade
from probewise.cases.history.chain import Event
from probewise.cases.releases import FIRST_RELEASE
from probewise.cases.state import Case
from probewise.deciding.batch import Known

_PLAIN = {
    "order.claimed": "Station {station} holds an order until {until:.19}.",
    "order.cancelled": "Cancelled the order for {test}. {reason}",
    "referral": "Referred. {reason}",
    "cancelled": "Cancelled. Reason: {reason}",
    "superseded": "Reworked as case {by}.",
    "outcome": "The true label turned out to be {label}.",
    "ignored": "A request ({request[kind]}) was not carried out. {reason}",
}


def is_bundle_of_first_release(software: str | None) -> bool:
    """Tell by a manifest's `software`, which the first release did not write."""
    return software is None


def is_by_later_release(event: Event) -> bool:
    """Tell whether the event shows that a release after the first has written it."""
    match event.data:
        case DecisionMade(software=software):
            return software != FIRST_RELEASE
        case KeyCreated(fingerprint=fingerprint):
            return fingerprint is not None
    return False


def leaves_requests_undated(made: DecisionMade) -> bool:
    """Tell whether the release that made a decision dated only openings and results."""
    return made.software == FIRST_RELEASE


def known_as_told(case: Case, made: DecisionMade) -> Known:
    """Return what the release that made a decision told its model about the case."""
    known = case.known(without_open_orders=made.without_open_orders)
    if made.software == FIRST_RELEASE:  # it counted every round, and let a blank show a paid fee
        return replace(known, rounds=case.rounds, free_blanks=())
    return known


def message_as_written_then(expected: Any, found: Any) -> Any:
    """Put the `expected` body of a feed's message into the earlier form that `found` has."""
    then = {**expected, "data": dict(expected["data"])}
    if found["id"] == event_id_in(expected["id"]):  # up to 0.2.0, the id was the event's own
        then["id"] = found["id"]
    if "short_id" not in found["data"]:  # the first release wrote none
        then["data"].pop("short_id", None)
    return then


def describe_as_first_release(type: str, data: Mapping[str, Any]) -> str:
    """Put an event into the words of the first release, which its bundles' `events.csv` has."""
    match type:
        case "opened":
            rework = f" It reworks case {data['supersedes']}." if data["supersedes"] else ""
            return f"Opened with model version {data['model_version']}.{rework}"
        case "decision":
            return _decision(data)
        case "order":
            again = f" (attempt {data['attempt']})" if data["attempt"] > 1 else ""
            why = f" Reason: {data['reason']}" if "reason" in data else ""
            return f"Ordered {data['test']} at {data['price']}{again}.{why}"
        case "order.expired":
            then = " The case goes on without it." if data["given_up"] else ""
            return f"The order for {data['test']} passed its deadline.{then}"
        case "result":
            return _result(data)
        case "charge":
            what = {"fee": "the shared fee ", "retest": "a retest of "}.get(data["kind"], "")
            return f"Charged {data['amount']} for {what}{data['name']}."
        case "policy_label":
            answer = f"the label {data['label']}" if data["label"] else "a referral"
            return f"The policy's own answer is {answer}, for {data['spent']}. Every test follows."
        case "label":
            return _label(data)
    return _PLAIN[type].format_map(data) if type in _PLAIN else type


def _decision(data: Mapping[str, Any]) -> str:
    reasons = data["reasons"]
    likeliest = sorted(data["probabilities"].items(), key=lambda item: -item[1])[:3]
    text = f"At {', '.join(f'{label} {p:.1%}' for label, p in likeliest)}: {reasons['summary']}"
    best = next(iter(reasons["candidates"]), None)
    if not best or best["expected_saving"] is None or reasons["by"] != "policy":
        return text
    saving = f"{best['expected_saving']:,.2f} for {best['price']}"
    if data["order"]:
        return f"{text} {best['test']} should save {saving}."
    return f"{text} The best, {best['test']}, would save {saving}."


def _label(data: Mapping[str, Any]) -> str:
    is_changed = data["previous_label"] not in (None, data["label"])
    was = f", in place of {data['previous_label']}" if is_changed else ""
    why = "" if data["automatic"] else f" A person's reason: {data['reason']}"
    flag = " Flagged for review." if data["flagged"] else ""
    return f"Labelled {data['label']}{was}, after spending {data['spent']}.{why}{flag}"


def _result(data: Mapping[str, Any]) -> str:
    name, status, value = data["attribute"], data["status"], data["value"]
    headings = {"preliminary": "Preliminary result", "corrected": "Correction"}
    heading = "Retest" if data["retest"] else headings.get(status, "Result")
    text = f"{heading}: {name} " + (
        "could not be obtained" if value is None else f"= {_value(value)}"
    )
    if status == "withdrawn":
        text = f"The value of {name} was withdrawn"
    sent = data.get("original") or {}
    if sent.get("value") is not None:
        text += f" (sent as {' '.join(filter(None, [_value(sent['value']), sent['unit']]))})"
    if "instrument" in data:
        text += f", from {data['instrument']}"
    return f"{text}. {data.get('note', '')}".strip()


def _value(value: object) -> str:
    return f"{value:.10g}" if isinstance(value, float) else str(value)
