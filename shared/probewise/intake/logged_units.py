"""Opens a case for a unit that a tester has tested by the plan, and whose log is posted later."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, time
from itertools import compress
from typing import NamedTuple, Self, TypeGuard

from probewise.cases import inputs
from probewise.cases.history.chain import instant
from probewise.cases.prospects import is_cancelled
from probewise.cases.state import Case
from probewise.deciding.model import Model
from probewise.deciding.rules import spec_limit_rules_met
from probewise.errors import ConflictError, UnavailableError
from probewise.intake import results
from probewise.intake.addressed import AddressedResult, Log
from probewise.intake.first_units import require_unit_definitions
from probewise.intake.messages import Message
from probewise.intake.openings import inputs_of_a_test
from probewise.intake.stages import UNUSABLE, Destination, Handled, Parsed
from probewise.store import cases, inbox, problems, repeats
from probewise.store.ids import digest, new_case_id
from probewise.store.inbox import NewInput
from probewise.store.repeats import Identity
from probewise.store.unit_of_work import UnitOfWork
from probewise.store.writes import WriteBatch
from probewise.terms.problem import Problem
from probewise.terms.program import bins_in
from probewise.terms.values import Value

_ANOTHER_PASS = (
    "is a running number, and another pass of the lot has given it to a unit already. If that is "
    "the same device, remove log.running_number. If not, give this one another reference"
)
_FAILED_BEFORE = "Every test is due: an earlier run of this unit has failed"


class _Run(NamedTuple):
    """One run of a unit. Once it has failed a sampled test, no retest passes without that one."""

    values: Mapping[str, Value]
    blamed: Sequence[str] | None
    all_tests_because: str | None = None  # unless it has passed them

    @classmethod
    def of_results(cls, logged: inputs.Results, why: str | None = None) -> Self:
        return cls({each.attribute: each.value for each in logged.results}, logged.failed, why)

    @classmethod
    def of_case(cls, case: Case, waiting: list[inputs.Input], problem: Problem) -> Self:
        for unit in waiting:
            if isinstance(unit, inputs.LoggedUnit):
                return cls.of_results(unit.results, unit.all_tests_because)
        has_passed = case.label not in (None, problem.fail_label)
        return cls(
            case.values, case.unexplained_failure, None if has_passed else case.all_tests_because
        )

    def not_repeated(self, before: "_Run", model: Model, skipped: set[str]) -> list[str]:
        """List the `skipped` attributes that the run `before` has failed, and this one lacks."""
        problem = model.problem
        broken = spec_limit_rules_met(problem, before.values)
        failed = {rule.when[0].attribute for rule in broken}
        failed.update(filter(None, map(problem.attribute_coded, before.blamed or ())))
        return sorted(name for name in failed & skipped if self.values.get(name) is None)


def is_logged_unit(message: Message) -> TypeGuard[AddressedResult]:
    return isinstance(message, AddressedResult) and message.log is not None


def open_logged_case(work: UnitOfWork, parsed: Parsed) -> Handled | None:
    """Open the unit's case. A later run of the same unit supersedes it.

    Returns None if the values are plain results: the problem has no program, or someone else has
    opened the case.
    """
    incoming, message = parsed
    assert is_logged_unit(message)
    log, name = message.log, message.problem or incoming.sender.scope.sole_problem
    if not (log and name and message.reference) or message.case_id or message.order_id:
        return None
    try:
        active = problems.get(work.connection, incoming.sender.scope, name)
    except UNUSABLE:
        return None
    model = work.catalog.model(work.connection, name, active.active_model, active.revision)
    if model.problem.retired or not (program := model.problem.program):
        return None
    if model.problem.has_units:
        require_unit_definitions()
    case = Case(new_case_id(), name, message.reference, active.active_model)
    holders = cases.reserve_references(work.connection, [case])
    is_first = holders[message.reference] == case.id
    earlier = None
    if not is_first:
        [earlier] = cases.states_and_inputs(work.connection, [holders[message.reference]])
        if not (_is_logged(*earlier) or is_cancelled(*earlier)):
            return None
        try:
            earlier = work.whole(earlier[0]), earlier[1]
        except UnavailableError as fault:  # held, so that it does not stop the other messages
            destination = Destination(None, name, case.reference)
            return Handled(incoming, message, destination, errors=(fault,))
    # The other fields depend on which files are posted together.
    own = message.model_dump_json(include={"values", "log"}, exclude={"log": {"running_number"}})
    identity = Identity(digest("logged unit", name, message.reference, own), digest(own))
    may_be_another = log.running_number and not is_first
    if may_be_another and not repeats.contents_of(work.connection, [identity.key]):
        error = ConflictError(_ANOTHER_PASS, field="reference")
        return Handled(incoming, message, Destination(None, name, case.reference), errors=(error,))
    if repeats.register(work.connection, [identity]) != ["new"] and not is_first:
        return Handled(incoming, message, repeats=len(message.values or ()) or 1)

    case.tested_at = _tested_at(work, log, model.problem)
    with WriteBatch(work.connection) as batch:
        cases.create(batch, [case])
    plain = message.model_copy(update={"case_id": case.id, "reference": None, "log": None})
    body = plain.model_dump(mode="json", exclude_defaults=True)
    [handled] = results.prepare(work, [Parsed(incoming._replace(body=body), plain)])
    logged = inputs.Results(
        results=[*handled.results], held=[*handled.unread], failed=message.failed
    )
    skipped = _left_out_by_the_plan(model)
    names = {*(result.attribute for result in logged.results), *logged.held}
    run, other = _Run.of_results(logged), earlier and _Run.of_case(*earlier, model.problem)
    as_retest = other and _why_a_retest_needs_all(run.not_repeated(other, model, skipped), other)
    # A tester follows one flow for all its units, so they take no part in a draw.
    arm = inputs.Arm(shadow=model.problem.live_share_in_force < 1)
    unit = inputs.LoggedUnit(
        arm=arm,
        station=log.tester,
        tested_at=case.tested_at,
        results=logged,
        fully_tested=not (arm.shadow or skipped.isdisjoint(names)),
        bins=bins_in(log.model_dump()),
        lot=log.lot,
        all_tests_because=as_retest or program.why_all_tests(log.program, log.revision),
    )
    new = inputs_of_a_test(work, incoming.sender, case, unit, holders)
    if other and not unit.supersedes and (failed := other.not_repeated(run, model, skipped)):
        verdict = inputs.Results(results=[], failed=failed)  # for the retest, which came in first
        new.append(NewInput(holders[message.reference], name, incoming.sender.actor, verdict))
    with WriteBatch(work.connection) as batch:
        inbox.add(batch, new)
    return handled._replace(opened=case)


def _is_logged(case: Case, waiting: list[inputs.Input]) -> bool:
    return case.logged is not None or any(isinstance(w, inputs.LoggedUnit) for w in waiting)


def _why_a_retest_needs_all(not_repeated: list[str], before: _Run) -> str | None:
    if not_repeated:
        return f"{_FAILED_BEFORE} {not_repeated[0]}."
    why = before.all_tests_because
    return why if why and why.startswith(_FAILED_BEFORE) else None


def _tested_at(work: UnitOfWork, log: Log, problem: Problem) -> str:
    """A tester's clock has no zone. Any one zone keeps the order of its own runs."""
    stated = log.tested_at or datetime.now(UTC)
    moment = stated if isinstance(stated, datetime) else datetime.combine(stated, time())
    zone = moment.tzinfo or work.settings.zone_of(problem.time_zone) or UTC
    return instant(moment.replace(tzinfo=zone))


def _left_out_by_the_plan(model: Model) -> set[str]:
    """Find the attributes that a tester logs only of a fully tested unit."""
    planned = model.in_mode(model.mode_of_logs).sure_tests
    planned = planned | model.tariff.marked(t for r in model.problem.all_rules for t in r.order)
    is_planned = (planned @ model.tariff.yielding > 0) | model.tariff.in_hand
    return set(compress(model.problem.attributes, ~is_planned))
