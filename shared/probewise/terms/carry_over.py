"""The amendments in force, and which of them a new model can take over."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import reduce
from typing import Any, NamedTuple

from probewise.errors import InputError
from probewise.terms.amendment import amended, merge_patch
from probewise.terms.problem import Problem

# These always carry over.
_SWITCHES = (
    "mode",
    "mode_until",
    "live_share",
    "signatures",
    "unavailable",
    "reinstated",
    "retired",
)
_DEPTHS = {"tests": 2, "attributes": 2, "fees": 1, "error_costs": 1, "unit_aliases": 1}
_DEPTHS |= {"program": 1}
_SAFEGUARDS = ("rules", "confirm", "fully_tested_share", "fallback")  # besides the spec limits
_SAFEGUARDS_OF_A_PROGRAM = (("program", "always"), ("program", "lot_start"))
_Path = tuple[str, ...]


class Amendment(NamedTuple):
    """An amendment that is in force, and that a new model lacks.

    None stands for a term's default.
    """

    term: str  # such as "tests.scan.price"
    value: Any
    new_value: Any  # what the new model has
    can_be_kept: bool  # not if the new model changes the term, or lacks its test
    patch: dict[str, Any]  # that gives it to the new model
    is_safeguard: bool  # the new model could be less safe without it


def amendments_lacking(
    new: Problem, in_force: Problem, models: Sequence[tuple[Problem, Problem]]
) -> list[Amendment]:
    """List the amendments in force that the `new` model lacks.

    `models` holds each earlier model's terms as published, and as they stand.

    They are all needed, since a retrained model has the amendments of its time in its own file.
    """
    now, own = _terms(in_force), _terms(new)
    replaced: dict[_Path, list[Any]] = {}
    for published, standing in ((_terms(first), _terms(last)) for first, last in models):
        for path in {**published, **standing}:
            if published.get(path) != standing.get(path) == now.get(path) != own.get(path):
                replaced.setdefault(path, []).append(published.get(path))
    found = []
    for path, originals in replaced.items():
        patch = merge_patch(_nested(path, own.get(path)), _nested(path, now.get(path)))
        can_be_kept = own.get(path) in originals and _fits(patch, new, in_force)
        values = now.get(path), own.get(path)
        is_safeguard = _is_safeguard(path, new, in_force)
        found.append(Amendment(".".join(path), *values, can_be_kept, patch, is_safeguard))
    return found


def _is_safeguard(path: _Path, new: Problem, in_force: Problem) -> bool:
    if path == ("rules",) and new.rules[: len(in_force.rules)] == in_force.rules:
        return False  # the new model only adds rules, and the earlier of two rules wins
    is_spec_limit = (path[0], path[-1]) == ("attributes", "limits")
    return path[0] in _SAFEGUARDS or path in _SAFEGUARDS_OF_A_PROGRAM or is_spec_limit


def term_text(value: Any) -> str:
    """Write a term's value for a person."""
    if value is None:
        return "the default"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _terms(problem: Problem) -> dict[_Path, Any]:
    def leaves(path: _Path, value: Any, depth: int) -> Iterator[tuple[_Path, Any]]:
        if not depth:
            yield path, value
        for name, part in value.items() if depth else ():
            yield from leaves((*path, name), part, depth - 1)

    return {
        path: leaf
        for name, value in problem.document().items()
        if name not in _SWITCHES
        for path, leaf in leaves((name,), value, _DEPTHS.get(name, 0))
    }


def _nested(path: _Path, value: Any) -> dict[str, Any]:
    return reduce(lambda inner, name: {name: inner}, reversed(path[:-1]), {path[-1]: value})


def _fits(patch: dict[str, Any], new: Problem, in_force: Problem) -> bool:
    if {"rules", "attributes"} & set(patch) and not new.reads_values_like(in_force):
        return False  # their numbers would be in another unit
    with suppress(InputError):
        amended(new, patch)
        return True
    return False
