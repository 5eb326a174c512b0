"""A problem: attributes, tests, labels, error costs and rules. Also the shape of a problem file."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from decimal import Decimal
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from typing import Annotated, Any, Literal

from pydantic import (
    AwareDatetime,
    Field,
    FiniteFloat,
)

from probewise.config.zones import ZoneName
from probewise.errors import InputError
from probewise.terms.attribute import Attribute
from probewise.terms.fields import Category, Duration, ErrorCost, Name, Part, Share, seconds_in
from probewise.terms.money import Money, share_of
from probewise.terms.program import Patterns, Program, matching
from probewise.terms.rules import Condition, LabelFrom, Rule
from probewise.terms.values import Value, category_text, folded
from probewise.wording import listed, quoted, unknown, validated

_NOT_STATED = Decimal("NaN")
_SHARE_ON_A_LINE = 0.02
_SHARE_WITH_A_DEFINING_TEST = 0.05
PATIENT_AGE, PATIENT_SEX = "patient.age", "patient.sex"
"""The codes by which an attribute takes its value from HL7's PID segment, or a FHIR Patient."""


Mode = Literal["model", "shadow", "order-everything", "refer-everything"]
OFF_SWITCHES = ("order-everything", "refer-everything")
NameKind = Literal["specimen", "order", "subject"]
"""What a lab message may call a sample by: its own name, an order's number, or a FHIR subject."""


class Test(Part):
    """What can be ordered. Without `attributes` it yields the attribute of its own name."""

    __test__ = False  # not a pytest class

    price: Money = Field(default_factory=lambda: _NOT_STATED)  # test records may supply it
    attributes: Patterns = ()
    fees: tuple[Name, ...] = ()
    requires: Patterns = ()
    code: Name | None = None
    deadline: Duration | None = None
    reorders: Annotated[int, Field(ge=0, le=100)] = 0
    seconds: Annotated[FiniteFloat, Field(ge=0)] | None = None  # how long it takes

    @property
    def has_price(self) -> bool:
        return not self.price.is_nan()


