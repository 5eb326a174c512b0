"""Records the results of one message: each is classified, logged with its effect, and charged."""

from collections.abc import Collection, Sequence

from probewise.cases import charges
from probewise.cases.events import ResultHeld, ResultRecorded
from probewise.cases.history.journal import Journal
from probewise.cases.inputs import Result
from probewise.cases.results.attempts import fingerprint
from probewise.cases.results.classification import Ordered, ResultClass, Retest, classify
from probewise.cases.results.effects import UnknownTurnError, ValueChange, effect_of

_UNKNOWN_TURN = ValueChange(
    "none", "Whether it came before or after the value that counts depends on the time_zone."
)


def record_results(
    journal: Journal, results: Sequence[Result], actor: str, received_at: str
) -> bool:
    """Record the results, and tell whether they brought a value that nobody had ordered."""
    in_message = {result.attribute for result in results}
    recorded = [_record(journal, result, in_message, actor, received_at) for result in results]
    return any(each and each.effect == "set" and not each.answers for each in recorded)


def check_turns(journal: Journal, results: Sequence[Result], received_at: str) -> None:
    """Raise `UnknownTurnError` if the effect of one of a message's results cannot be told."""
    in_message = {result.attribute for result in results}
    for result in results:
        _effect(journal, result, classify(journal.case, result, in_message), received_at)


def note_held(journal: Journal, attributes: Sequence[str], actor: str, received_at: str) -> None:
    """Note the values that could not be used, so that no label is given past them."""
    case = journal.case
    for name in attributes:
        if name not in case.held and case.status != "cancelled":
            journal.write(ResultHeld(attribute=name, received_at=received_at), actor)


def _effect(
    journal: Journal, result: Result, classed: ResultClass, received_at: str
) -> ValueChange:
    rule = journal.problem.attributes[result.attribute].retest
    return effect_of(journal.case, result, classed, rule, received_at, journal.zone)


def _record(
    journal: Journal, result: Result, in_message: Collection[str], actor: str, received_at: str
) -> ResultRecorded | None:
    case, problem, attribute = journal.case, journal.problem, result.attribute
    classed = classify(case, result, in_message)
    order = classed.order if isinstance(classed, Ordered) else None
    is_retest = isinstance(classed, Retest) and case.status != "cancelled"
    try:
        change = _effect(journal, result, classed, received_at)
    except UnknownTurnError:  # intake holds such a result, unless the two came at the same moment
        change = _UNKNOWN_TURN
    does_nothing = change.effect == "none" and not (order or is_retest)
    if does_nothing and fingerprint(result) == case.attempts_at(attribute).last_fingerprint:
        return None  # the very same message again, which is not worth a line of the history

    recorded = ResultRecorded(
        **vars(result),
        received_at=received_at,
        answers=order.id if order else None,
        retest=is_retest,
        effect=change.effect,
        note=change.note,
        restored_value=change.restored_value,
    )
    # No test of ours yields a value in hand, or any value in shadow.
    if is_retest and not (attribute in problem.known or case.shadow):
        test = charges.retested_test(case, problem, attribute)
        fees = charges.fees_due(case, problem, test)  # before the new value shows their set-up
        journal.write(recorded, actor)
        charges.charge_retest(journal, attribute, test, fees)
    else:
        journal.write(recorded, actor)
        if order:
            charges.charge_order(journal, order)
    if change is _UNKNOWN_TURN:
        note_held(journal, [attribute], actor, received_at)
    return recorded
