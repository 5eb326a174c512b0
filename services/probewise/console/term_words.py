"""A problem's terms in plain words, and how two sets of terms differ.

Nothing is rounded, since terms are compared by their words.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from probewise.console.notices import mode_text
from probewise.terms.money import amount_text
from probewise.terms.problem import Problem
from probewise.terms.rules import Comparisons, Rule
from probewise.wording import TIME_UNITS


def _percent(share: float) -> str:
    return f"{100 * share:.10g}%"


def _duration(seconds: float) -> str:
    whole = (
        f"{seconds / size:.0f} {unit}"
        for unit, size in TIME_UNITS.items()
        if not seconds % size and seconds > size
    )
    return next(whole, f"{seconds:.10g} s")


_NAMES: dict[tuple[str, ...], tuple[str, Callable[[Any], str] | None]] = {
    ("tests", "price"): ("The price of {}", amount_text),
    ("tests", "deadline"): ("The deadline of {}", _duration),
    ("tests", "attributes"): ("What {} yields", None),
    ("attributes", "limits"): ("The spec limits of {}", None),
    ("fees",): ("The fee {}", amount_text),
    ("error_costs",): ("The cost of a wrong label for {}", None),
    ("max_miss",): ("The maximum miss rate for {}", _percent),
    ("prevalence",): ("The prevalence of {}", _percent),
    ("subgroups",): ("The subgroups by {}", None),
    ("unit_aliases",): ("The meaning of the unit {}", None),
    ("program",): ("The program's {}", None),
    ("fully_tested_share",): ("The fully tested share", _percent),
    ("confidence",): ("The confidence", _percent),
    ("known",): ("The values in hand", None),
    ("known_deadline",): ("The wait for values in hand", _duration),
    ("confirm",): ("The labels that need a measurement", None),
    ("signatures",): ("The approvals needed", None),
    ("max_rounds",): ("The most rounds", None),
    ("match_by",): ("What names a sample", None),
    ("opened_by",): ("The codes that open a case", None),
}
_TABLES = ("fees", "error_costs", "max_miss", "prevalence", "subgroups", "unit_aliases", "program")
_WORDED_APART = {"format", "mode", "mode_until", "live_share", "unavailable", "reinstated"}
_WORDED_APART |= {"retired", "rules", "label_from", "label_found", "tests", "attributes"}


def differences(old: Problem, new: Problem) -> Iterator[str]:
    """Describe every term that differs, with its old and its new value."""
    for kind, before, after in (
        ("test", old.tests, new.tests),
        ("attribute", old.attributes, new.attributes),
    ):
        for name in (name for name in after if name not in before):
            stated = after[name].model_dump(mode="json", exclude_defaults=True)
            yield f"The {kind} {name} is new: {_text(stated)}."
        yield from (f"The {kind} {name} is gone." for name in before if name not in after)
    shared = {
        "tests": old.tests.keys() & new.tests,
        "attributes": old.attributes.keys() & new.attributes,
    }
    was, now = _terms(old, shared), _terms(new, shared)
    for name in {**was, **now}:
        if was.get(name) != now.get(name):
            yield f"{name}: from {was.get(name, 'none')} to {now.get(name, 'none')}."
    yield from _switches(old, new)


def described(terms: Problem) -> list[str]:
    """List the terms that are set, apart from the switches."""
    every = {"tests": terms.tests, "attributes": terms.attributes}
    return [f"{name}: {text}." for name, text in _terms(terms, every).items()]


def _switches(old: Problem, new: Problem) -> Iterator[str]:
    for name in new.tests:
        if (name in old.unavailable) != (name in new.unavailable):
            yield f"{name} is {'down' if name in new.unavailable else 'available again'}."
        if (name in old.reinstated) != (name in new.reinstated):
            yield f"{name} {'is reinstated' if name in new.reinstated else 'may be skipped again'}."
    if mode_text(new) != mode_text(old):
        yield f"{mode_text(new)} Before: {mode_text(old)}"
    if new.retired != old.retired:
        yield f"The problem is {'retired' if new.retired else 'in use again'}."


def _terms(problem: Problem, names: Mapping[str, Any]) -> dict[str, str]:
    """Word the terms that are set. Of the tests and attributes, take only those in `names`."""
    document = problem.model_dump(mode="json", exclude={"program": {"found"}})
    document |= {"fully_tested_share": problem.share_in_force}
    document |= {"fallback": problem.max_miss and problem.fallback_in_force}
    found: dict[str, str] = {}
    for part, wanted in names.items():
        for name in (name for name in document[part] if name in wanted):
            for field, value in document[part][name].items():
                found |= _worded((part, field), f"The {_words(field)} of {{}}", name, value)
    for term in (term for term in document if term not in _WORDED_APART):
        is_table = term in _TABLES
        for key, value in (document[term] or {}).items() if is_table else [("", document[term])]:
            found |= _worded((term,), f"The {_words(term)}", key, value)
    found |= {f"The rule {rule.name}": _rule_text(rule) for rule in problem.rules}
    if len(problem.rules) > 1:
        found["The order of the rules"] = _text([rule.name for rule in problem.rules])
    found["The label's definition"] = "; ".join(map(_rule_text, problem.defining_rules))
    if problem.program:
        found["The order of the tests"] = _text(
            [n for n in problem.test_order if n in names["tests"]]
        )
        found["The tests that are never skipped"] = _text(sorted(problem.never_skipped))
        found["The tests that apply only to some units"] = _text(sorted(problem.conditional_tests))
    return {name: text for name, text in found.items() if text}


def _worded(path: tuple[str, ...], otherwise: str, key: str, value: Any) -> dict[str, str]:
    name, text = _NAMES.get(path, (otherwise, None))
    return {name.format(key): text(value) if text and value is not None else _text(value)}


def _text(value: Any) -> str:
    """Write a value, or nothing for one that is not set."""
    if isinstance(value, dict):
        parts = ((_words(key), _text(each)) for key, each in value.items())
        return ", ".join(f"{key} {text}" for key, text in parts if text)
    if isinstance(value, list | tuple):
        return ", ".join(map(_text, value))
    if value is None or isinstance(value, bool):
        return "yes" if value else ""
    return f"{value:.10g}" if isinstance(value, float) else str(value)


def _rule_text(rule: Rule) -> str:
    conditions = " and ".join(
        f"{each.attribute} is {_text(each.model_dump(include=set(Comparisons.model_fields)))}"
        for each in rule.when
    )
    action = f"label {rule.label}" if rule.label else f"order {_text(rule.order)}"
    return f"{action} if {conditions}" if conditions else f"always {action}"


def _words(name: str) -> str:
    return name.replace("_", " ")
