"""A model's chart as a list of rules, of which the first that fits a case says what to do next.

The list also has the problem's own rules, the label's definition, and the safeguards on values.
So a system that follows it, result by result, ends each case as Probewise does.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from decimal import Decimal
from itertools import compress, islice
from typing import Literal

from probewise.deciding.arrays import Floats
from probewise.deciding.batch import Known
from probewise.deciding.model import Model
from probewise.deciding.safeguards import expected_by_rules
from probewise.errors import InputError
from probewise.policies.chart.flow import Answer, Step, Way
from probewise.policies.chart.stored import chart_in
from probewise.terms.rules import Condition, Rule
from probewise.wording import listed, quoted

Status = Literal["missing", "failed", "exact", "or less", "or more"]
"""What there is of an attribute. The last two are for a bound."""

_WITH_A_VALUE: tuple[Status, ...] = ("exact", "or less", "or more")
_MOST_RULES = 20_000


@dataclass(frozen=True)
class Need:
    """What a rule asks of one attribute."""

    statuses: tuple[Status, ...]
    least: float = -math.inf
    most: float = math.inf
    one_of: tuple[str, ...] = ()
    none_of: tuple[str, ...] = ()

    @classmethod
    def between(cls, least: float, most: float) -> "Need":
        """Ask for a number in a span. A bound meets that only if all that it allows does."""
        fits = True, least == -math.inf, most == math.inf
        return cls(tuple(compress(_WITH_A_VALUE, fits)), least, most)

    def both(self, other: "Need") -> "Need | None":
        """Ask for what both needs do, or return None if nothing could meet that."""
        statuses = tuple(each for each in self.statuses if each in other.statuses)
        least, most = max(self.least, other.least), min(self.most, other.most)
        none_of = (*self.none_of, *other.none_of)
        one_of = tuple(
            each
            for each in self.one_of or other.one_of
            if each in (other.one_of or self.one_of) and each not in none_of
        )
        if not statuses or least > most or (not one_of and (self.one_of or other.one_of)):
            return None
        return Need(statuses, least, most, one_of, () if one_of else none_of)


Needs = dict[str, Need]
_MISSING, _FAILED = Need(("missing",)), Need(("failed",))


@dataclass(frozen=True)
class TableRule:
    when: Needs
    action: Literal["run", "label", "refer", "wait"]
    why: str
    tests: tuple[str, ...] = ()
    label: str | None = None


def rules_of(model: Model) -> list[TableRule]:
    return _Lister(model).rules()


class _Lister:
    def __init__(self, model: Model) -> None:
        assert model.domain
        self._problem, self._domain = model.problem, model.domain
        self._chart = chart_in(model.arrays, model.problem)
        self._expected = self._domain.accepted(
            self._problem, expected_by_rules(self._domain, self._problem)
        )
        plain = {"rules": (), "reinstated": (), "mode": "model", "mode_until": None}
        attributes = {
            n: a.model_copy(update={"limits": None}) for n, a in model.problem.attributes.items()
        }
        self._chart_alone = model.under(model.problem.replaced(**plain, attributes=attributes))

    def rules(self) -> list[TableRule]:
        problem = self._problem
        always = [test for rule in problem.all_rules if not rule.when for test in rule.order]
        start = Known(dict.fromkeys(problem.known), ())
        for order in problem.in_rounds(always):
            start = self._after(start, order)
        of_chart = self._of_chart(start)
        self._refuse_what_rules_cannot_say(start, of_chart)
        runs = [rule for rule in of_chart if rule.action == "run"]
        ordered, measured = list(self._ordering()), list(self._measured())
        waits = [TableRule({name: _MISSING}, "wait", "value in hand") for name in problem.known]
        tests = {test for rule in (*ordered, *runs) for test in rule.tests}
        return [
            *self._forcing(),
            *([*waits, *ordered, *measured] if ordered else [*measured, *waits]),
            *runs,
            *self._safeguards(tests),  # they act only where a case would get its label
            *(rule for rule in of_chart if rule.action != "run"),
            TableRule({}, "refer", "no answer fits"),
        ]

    def _of_chart(self, start: Known) -> list[TableRule]:
        rules = list(islice(self._follow(self._chart.first, {}, start, "start"), _MOST_RULES + 1))
        if len(rules) > _MOST_RULES:
            raise InputError(f"the chart would take more than {_MOST_RULES:,} rules")
        return rules

    def _refuse_what_rules_cannot_say(self, start: Known, of_chart: list[TableRule]) -> None:
        """Stop where a case's course depends on more than its values."""
        problem, done = self._problem, start.ordered or ()
        ordering = [rule for rule in problem.all_rules if rule.order]
        for rule in ordering:
            needed = (test for tests in problem.in_rounds(rule.order) for test in tests)
            if down := [test for test in needed if test in problem.unavailable]:
                raise InputError(
                    f"the rule {quoted(rule.name)} needs {listed(down)}, which is down"
                )
        later = [tests for rule in ordering for tests in problem.in_rounds(rule.order, done)]
        spent = problem.price_of({*done, *(test for tests in later for test in tests)})
        at_worst = replace(start, spent=spent, rounds=start.rounds + len(later))
        if later and self._of_chart(at_worst) != of_chart:
            raise InputError(
                "the problem's rules can use up the budget or the rounds that the chart needs, "
                "which exported rules cannot keep count of; raise the cap, or grow the chart again"
            )

    def _follow(self, way: Way, when: Needs, case: Known, why: str) -> Iterator[TableRule]:
        """List the rules from an answer on. `case` is an example of the cases that come there."""
        if way.label is not None or way.refer:
            yield TableRule(when, "refer" if way.refer else "label", why, label=way.label)
            return
        step = self._chart.step[way.next] if way.next else None
        asked = step.ask if step else str(self._problem.defining_attribute)
        where = f"step {way.next}" if step else why
        # The model itself says which tests come in which round, and what the budget rules out.
        while asked not in case.values:
            if not (order := self._chart_alone.decide([case])[0].order):
                yield TableRule(when | {asked: _MISSING}, "refer", f"{where}: out of reach")
                return
            after = self._after(case, order)
            waiting = {asked: _MISSING}
            if asked not in after.values:  # this round has a test that must come first
                waiting[next(name for name in after.values if name not in case.values)] = _MISSING
            yield TableRule(when | waiting, "run", where, order)
            case = after
        if step is None:
            return
        for at, answer in enumerate(step.answers):
            for need in _needs_for(answer, step):
                if (narrowed := _and(when, {asked: need})) is not None:
                    example = {**case.values, asked: _example(narrowed[asked])}
                    following = replace(case, values=example)
                    yield from self._follow(
                        answer, narrowed, following, f"{where}, answer {at + 1}"
                    )

    def _after(self, case: Known, order: Iterable[str]) -> Known:
        problem, ordered = self._problem, (*(case.ordered or ()), *order)
        new = dict.fromkeys(name for test in ordered for name in problem.tests[test].attributes)
        more = problem.price_of(set(ordered)) - problem.price_of(set(case.ordered or ()))
        spent = Decimal(case.spent) + more
        return Known(new | dict(case.values), ordered, spent=spent, rounds=case.rounds + 1)

    def _when(self, rule: Rule) -> Needs | None:
        when: Needs | None = {}
        for condition in rule.when:
            when = _and(when, {condition.attribute: self._need(condition)})
        return when

    def _need(self, condition: Condition) -> Need:
        if not condition.one_of:
            return Need.between(*condition.span)
        attribute = self._problem.attributes[condition.attribute]
        codes = (attribute.category_code(category) for category in condition.one_of)
        return Need(
            ("exact",), one_of=tuple(attribute.categories[c] for c in codes if c is not None)
        )

    def _giving(self, rule: Rule, also: Needs, checked: Iterable[str]) -> Iterator[TableRule]:
        """List a rule that gives a label, after the referrals for unusual `checked` values."""
        if (when := _and(self._when(rule), also)) is not None:
            yield from self._unusual(checked, self._expected, when)
            yield TableRule(
                when, "label", f"rule {rule.name}", label=self._problem.label(rule.label)
            )

    def _forcing(self) -> Iterator[TableRule]:
        problem, defining = self._problem, self._problem.defining_attribute
        unmeasured = {defining: Need(("missing", "failed"))} if defining else {}
        for rule in problem.spec_limit_rules:
            yield from self._giving(rule, unmeasured, ())
        for rule in problem.rules:
            if rule.label is not None:
                yield from self._giving(
                    rule, unmeasured, dict.fromkeys(c.attribute for c in rule.when)
                )

    def _measured(self) -> Iterator[TableRule]:
        for rule in self._problem.defining_rules:
            yield from self._giving(rule, {}, [rule.when[0].attribute])

    def _ordering(self) -> Iterator[TableRule]:
        problem = self._problem
        for rule in problem.all_rules:
            for ready in problem.in_rounds(rule.order):
                for name in dict.fromkeys(a for t in ready for a in problem.tests[t].attributes):
                    if (when := _and(self._when(rule), {name: _MISSING})) is not None:
                        yield TableRule(when, "run", f"rule {rule.name}", ready)

    def _safeguards(self, tests: set[str]) -> Iterator[TableRule]:
        problem, domain = self._problem, self._domain
        never_varied = domain.never_varied(problem)
        there = {name for test in tests for name in problem.tests[test].attributes}
        there |= {*problem.known, *compress(problem.attributes, never_varied)}
        there.discard(str(problem.defining_attribute))
        names = [name for name in problem.attributes if name in there]
        yield from self._unusual(names, domain.accepted(problem), {})
        for name in compress(problem.attributes, never_varied & ~domain.often_fails):
            if name in problem.known:
                yield TableRule({name: _FAILED}, "refer", "it says whom the chart is for")
        if defining := problem.defining_attribute:
            yield TableRule({defining: Need(_WITH_A_VALUE)}, "refer", "it settles no label")
        for rule in problem.all_rules:
            for name in dict.fromkeys(a for t in rule.order for a in problem.tests[t].attributes):
                if (when := _and(self._when(rule), {name: _FAILED})) is not None:
                    yield TableRule(when, "refer", f"rule {rule.name}: its test has failed")

    def _unusual(self, names: Iterable[str], ranges: Floats, when: Needs) -> Iterator[TableRule]:
        for name in names:
            column, categories = (
                self._problem.columns[name],
                self._problem.attributes[name].categories,
            )
            low, high = ranges[:, column].tolist()
            needs = (
                [Need.between(-math.inf, math.nextafter(low, -math.inf))] if low > -math.inf else []
            )
            needs += (
                [Need.between(math.nextafter(high, math.inf), math.inf)] if high < math.inf else []
            )
            if categories:
                seen = tuple(compress(categories, self._domain.categories[column]))
                needs = [Need(("exact",), none_of=seen)]
            for need in needs:
                if (narrowed := _and(when, {name: need})) is not None:
                    yield TableRule(narrowed, "refer", "unusual value")


