"""Changes to a problem that need no retraining: prices, costs, spec limits, rules and switches."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from probewise.errors import InputError
from probewise.terms.problem import OFF_SWITCHES, Problem
from probewise.terms.problem_checks import checked
from probewise.wording import unknown, validated


def amended(problem: Problem, changes: Mapping[str, Any]) -> Problem:
    """Return `problem` with `changes`, which are parts of a problem file, and `prices` by test.

    Tables merge name by name, other fields are replaced, and None restores a field's default.
    """
    changes = dict(changes)
    for part in ("prices", "tests", "attributes", "fees"):
        if not isinstance(changes.get(part, {}), Mapping):
            raise InputError("must map names to their changes", field=part)
    if "mode" in changes:  # an earlier switch's end time must not end this one
        changes.setdefault("mode_until", None)
        changes.setdefault("live_share", _live_share_after(problem, changes["mode"]))
    prices = {name: {"price": price} for name, price in changes.pop("prices", {}).items()}
    for name in prices:
        problem.test(name, "prices")
    for part in ("tests", "attributes", "fees"):
        known = getattr(problem, part)
        for name in changes.get(part, ()):
            if name not in known:
                raise unknown(part.removesuffix("s"), name, known, part)
    document = _merged(_merged(problem.document(), changes), {"tests": prices})
    revised = validated(Problem, document)
    if "live_share" in changes:
        revised = _with_mode_of_its_share(revised)
    if _learned_from(revised) != _learned_from(problem) or _changes_a_unit(problem, revised):
        raise InputError(
            "labels, fail_label, label_from, known, subgroups, prevalence, what a test yields, a "
            "program's order and set-up steps, and an attribute's kind, categories and declared "
            "unit are fixed in training; train and publish a new model to change them"
        )
    if (revised.max_miss, revised.confidence) != (problem.max_miss, problem.confidence):
        raise InputError(
            "a model is tuned to its maximum miss rate in training; train and publish a new "
            "model to change max_miss or confidence"
        )
    return checked(revised)


def _live_share_after(problem: Problem, mode: object) -> float | None:
    """Find the live share that goes with a new mode. None is that mode's own.

    The off switch keeps the share, so that turning it back takes no model out of shadow.
    """
    is_turned_back = problem.off_switch and mode != "shadow"
    return problem.live_share_in_force if mode in OFF_SWITCHES or is_turned_back else None


def _with_mode_of_its_share(problem: Problem) -> Problem:
    """Give each state one spelling: the mode is `model` only if every case follows the model."""
    share = problem.live_share_in_force
    mode = problem.off_switch or ("model" if share == 1 else "shadow")
    is_implied = share == (0 if mode == "shadow" else 1)
    return problem.replaced(mode=mode, live_share=None if is_implied else share)


def changes_that_fit(changes: Mapping[str, Any], problem: Problem) -> dict[str, Any]:
    """Keep those of another model's changes that suit `problem`.

    It may have other tests, attributes or labels. The off switch is set and turned back in every
    model, but each has a live share of its own.
    """
    fitting: dict[str, Any] = {}
    for key, change in changes.items():
        if key == "mode" and change not in OFF_SWITCHES:
            fitting |= {"mode": "model"} if problem.off_switch else {}
            continue
        if key == "live_share":
            continue
        if key in ("prices", "tests", "fees", "attributes") and change:
            known = getattr(problem, "tests" if key == "prices" else key)
            change = {name: value for name, value in change.items() if name in known}
        elif key in ("unavailable", "reinstated") and change:
            change = [test for test in change if test in problem.tests]
        with suppress(InputError):
            mode = {"mode": changes["mode"]} if key == "mode_until" and "mode" in changes else {}
            amended(problem, {**mode, key: change})
            fitting[key] = change
    return fitting


def merge_patch(before: Mapping[str, Any], after: Mapping[str, Any]) -> dict[str, Any]:
    """Describe what changed, as a JSON merge patch (RFC 7396)."""
    patch = {}
    for key in {**before, **after}:
        old, new = before.get(key), after.get(key)
        if old != new:
            are_tables = isinstance(old, dict) and isinstance(new, dict)
            patch[key] = merge_patch(before[key], after[key]) if are_tables else new
    return patch


def _merged(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, change in changes.items():
        if change is None:
            merged.pop(key, None)
        elif isinstance(change, Mapping) and isinstance(merged.get(key), Mapping):
            merged[key] = _merged(merged[key], change)
        else:
            merged[key] = change
    return merged


def _changes_a_unit(problem: Problem, revised: Problem) -> bool:
    """Tell whether a declared unit changes. An attribute that has none may be given one."""
    return any(
        attribute.unit not in (None, revised.attributes[name].unit)
        for name, attribute in problem.attributes.items()
    )


def _learned_from(problem: Problem) -> object:
    program = problem.program
    return (
        program and (program.movable, program.skippable, program.found),
        problem.labels,
        problem.prevalence,
        problem.fail_label,
        problem.label_from,
        problem.label_found,
        problem.known,
        problem.subgroups,
        [(name, test.attributes) for name, test in problem.tests.items()],
        [(name, a.kind, a.categories) for name, a in problem.attributes.items()],
    )
