"""Results as the connectors hand them over: under outside codes, each with its own status."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from datetime import datetime, timedelta, timezone
from typing import Any, ClassVar, Self

from pydantic import Field

from probewise.cases.events import ResultStatus
from probewise.cases.inputs import Result
from probewise.cases.results.attempts import AnyResult
from probewise.cases.results.stated_times import stated_text
from probewise.errors import InputError
from probewise.intake.messages import (
    Address,
    Message,
    Names,
    Reference,
    ResultMessage,
    Sent,
    StatedTime,
    content_digest,
    read_time,
)
from probewise.store.ids import digest
from probewise.store.repeats import Identity
from probewise.store.rows import CaseHeader
from probewise.terms.attribute import Attribute
from probewise.terms.fields import Name
from probewise.terms.problem import NameKind, Problem
from probewise.terms.values import Value, category_text, folded
from probewise.wording import listed, quoted, validated


class Observation(Message):
    codes: list[str] = Field(description="Names for what was measured; the first known one counts.")
    qualified_code: str | None = Field(None, description="PHASE.NAME, which outranks `codes`.")
    is_code_shared: bool = Field(False, description="Another phase measures under the same name.")
    value: Sent = None
    keeps_value: bool = Field(False, description="It is about the value that was sent before.")
    sub_id: str | None = Field(None, description="Tells parts of one observation apart.")
    synonyms: list[str] = Field([], description="Other spellings of a coded value.")
    unit: str | None = None
    unit_text: str | None = Field(None, description="The unit in words, which must agree with it.")
    status: ResultStatus = "final"
    order_id: Name | None = None
    observed_at: StatedTime | None = None
    issued_at: StatedTime | None = Field(None, description="When it was analysed or reported.")
    senders_offset: int | None = Field(
        None, gt=-1440, lt=1440, description="Minutes east of UTC, if no time_zone is set."
    )
    instrument: str | None = None
    unusable: str | None = Field(None, description="Why it cannot count. Remove it in a repair.")
    id: Name | None = Field(None, description="The same for a second delivery.")
    observation_id: Name | None = Field(None, description="The same for a correction of it.")

    @property
    def first_code(self) -> str:
        return next(iter(self.codes), "")

    def attribute(self, problem: Problem) -> str | None:
        known = problem.attributes_by_code
        if self.qualified_code and folded(self.qualified_code) in known:
            return known[folded(self.qualified_code)]
        with_system = [code for code in self.codes if code.rpartition("|")[0]]
        in_a_system = {code.rpartition("|")[2] for code in with_system}
        found = (
            problem.attribute_coded(code, has_other_system=code in in_a_system)
            for code in (*with_system, *self.codes)
        )
        name = next(filter(None, found), None)
        if name and self.qualified_code:
            ending = f".{folded(self.first_code)}"
            if any(folded(code).endswith(ending) for code in problem.attributes[name].codes):
                return None  # the attribute is another phase's measurement of this name
        return name

    def result(self, problem: Problem, name: str) -> Result:
        if self.unusable:
            raise InputError(self.unusable, field=name)
        if (
            self.is_code_shared
            and folded(self.qualified_code or "") not in problem.attributes_by_code
        ):
            raise InputError(
                "more than one phase has a measurement of this name; add the one that is meant to "
                f"the attribute's codes, as in {quoted(self.qualified_code)}",
                field=name,
            )
        value = self._known_spelling(problem.attributes[name], name)
        if value is None and self.status == "final":
            before = ", and none was sent before" if self.keeps_value else ""
            raise InputError(f"a final result has no value{before}", field=name)
        result = self._in_unit(problem, name, value, self.unit)
        if self.unit_text:
            self._check_unit_text(problem, result, value)
        issued_at = self.issued_at and stated_text(self.issued_at)
        return result.model_copy(
            update={"observation_id": self.observation_id, "issued_at": issued_at}
        )

    def _in_unit(self, problem: Problem, name: str, value: Any, unit: str | None) -> Result:
        fields = self.model_dump(include={"status", "order_id", "observed_at", "instrument"})
        try:
            message = validated(ResultMessage, {"values": {name: value}, "unit": unit, **fields})
            return message.results(problem)[0]
        except InputError as error:
            raise error.within((error.field or name).removeprefix("values.")) from None

    def _check_unit_text(self, problem: Problem, result: Result, value: Any) -> None:
        """Refuse a unit whose code and text give two values. A text may also be no unit at all."""
        try:
            by_text = self._in_unit(problem, result.attribute, value, self.unit_text)
        except InputError:
            return
        if by_text.value != result.value:
            raise InputError(
                f"the unit's code is {quoted(self.unit)}, but its text is {quoted(self.unit_text)}",
                field=result.attribute,
            )

    def with_value_of(self, earlier: AnyResult) -> Self:
        """Return a copy that has the value of an `earlier` result.

        A final result keeps its own time, since another time would make a retest of it.
        """
        time = earlier.observed_at and read_time(earlier.observed_at)
        if earlier.status == "preliminary":
            time = self.observed_at or time
        # Its own time of issue is that of the confirmation, and says nothing of the run.
        stated = {"unit": None, "unit_text": None, "issued_at": None}
        return self.model_copy(update={**stated, "value": earlier.value, "observed_at": time})

    def in_senders_zone(self) -> Self:
        if self.senders_offset is None:
            return self
        zone = timezone(timedelta(minutes=self.senders_offset))
        times = {"observed_at": self.observed_at, "issued_at": self.issued_at}
        local = {n: t for n, t in times.items() if isinstance(t, datetime) and not t.tzinfo}
        return self.model_copy(update={n: t.replace(tzinfo=zone) for n, t in local.items()})

    def _known_spelling(self, attribute: Attribute, name: str) -> Any:
        """Return the value, or the category that it and its synonyms stand for."""
        if self.value is None or not attribute.categories:
            return self.value
        texts = map(category_text, [self.value, *self.synonyms])
        codes = (
            attribute.category_code(attribute.category_codes.get(each, each)) for each in texts
        )
        named = [attribute.categories[code] for code in dict.fromkeys(codes) if code is not None]
        if len(named) > 1:
            raise InputError(f"its code and its text stand for {listed(named)}", field=name)
        return named[0] if named else self.value


class CodedResults(Address):
    """A connector's message of results, which names its attributes by code.

    `name_kinds` says what each reference was in the original message.

    A reference that it does not list, such as one given in a repair, outranks the others.
    """

    kind: ClassVar[str] = "coded"

    other_references: list[Reference] = Field([])
    name_kinds: dict[NameKind, list[Reference]] = Field({})
    specimen_is_senders_own: bool = Field(
        False, description="Its names are of the sender's making, and need not be the reference."
    )
    other_order_ids: list[Name] = Field([])
    is_in_no_order: bool = Field(
        False, description="Only their times can show that two of its observations are two runs."
    )
    observations: list[Observation]

    @property
    def references(self) -> list[str]:
        return list(dict.fromkeys([*super().references, *self.other_references]))

    @property
    def order_ids(self) -> list[str]:
        return [*super().order_ids, *self.other_order_ids]

    @property
    def is_recognisable(self) -> bool:
        # One observation can be corrected to a value twice, with another correction between.
        return all(
            each.id and not (each.observation_id and each.status == "corrected")
            for each in self.observations
        )

    @property
    def depends_on_times(self) -> bool:
        return any(
            each.observed_at or each.issued_at or each.status == "withdrawn"
            for each in self.observations
        )

    def names(self, match_by: Collection[NameKind]) -> Names:
        def of_kinds(kinds: Collection[NameKind]) -> list[str]:
            named = {name for kind in kinds for name in self.name_kinds.get(kind, ())}
            return [reference for reference in self.references if reference in named]

        with_a_kind = of_kinds(self.name_kinds)
        if stated := [reference for reference in self.references if reference not in with_a_kind]:
            return Names(stated)
        must_agree = "specimen" in match_by and not (self.order_id and self.specimen_is_senders_own)
        specimens = of_kinds(["specimen"]) if must_agree else []
        return Names(specimens, of_kinds(match_by), are_stated_as_references=False)

    def completed(self, problem: Problem, sent_before: Callable[[str], AnyResult | None]) -> Self:
        def complete(observation: Observation) -> Observation:
            lacks_value = observation.keeps_value and observation.value is None
            name = observation.attribute(problem) if lacks_value else None
            earlier = sent_before(name) if name else None
            return observation.with_value_of(earlier) if earlier else observation

        return self.model_copy(update={"observations": list(map(complete, self.observations))})

    def in_senders_zone(self) -> Self:
        observations = [each.in_senders_zone() for each in self.observations]
        return self.model_copy(update={"observations": observations})

    def parts(self, problem: Problem) -> tuple[list[Self], list[str]]:
        parts, skipped = [], []
        for observation in _one_value_each(self.observations, problem, self.is_in_no_order):
            if observation.attribute(problem):
                parts.append(self.model_copy(update={"observations": [observation]}))
            else:
                skipped.append(observation.first_code)
        return parts, skipped

    def results(self, problem: Problem) -> list[Result]:
        named = ((each, each.attribute(problem)) for each in self.observations)
        return [each.result(problem, name) for each, name in named if name]

    def attributes(self, problem: Problem) -> list[str]:
        counting = (each for each in self.observations if each.status != "preliminary")
        return [name for each in counting if (name := each.attribute(problem))]

    def identity(self, case: CaseHeader, results: list[Result]) -> Identity | None:
        """Return the identity by which a repeat of this observation is known, if it has an id.

        It is unique for the sample, so that a late copy does not land on the case that reworks it.
        """
        (observation,) = self.observations
        if observation.id is None:
            return None
        key = digest("observation", case.problem, case.reference or case.id, observation.id)
        is_revisable = observation.observation_id is not None
        return Identity(key, content_digest(results), is_revisable)

    def without_derived_id(self) -> Self:
        observations = [each.model_copy(update={"id": None}) for each in self.observations]
        return self.model_copy(update={"observations": observations})

    def body_of(self, parts: Sequence[Self]) -> Any:
        observations = [each for part in parts for each in part.observations]
        return self.model_copy(update={"observations": observations}).body() if parts else None

    def body(self) -> Any:
        return self.model_dump(mode="json", exclude_defaults=True)


def _one_value_each(
    observations: Sequence[Observation], problem: Problem, is_in_no_order: bool
) -> list[Observation]:
    """Keep one observation of those that are parts of one run, and not a run each.

    If their values agree, the first counts. If not, a person must say which does.
    """
    kept = dict(enumerate(observations))
    for positions in _parts_of_runs(observations, problem, is_in_no_order):
        values: dict[int, Value] = {}
        for position in positions:
            with suppress(InputError):  # it is held for that reason
                each = observations[position]
                values[position] = each.result(problem, str(each.attribute(problem))).value
        if len(set(values.values())) > 1:
            why = f"the message has the values {listed(values.values())} for one run of the test"
            kept |= {at: kept[at].model_copy(update={"unusable": why}) for at in values}
        else:
            for position in list(values)[1:]:
                del kept[position]
    return list(kept.values())


def _parts_of_runs(
    observations: Sequence[Observation], problem: Problem, is_in_no_order: bool
) -> Iterator[list[int]]:
    """Yield the positions of observations of one attribute that nothing shows to be two runs.

    They have several sub-ids, or they have the same status and times in a message without order.
    """
    by_attribute: dict[str, list[int]] = defaultdict(list)
    for position, each in enumerate(observations):
        if each.status in ("final", "corrected") and (name := each.attribute(problem)):
            by_attribute[name].append(position)
    for positions in by_attribute.values():
        if len({observations[position].sub_id for position in positions}) > 1:
            yield positions
        elif is_in_no_order:
            alike: dict[object, list[int]] = defaultdict(list)
            for position in positions:
                each = observations[position]
                alike[each.status, each.observed_at, each.issued_at].append(position)
            yield from (same for same in alike.values() if len(same) > 1)
