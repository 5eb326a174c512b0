"""Hands what a connector has read to intake, and says what became of each group."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from probewise.config.caps import enforce
from probewise.connectors.doubts import Doubt, states_a_value, with_doubts
from probewise.errors import InputError, ProbewiseError
from probewise.intake.coded import CodedResults, Observation
from probewise.intake.documents import storable
from probewise.intake.stages import Receipt
from probewise.store.ids import digest, split_order_id
from probewise.store.unit_of_work import UnitOfWork
from probewise.terms.problem import PATIENT_AGE, PATIENT_SEX, NameKind, Problem
from probewise.usecases import orders, problems, results
from probewise.wording import listed, validated


@dataclass(frozen=True, kw_only=True)
class Group:
    """Observations about one sample: an OBR group, an Observation resource, a test record."""

    observations: Sequence[Observation]
    doubts: Mapping[int, Sequence[Doubt]] = field(default_factory=dict)  # by an observation's place
    patient: Sequence[Observation] = ()  # age and sex, which go only to a problem that uses them
    case_id: str | None = None  # if it revises what that case was sent
    reference: str | None = None  # if the format has one field for it
    names: Mapping[NameKind, Sequence[str]] = field(default_factory=dict)  # or else all that may be
    specimen_is_senders_own: bool = False  # it has only names that the sender made up
    is_in_no_order: bool = False  # a later observation need not be a later run
    failed: Sequence[str] | None = None  # if a tester failed the unit, the tests that it blames
    identity: Sequence[str] = ()  # the same for a second delivery; empty if there is no telling

    def with_doubts_applied(self, harmless: str) -> "Group":
        """Mark each observation as unusable that has a doubt which `harmless` does not list."""
        observations = [
            with_doubts(each, self.doubts[place], harmless) if self.doubts.get(place) else each
            for place, each in enumerate(self.observations)
        ]
        return replace(self, observations=observations, doubts={})


@dataclass(frozen=True, kw_only=True)
class GroupReceipt:
    case_id: str | None = None
    problem: str | None = None
    accepted: int = 0  # observations that count, whether they are new or repeats
    is_repeat: bool = False
    skipped: Sequence[str] = ()  # codes that the problem does not use
    waiting: str | None = None  # why it is held until its case opens
    errors: Sequence[ProbewiseError] = ()  # why something is held for repair, or not stored at all

    @property
    def reasons(self) -> list[str]:
        return list(dict.fromkeys(storable(str(error)) for error in self.errors))


def deliver(work: UnitOfWork, groups: Sequence[Group], problem: str | None) -> list[GroupReceipt]:
    """Take in a connector's groups of results, and return a receipt for each.

    Only what some problem uses is passed on, even to be held: the rest may be about a person.
    """
    enforce("max_batch_results", len(groups), "groups of results in one message")
    terms = problems.terms_of_every_model(work, problem).values()
    harmless = work.settings.harmless_parts
    groups = [_with_full_order_ids(work, group.with_doubts_applied(harmless)) for group in groups]
    translated = [_translate(group, problem, terms, work.caller.actor) for group in groups]
    messages = [message for message, _ in translated if message]
    receipts = iter(results.post_coded_results(work, messages))
    return [_with(next(receipts), own) if message else own for message, own in translated]


def _with_full_order_ids(work: UnitOfWork, group: Group) -> Group:
    names = {
        kind: [orders.full_id(work, name) for name in each] for kind, each in group.names.items()
    }
    return replace(group, names=names)


def skipped_note(receipts: Sequence[GroupReceipt]) -> str | None:
    codes = list(dict.fromkeys(code for receipt in receipts for code in receipt.skipped))
    return f"skipped codes that the problem does not use: {listed(codes, 50)}" if codes else None


def _translate(
    group: Group, problem: str | None, terms: Collection[Problem], actor: str
) -> tuple[CodedResults | None, GroupReceipt]:
    """The message for intake, if there is one, and what is known of the group without it."""
    names = [name for each in group.names.values() for name in each]
    order_ids = list(dict.fromkeys(name.lower() for name in names if split_order_id(name)))
    order_id = next(iter(order_ids), None)
    kept, skipped = [], []
    for observation, id in zip(group.observations, _observation_ids(group, actor), strict=True):
        if any(map(observation.attribute, terms)):
            kept.append(observation.model_copy(update={"id": id, "order_id": order_id}))
        else:
            skipped.append(observation.first_code)
    # A message about other tests must not wait for a case, and a withdrawn one may be a mix-up.
    if not group.observations or any(map(states_a_value, kept)):
        kept += _about_the_patient(group, terms, actor)
    if not kept and group.failed is None:
        return None, GroupReceipt(skipped=skipped)

    users = [each for each in terms if any(observation.attribute(each) for observation in kept)]
    name_kinds = _names_in_use(group, users or terms, has_order_id=order_id is not None)
    all_names = [group.reference, *(name for each in name_kinds.values() for name in each)]
    references = list(dict.fromkeys(filter(None, all_names)))
    body = {
        "case_id": group.case_id,
        "problem": problem,
        "order_id": order_id,
        "other_order_ids": order_ids[1:],
        "reference": next(iter(references), None),
        "other_references": references[1:],
        "name_kinds": name_kinds,
        "specimen_is_senders_own": group.specimen_is_senders_own,
        "is_in_no_order": group.is_in_no_order,
        "observations": kept,
        "failed": group.failed,
    }
    try:
        return validated(CodedResults, body), GroupReceipt(skipped=skipped)
    except InputError as error:
        return None, GroupReceipt(skipped=skipped, errors=[error])


def _about_the_patient(group: Group, terms: Collection[Problem], actor: str) -> list[Observation]:
    def identified(observation: Observation) -> Observation:
        id = digest(actor, *group.identity, observation.first_code, str(observation.value))
        return observation.model_copy(update={"id": id if group.identity else None})

    return [identified(each) for each in group.patient if any(map(each.attribute, terms))]


def _observation_ids(group: Group, actor: str) -> Iterator[str | None]:
    """Yield an id for each observation.

    Each has its own, since some of a group may be taken in while others are held.
    """
    occurrences: Counter[str] = Counter()
    for observation in group.observations:
        code = observation.first_code
        occurrences[code] += 1
        parts = actor, *group.identity, code, str(occurrences[code])
        yield digest(*parts) if group.identity else None


def _names_in_use(
    group: Group, terms: Collection[Problem], *, has_order_id: bool
) -> dict[NameKind, list[str]]:
    kinds = {kind for each in terms for kind in each.match_by}
    specimens = [name for name in group.names.get("specimen", ()) if name]
    if has_order_id or (specimens and "specimen" in kinds):
        kinds.discard("subject")  # it may be a person, so it is only a last resort
    usable = {
        kind: [name for name in names if name and not split_order_id(name)]
        for kind, names in group.names.items()
        if kind in kinds
    }
    return {kind: names for kind, names in usable.items() if names}


def _with(receipt: Receipt, own: GroupReceipt) -> GroupReceipt:
    return GroupReceipt(
        case_id=receipt.destination.case_id,
        problem=receipt.destination.problem,
        accepted=receipt.usable,
        is_repeat=receipt.status == "repeat",
        skipped=[
            *own.skipped,
            *(c for c in receipt.skipped if c not in (PATIENT_AGE, PATIENT_SEX)),
        ],
        waiting=receipt.reason if receipt.awaits_case else None,
        errors=() if receipt.awaits_case else receipt.errors,
    )
