"""How release 0.1.0 put an event into words. Its bundles' `events.csv` is checked against this."""

from collections.abc import Mapping
from typing import Any

_PLAIN = {
    "order.claimed": "Station {station} holds an order until {until:.19}.",
    "order.cancelled": "Cancelled the order for {test}. {reason}",
    "referral": "Referred. {reason}",
    "cancelled": "Cancelled. Reason: {reason}",
    "superseded": "Reworked as case {by}.",
    "outcome": "The true label turned out to be {label}.",
    "ignored": "A request ({request[kind]}) was not carried out. {reason}",
}


def describe_as_first_release(type: str, data: Mapping[str, Any]) -> str:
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