def _needs_for(answer: Answer, step: Step) -> Iterator[Need]:
    """List the ways in which a result can take an answer."""
    if answer.one_of:
        yield Need(("exact",), one_of=answer.one_of)
    elif answer.comparisons:
        yield Need.between(*answer.span)
    if answer.failed:
        yield _FAILED
    if answer.unclear and (spans := sorted(a.span for a in step.answers if a.comparisons)):
        # A bound fits one answer only if it lies within the open-ended one on its own side.
        (least, low_end), (high_end, most) = spans[0], spans[-1]
        above = math.nextafter(low_end, math.inf) if least == -math.inf else -math.inf
        below = math.nextafter(high_end, -math.inf) if most == math.inf else math.inf
        if above < math.inf:
            yield Need(("or less",), least=above)
        if below > -math.inf:
            yield Need(("or more",), most=below)


def _and(one: Needs | None, other: Needs) -> Needs | None:
    """Join two sets of needs, or return None if no case could meet both."""
    if one is None:
        return None
    joined = dict(one)
    for name, need in other.items():
        if (both := need.both(joined.get(name, need))) is None:
            return None
        joined[name] = both
    return joined


def _example(need: Need) -> float | str | None:
    """Make up a result that meets a need."""
    if need.one_of or "failed" in need.statuses:
        return next(iter(need.one_of), None)
    number = next((end for end in (need.least, need.most) if math.isfinite(end)), 0.0)
    sign = "" if "exact" in need.statuses else "<=" if "or less" in need.statuses else ">="
    return f"{sign}{number!r}" if sign else number
