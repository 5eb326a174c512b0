"""A case's events in plain words, for the command line, the console and audit bundles.

A bundle's `events.csv` is verified word for word. So before a released wording is changed here,
it must be kept beside the one in `audit/earlier_releases.py`.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, assert_never

from probewise.cases import events
from probewise.cases.administration import AdministrativeChange
from probewise.cases.history.chain import Change, read_change
from probewise.deciding.basis import label_text, waiting_text
from probewise.terms.money import mean_text, money_text
from probewise.wording import listed, one_line


def value_text(value: object) -> str:
    if value is None:
        return "could not be obtained"
    return f"{value:.10g}" if isinstance(value, float) else str(value)


def probabilities_text(probabilities: Mapping[str, float], most: int = 3) -> str:
    likeliest = sorted(probabilities.items(), key=lambda item: -item[1])[:most]
    return ", ".join(f"{label} {p:.1%}" for label, p in likeliest)


def failure_text(blamed: Sequence[str]) -> str:
    tests = f" for {listed(blamed)}" if blamed else ""
    return f"The tester failed this unit{tests}, which the problem's spec limits do not explain."


def describe_json(type: str, data: Mapping[str, Any]) -> str:
    """Describe an event from a server, which may be newer than this software."""
    try:
        return describe(read_change(type, data))
    except ValueError:
        return type


def _in_utc(time: str) -> str:
    return time[:19]


def describe(change: Change, time_text: Callable[[str], str] = _in_utc) -> str:
    """Describe one event as a sentence or two, on one line."""
    return one_line(_describe(change, time_text))


def _describe(change: Change, time_text: Callable[[str], str]) -> str:
    match change:
        case events.CaseOpened():
            return _describe_opening(change, time_text)
        case events.DecisionMade():
            return _describe_decision(change)
        case events.TestsExpected():
            return f"Ordered by someone else: {', '.join(change.tests) or 'nothing any more'}."
        case events.ValuesAwaited():
            return f"{waiting_text(change.attributes)} The wait ends at {time_text(change.until)}."
        case events.ValuesOverdue():
            return f"Still no value for {', '.join(change.attributes)}. The wait has ended."
        case events.OrderPlaced():
            again = f" (attempt {change.attempt})" if change.attempt > 1 else ""
            why = f" Reason: {change.reason}" if change.reason else ""
            return f"Ordered {change.test} at {money_text(change.price)}{again}.{why}"
        case events.OrderClaimed():
            return f"Station {change.station} holds an order until {time_text(change.until)}."
        case events.OrderFulfilled():
            return f"All results for {change.test} are in, but one has been withdrawn."
        case events.OrderCancelled():
            return f"Cancelled the order for {change.test}. {change.reason}"
        case events.OrderExpired():
            then = " The case goes on without it." if change.given_up else ""
            return f"The order for {change.test} passed its deadline.{then}"
        case events.OrderRefused():
            return f"The lab has refused the order for {change.test}. {change.reason}"
        case events.ResultRecorded():
            return _describe_result(change)
        case events.Charged():
            what = {"fee": "the shared fee ", "retest": "a retest of ", "test": ""}[change.kind]
            return f"Charged {money_text(change.amount)} for {what}{change.name}."
        case events.PolicyLabelled():
            answer = f"the label {change.label}" if change.label else "a referral"
            spent = money_text(change.spent)
            if change.afterwards:
                return f"The policy alone would have given {answer}, for {spent}."
            return f"The policy's own answer is {answer}, for {spent}. Every test follows."
        case events.Labelled():
            return _describe_label(change)
        case events.LabelNoted():
            why = f" Reason: {change.reason}" if change.reason else ""
            return f"Today's practice has given the label {change.label}.{why}"
        case events.Referred():
            return f"Referred. {change.reason}"
        case events.ResultHeld():
            return f"A result for {change.attribute} could not be used, and is held."
        case events.FailureUnexplained():
            return failure_text(change.blamed)
        case events.ValueConfirmed():
            value = value_text(change.value)
            return f"Confirmed {change.attribute} = {value}. Reason: {change.reason}"
        case events.CaseResumed():
            return "The cause of the referral has gone, and the model takes the case back."
        case events.CaseCancelled():
            return f"Cancelled. Reason: {change.reason}"
        case events.CaseSuperseded():
            return f"Reworked as case {change.by}."
        case events.OutcomeRecorded(label=None):
            return "The result that gave the true label counts no longer."
        case events.OutcomeRecorded(measured=True):
            return f"The true label is {change.label}, as measured."
        case events.OutcomeRecorded():
            return f"The true label turned out to be {change.label}."
        case events.RequestIgnored():
            return f"A request ({change.request['kind']}) was not carried out. {change.reason}"
        case AdministrativeChange():
            return change.type
        case _:
            assert_never(change)


def _describe_opening(opened: events.CaseOpened, time_text: Callable[[str], str]) -> str:
    text = f"Opened with model version {opened.model_version}."
    if opened.shadow:
        text += " It is a rehearsal." if opened.rehearsal else " It stays in shadow."
    if opened.on_trial:
        text += f" Its chance of following version {opened.on_trial} was {opened.live_share:.4g}."
    if opened.tested_at:
        began = time_text(opened.tested_at.replace("T", " "))
        text += f" Station {opened.station} tested it at {began}, and has reported what follows."
    return f"{text} It reworks case {opened.supersedes}." if opened.supersedes else text


def _describe_decision(decision: events.DecisionMade) -> str:
    reasons = decision.reasons
    text = str(reasons["summary"])
    if decision.probabilities:
        text = f"At {probabilities_text(decision.probabilities)}: {text}"
    best = next(iter(reasons["candidates"]), None)
    has_saving = best is not None and best["expected_saving"] is not None
    if best is None or not has_saving or reasons["by"] != "policy" or "ruled_out" in reasons:
        return text
    saving = f"{mean_text(best['expected_saving'])} for {best['price']}"
    if decision.order:
        return f"{text} {best['test']} should save {saving}."
    return f"{text} The best, {best['test']}, would save {saving}."


def _describe_label(change: events.Labelled) -> str:
    if change.flagged and not change.automatic:
        return f"{change.reason} A person's label, {change.label}, stands. Flagged for review."
    text = f"Labelled {label_text(change.label, change.basis)}"
    if change.bin is not None:
        text += f", bin {change.bin}"
    if change.previous_label not in (None, change.label):
        text += f", in place of {change.previous_label}"
    text += f", after spending {money_text(change.spent)}."
    if not change.automatic:
        text += f" A person's reason: {change.reason}"
    return f"{text} Flagged for review." if change.flagged else text


def _describe_result(result: events.ResultRecorded) -> str:
    if result.status == "withdrawn":
        text = f"The value of {result.attribute} was withdrawn"
    elif result.status == "preliminary" and result.value is None:
        text = f"Preliminary result: {result.attribute} has no value yet"
    else:
        headings = {"preliminary": "Preliminary result", "corrected": "Correction"}
        heading = "Retest" if result.retest else headings.get(result.status, "Result")
        equals = "" if result.value is None else "= "
        text = f"{heading}: {result.attribute} {equals}{value_text(result.value)}"
    if result.original and result.original["value"] is not None:
        as_sent = f"{value_text(result.original['value'])} {result.original['unit'] or ''}"
        if as_sent.strip() != value_text(result.value):
            text += f" (sent as {as_sent.strip()})"
    if result.instrument:
        text += f", from {result.instrument}"
    text += "."
    if result.effect == "restore":
        text += f" Another attempt's value, {value_text(result.restored_value)}, counts."
    if result.note:
        text += f" {result.note}"
    return f"{text} Reason: {result.reason}" if result.reason else text