class Problem(Part):
    """Everything about a problem except the trained policy.

    A problem file may leave out what the training table tells; `checked` accepts a complete one.
    """

    format: Literal[1] = 1
    attributes: dict[Name, Attribute] = Field({})
    tests: dict[Name, Test] = Field({})
    fees: dict[Name, Money] = Field({})
    labels: tuple[Category, ...] = ()
    error_costs: dict[Category, ErrorCost] = Field({})
    referral_cost: Money | None = None
    prevalence: dict[Category, Annotated[float, Field(gt=0, lt=1)]] = Field({})
    budget: Money | None = None
    round_cost: Money = Decimal(0)
    max_rounds: Annotated[int, Field(ge=0, le=10_000)] | None = None
    rules: tuple[Rule, ...] = ()
    unit_aliases: dict[Name, Name] = Field({})
    unavailable: tuple[Name, ...] = ()
    mode: Mode = "model"
    fully_tested_share: Share | None = None  # as stated; `share_in_force` has the default
    match_by: tuple[NameKind, ...] = ("specimen", "order")  # a subject is usually a patient
    mode_until: AwareDatetime | None = None
    max_miss: dict[Category, Annotated[Share, Field(gt=0, lt=1)]] = Field({})
    confidence: Annotated[Share, Field(ge=0.5, lt=1)] = 0.95
    fallback: Literal["order-everything", "none"] | None = None  # see `fallback_in_force`
    fail_label: Category | None = None  # what a broken spec limit gives
    reinstated: tuple[Name, ...] = ()  # tests that the safety net has brought back
    time_zone: ZoneName | None = None  # of times that state none, and of days
    known: tuple[Name, ...] = ()  # attributes that are in hand at the opening; no test yields them
    known_deadline: Duration = seconds_in("1d")  # how long a case waits for values in hand
    opened_by: tuple[Name, ...] = ()  # codes of a lab system's orders that open a case
    label_from: LabelFrom | None = None
    label_found: tuple[Rule, ...] = ()  # the same, where training has found it in the table
    confirm: tuple[Category, ...] = ()  # labels that are never given on a prediction
    subgroups: dict[Name, tuple[FiniteFloat, ...]] = Field(
        {}
    )  # attribute -> the cuts of its ranges
    program: Program | None = None
    live_share: Share | None = None  # as stated; `live_share_in_force` has the default
    signatures: Annotated[int, Field(ge=0, le=100)] = 0  # approvals that it takes to leave shadow
    retired: bool = False  # it opens no more cases

    def attribute(self, name: object, field: str | None = None) -> Attribute:
        if not isinstance(name, str) or name not in self.attributes:
            raise unknown("attribute", name, self.attributes, field)
        return self.attributes[name]

    def test(self, name: str, field: str | None = None) -> Test:
        if name not in self.tests:
            raise unknown("test", name, self.tests, field)
        return self.tests[name]

    def label(self, raw: object, field: str | None = None) -> str:
        """Return the problem's own spelling of a label."""
        text = category_text(raw)
        alike = [label for label in self.labels if folded(label) == folded(text)]
        if not alike:
            raise unknown("label", text, self.labels, field)
        return text if text in alike else alike[0]

    def error_cost(self, true: str, given: str) -> Decimal:
        cost = self.error_costs[true]
        if isinstance(cost, dict):
            return cost.get(given, Decimal(0))
        return Decimal(0) if given == true else cost

    @cached_property
    def columns(self) -> dict[str, int]:
        return {name: column for column, name in enumerate(self.attributes)}

    @cached_property
    def has_units(self) -> bool:
        return any(attribute.unit for attribute in self.attributes.values())

    @cached_property
    def has_overlapping_tests(self) -> bool:
        yielded = [name for test in self.tests.values() for name in test.attributes]
        return len(yielded) > len(set(yielded))

    @cached_property
    def has_spec_limits(self) -> bool:
        return any(attribute.limits for attribute in self.attributes.values())

    @property
    def sites(self) -> int:
        """The number of units that one run of a test serves."""
        return self.program.sites if self.program else 1

    def unit_price(self, test: str, shared_by: int | None = None) -> Decimal:
        """Return one unit's part of a test's price, which all sites share unless `shared_by` do."""
        return share_of(self.tests[test].price, shared_by or self.sites)

    def tests_named(self, patterns: Iterable[str], field: str | None = None) -> set[str]:
        """Find the tests that `Patterns` stand for. Raise for one that stands for none."""
        found: set[str] = set()
        for pattern in patterns:
            if not (spellings := matching(pattern, self._tests_by_spelling)):
                raise unknown("test", pattern, self.tests, field)
            found.update(*(self._tests_by_spelling[each] for each in spellings))
        return found

    @cached_property
    def _tests_by_spelling(self) -> dict[str, set[str]]:
        tests: dict[str, set[str]] = {}
        for name, test in self.tests.items():
            codes = (c for a in test.attributes for c in self.attributes.get(a, Attribute()).codes)
            for spelling in (name, *test.attributes, *codes):
                tests.setdefault(folded(spelling), set()).add(name)
        return tests

    @cached_property
    def never_skipped(self) -> set[str]:
        """The tests that a program runs in any event: its set-up steps, and those in `always`."""
        if not (program := self.program):
            return set()
        set_up = set(program.found.set_up if program.found else ())
        skippable = self.tests_named(program.skippable, "program.skippable")
        return (set_up - skippable) | self.tests_named(program.always, "program.always")

    @property
    def conditional_tests(self) -> set[str]:
        """The tests that a program runs only on the units to which they apply."""
        if not (program := self.program):
            return set()
        found = set(program.found.conditional if program.found else ())
        return found | self.tests_named(program.conditional, "program.conditional")

    @property
    def test_order(self) -> tuple[str, ...]:
        """The tests in the order in which a program runs them."""
        found = self.program and self.program.found
        return found.order if found and found.order else tuple(self.tests)

    @property
    def share_in_force(self) -> float:
        """The fully tested share, as stated or by default.

        Where a test gives the label, the default is above 0, or nothing would show what skipping
        that test misses.
        """
        if self.fully_tested_share is not None:
            return self.fully_tested_share
        if self.label_from:
            return _SHARE_WITH_A_DEFINING_TEST
        return _SHARE_ON_A_LINE if self.has_spec_limits else 0.0

    @property
    def live_share_in_force(self) -> float:
        """The share of new cases that follow the model. The others stay in shadow."""
        if self.live_share is not None:
            return self.live_share
        return 0.0 if self.mode == "shadow" else 1.0

    @property
    def off_switch(self) -> Mode | None:
        """What the cases that follow the model get in its place, if it is switched off."""
        return self.mode if self.mode in OFF_SWITCHES else None

    @property
    def fallback_in_force(self) -> Literal["order-everything"] | None:
        """The mode that the service switches to once a maximum miss rate is shown exceeded."""
        return "order-everything" if self.max_miss and self.fallback != "none" else None

    @property
    def fail_position(self) -> int:
        """The position of the failing label, among the two of a problem with spec limits."""
        return self.labels.index(self.label(self.fail_label, "fail_label"))

    @cached_property
    def spec_limit_rules(self) -> tuple[Rule, ...]:
        """A rule for each way to break a spec limit."""
        return tuple(
            Rule.model_construct(name=f"{name} {how}", when=(condition,), label=self.fail_label)
            for name, attribute in self.attributes.items()
            for how, condition in _ways_to_fail(name, attribute)
        )

    @cached_property
    def all_rules(self) -> tuple[Rule, ...]:
        """The problem's rules, with the spec limits and the safety net as rules too.

        Of two forced labels, the first one wins.
        """
        net = [Rule(name="safety net", order=self.reinstated)] if self.reinstated else []
        return (*self.spec_limit_rules, *self.rules, *net)

    @cached_property
    def ordered_by_rules(self) -> frozenset[str]:
        """The tests that some rule orders."""
        return frozenset(test for rule in self.all_rules for test in rule.order)

    def may_meet_a_rule(self, attribute: str, value: Value) -> bool:
        """Tell quickly whether a value may meet a condition of `all_rules`, or is no value."""
        if not isinstance(value, float):
            codes = self.attributes[attribute].category_code
            conditions = self._conditions_on.get(attribute, ())
            return value is None or any(
                not one_of or codes(value) in map(codes, one_of) for _, _, one_of in conditions
            )
        return any(low <= value <= high for low, high, _ in self._conditions_on.get(attribute, ()))

    @cached_property
    def _conditions_on(self) -> dict[str, list[tuple[float, float, tuple[str, ...]]]]:
        found: dict[str, list[tuple[float, float, tuple[str, ...]]]] = {}
        for condition in (each for rule in self.all_rules for each in rule.when):
            found.setdefault(condition.attribute, []).append((*condition.span, condition.one_of))
        return found

    @cached_property
    def defining_rules(self) -> tuple[Rule, ...]:
        """The rules by which one attribute gives the label, as stated or as found in training."""
        if self.label_from:
            return self.label_from.rules(self.attributes[self.label_from.attribute])
        return self.label_found

    @property
    def defining_attribute(self) -> str | None:
        return self.defining_rules[0].when[0].attribute if self.defining_rules else None

    @property
    def is_defined_by_tests(self) -> bool:
        """Whether a case's own results can tell its outcome."""
        return bool(self.label_from) or self.has_spec_limits

    @property
    def decides_within_rounds(self) -> bool:
        """Whether one result can end a case or add an order, while other orders are still open."""
        return bool(self.all_rules or self.defining_rules or self.program)

    @property
    def is_reflex(self) -> bool:
        """Whether it follows on what someone else has ordered: it has `known` or `label_from`."""
        return bool(self.known or self.label_from)

    @property
    def used_attributes(self) -> list[str]:
        """The attributes that are priced, in hand or defining, also while it is not complete."""
        in_hand = (name for name in self.known if name not in self.tests)  # or else it is a panel
        defining = [self.label_from.attribute] if self.label_from else []
        return list(dict.fromkeys([*self.priced_attributes, *in_hand, *defining]))

    @property
    def priced_attributes(self) -> list[str]:
        """The attributes that the tests yield, also while the problem is not complete."""
        yielded = (a for name, test in self.tests.items() for a in test.attributes or (name,))
        return list(dict.fromkeys(yielded))

    @cached_property
    def attributes_by_code(self) -> dict[str, str]:
        """The attributes by their folded outside codes, and by their own folded names."""
        coded: dict[str, str] = {}
        for name, attribute in self.attributes.items():
            for code in attribute.codes:
                if coded.setdefault(folded(code), name) != name:
                    raise InputError(f"the code {quoted(code)} is given to two attributes")
        return {folded(name): name for name in self.attributes} | coded

    @cached_property
    def _attributes_by_bare_code(self) -> dict[str, set[str]]:
        """The attributes by the CODE part of those codes that are written SYSTEM|CODE."""
        owners: dict[str, set[str]] = {}
        for name, attribute in self.attributes.items():
            for code in (each.rpartition("|")[2] for each in attribute.codes if "|" in each):
                owners.setdefault(folded(code), set()).add(name)
        return owners

    def attribute_coded(self, code: str, *, has_other_system: bool = False) -> str | None:
        """Find the attribute that a code or a name stands for, or return None.

        A code of another system does not match one for which the problem names a system.
        """
        name = code if code in self.attributes else self.attributes_by_code.get(folded(code))
        owners = self._attributes_by_bare_code.get(folded(code), set())
        if has_other_system:
            return None if name in owners else name
        return name or (next(iter(owners)) if len(owners) == 1 else None)

    def code_of(self, name: str) -> str:
        """Return a test's code: its own, or that of its one attribute, or its name."""
        test = self.tests[name]
        inherited = self.attributes[test.attributes[0]].codes if len(test.attributes) == 1 else ()
        return test.code or next(iter(inherited), name)

    @cached_property
    def tests_in_turn(self) -> tuple[str, ...]:
        """The tests, each after those that it requires."""
        graph = {name: test.requires for name, test in self.tests.items()}
        try:
            return tuple(TopologicalSorter(graph).static_order())
        except CycleError as error:
            raise InputError(f"tests require each other: {listed(error.args[1])}") from None

    def in_rounds(self, tests: Iterable[str], done: Collection[str] = ()) -> list[tuple[str, ...]]:
        """Divide `tests`, and those that they require, into the rounds in which they can run."""
        wanted, rounds = set(tests).difference(done), []
        for name in reversed(self.tests_in_turn):
            if name in wanted:
                wanted.update(set(self.tests[name].requires).difference(done))
        while ready := tuple(
            name
            for name, test in self.tests.items()
            if name in wanted and wanted.isdisjoint(test.requires)
        ):
            rounds.append(ready)
            wanted.difference_update(ready)
        return rounds

    @cached_property
    def implied_fees(self) -> dict[str, frozenset[str]]:
        """The fees that every way of obtaining an attribute incurs, by attribute."""
        implied: dict[str, frozenset[str]] = {}
        for test in self.tests.values():
            for name in test.attributes:
                implied[name] = implied.get(name, frozenset(test.fees)) & frozenset(test.fees)
        return implied

    def fees_shown_by(self, values: Mapping[str, Value]) -> set[str]:
        """Find the fees whose set-up must have been done to obtain these values.

        None shows nothing.
        """
        obtained = (name for name, value in values.items() if value is not None)
        return {fee for name in obtained for fee in self.implied_fees.get(name, ())}

    @cached_property
    def full_price(self) -> Decimal:
        """The price of testing everything: the tests of `cover`, and their fees."""
        return self.price_of(self.cover(self.attributes))

    def cheapest_test_for(self, attribute: str) -> str:
        sources = [name for name, test in self.tests.items() if attribute in test.attributes]
        return min(sources, key=lambda name: (self.tests[name].price, name))

    def price_of(self, tests: Iterable[str]) -> Decimal:
        chosen = list(tests)
        fees = {fee for name in chosen for fee in self.tests[name].fees}
        return sum([*map(self.unit_price, chosen), *(self.fees[f] for f in fees)], Decimal(0))

    def cover(self, attributes: Iterable[str]) -> list[str]:
        """Choose a cheap set of tests that yields just these attributes (greedy set cover)."""
        wanted = set(attributes)
        fitting = {
            name: set(test.attributes)
            for name, test in self.tests.items()
            if wanted.issuperset(test.attributes)
        }
        if not self.has_overlapping_tests:  # then each is needed, and no choice changes another
            some = (name for name, got in fitting.items() if got)
            return sorted(some, key=lambda n: (self.tests[n].price / len(fitting[n]), n))
        chosen = []
        while new := {name: len(got & wanted) for name, got in fitting.items() if got & wanted}:
            chosen.append(min(new, key=lambda name: (self.tests[name].price / new[name], name)))
            wanted -= fitting[chosen[-1]]
        return chosen

    def reads_values_like(self, other: "Problem") -> bool:
        """Tell whether the attributes that both have are of the same kind, and in the same unit."""
        shared = ((a, other.attributes.get(name, a)) for name, a in self.attributes.items())
        return all(
            own.kind == its.kind and (own.unit == its.unit or not (own.unit and its.unit))
            for own, its in shared
        )

    def document(self) -> dict[str, Any]:
        """Return the JSON form, without what is at its default."""
        return {"format": self.format, **self.model_dump(mode="json", exclude_defaults=True)}

    def replaced(self, **changes: Any) -> "Problem":
        """Return a validated copy with `changes`.

        It lacks the cached properties that `model_copy` would carry along.
        """
        return validated(
            Problem, {name: getattr(self, name) for name in Problem.model_fields} | changes
        )


def _ways_to_fail(name: str, attribute: Attribute) -> Iterator[tuple[str, Condition]]:
    if not (limits := attribute.limits):
        return
    if limits.low is not None:
        yield f"below {limits.low:.10g}", Condition(attribute=name, below=limits.low)
    if limits.high is not None:
        yield f"above {limits.high:.10g}", Condition(attribute=name, above=limits.high)
    if limits.one_of and (others := attribute.categories_besides(limits.one_of)):
        yield f"not {' or '.join(limits.one_of)}", Condition(attribute=name, one_of=others)
