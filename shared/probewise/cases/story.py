"""A case's events in plain words, for the command line and the console."""

from collections.abc import Mapping
from typing import Any


def value_text(value: object) -> str:
    if value is None:
        return "could not be obtained"
    return f"{value:.10g}" if isinstance(value, float) else str(value)


def chances(probabilities: Mapping[str, float], most: int = 3) -> str:
    likeliest = sorted(probabilities.items(), key=lambda item: -item[1])[:most]
    return ", ".join(f"{label} {p:.1%}" for label, p in likeliest)


def told(type: str, data: Mapping[str, Any]) -> str:
    """One event as a sentence or two."""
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
        case "order.claimed":
            return f"Station {data['station']} holds an order until {data['until'][:19]}."
        case "order.cancelled":
            return f"Cancelled the order for {data['test']}. {data['reason']}"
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
            was = (
                f", in place of {data['previous_label']}"
                if data["previous_label"] not in (None, data["label"])
                else ""
            )
            why = "" if data["automatic"] else f" A person's reason: {data['reason']}"
            flag = " Flagged for review." if data["flagged"] else ""
            return f"Labelled {data['label']}{was}, after spending {data['spent']}.{why}{flag}"
        case "referral":
            return f"Referred. {data['reason']}"
        case "cancelled":
            return f"Cancelled. Reason: {data['reason']}"
        case "superseded":
            return f"Reworked as case {data['by']}."
        case "outcome":
            return f"The true label turned out to be {data['label']}."
        case "ignored":
            return f"A request ({data['request']['kind']}) was not carried out. {data['reason']}"
    return type


def _decision(data: Mapping[str, Any]) -> str:
    reasons = data["reasons"]
    best = next(iter(reasons["candidates"]), None)
    worth = ""
    if best and best["expected_saving"] is not None and reasons["by"] == "policy":
        saves = f"{best['expected_saving']:,.2f} for {best['price']}"
        worth = (
            f" {best['test']} should save {saves}."
            if data["order"]
            else f" The best, {best['test']}, would save {saves}."
        )
    return f"At {chances(data['probabilities'])}: {reasons['summary']}{worth}"


def _result(data: Mapping[str, Any]) -> str:
    name, status = data["attribute"], data["status"]
    kind = (
        "Retest"
        if data["retest"]
        else {"preliminary": "Preliminary result", "corrected": "Correction"}.get(status, "Result")
    )
    if status == "withdrawn":
        sentence = f"The value of {name} was withdrawn"
    else:
        sentence = (
            f"{kind}: {name} {'' if data['value'] is None else '= '}{value_text(data['value'])}"
        )
    sent = data.get("original") or {}
    if sent.get("value") is not None:
        sentence += (
            f" (sent as {' '.join(filter(None, [value_text(sent['value']), sent['unit']]))})"
        )
    if "instrument" in data:
        sentence += f", from {data['instrument']}"
    return f"{sentence}. {data.get('note', '')}".strip()
