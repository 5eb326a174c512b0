"""An attribute that gives the label: checks a stated one, finds an unstated one, and hides it."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from probewise.deciding.arrays import Floats, Indices
from probewise.deciding.batch import Batch
from probewise.deciding.defining_test import NOT_MEASURED, Definition
from probewise.deciding.training_set import Training
from probewise.errors import InputError
from probewise.terms.problem import Problem
from probewise.terms.rules import Condition, Rule
from probewise.training.past_table import PastTable
from probewise.wording import quoted

_LEAST_CASES = 100  # that have the value; with fewer, an exact fit may well be chance
_LEAST_OF_A_LABEL = 10
_CASES_PER_CATEGORY = 10
_WIDE_GAP = 0.1  # of the span of the middle 80% of the values


class Found(NamedTuple):
    """An attribute that gives every label of a table."""

    name: str
    rules: tuple[Rule, ...]  # they cover only the values that the table shows to give each label
    has_sharp_edges: bool  # values crowd up to each cut-off, as they do where it is a definition


def refuse_contradictions(table: PastTable, row_names: pd.Index) -> None:
    """Stop at a case whose label is not the one that its own result gives."""
    problem = table.problem
    measured = Definition(problem).labels(Batch.of_values(problem, table.values, table.sides))
    rows = np.flatnonzero((measured != NOT_MEASURED) & (measured != table.labels))
    if rows.size:
        stated, given = (problem.labels[each[rows[0]]] for each in (table.labels, measured))
        raise InputError(
            f"row {row_names[rows[0]]} has the label {quoted(stated)}, but its "
            f"{problem.defining_attribute} gives {quoted(given)} ({len(rows):,} such rows in all). "
            "Mend the cut-off or the labels, or leave the column of labels out",
            field="label_from",
        )


def with_found_definition(table: PastTable) -> tuple[PastTable, list[str]]:
    """Look for an attribute that gives every label exactly, and let its results be final.

    A model would only learn such a cut-off roughly, and contradict a result that lies near it.
    Returns the table under the new terms, and what to tell the user.
    """
    problem = table.problem
    forced_by = {c.attribute for rule in problem.rules if rule.label is not None for c in rule.when}
    candidates = [] if problem.has_spec_limits else problem.attributes
    found = [each for name in candidates if (each := _found_in(table, name))]
    found = [each for each in found if each.name not in forced_by]
    for each in found:
        if each.name in problem.known:
            raise InputError(
                f"{quoted(each.name)} gives every label exactly, so it either defines the label or "
                "was filled in afterwards; it cannot be in hand at the opening",
                field="known",
            )
    if not found:
        return table, []
    best = min(found, key=lambda each: (not each.has_sharp_edges, _price(problem, each.name)))
    said = f"{quoted(best.name)} alone gives every label"
    advice = "If it defines the label, state the cut-off in label_from."
    if not best.has_sharp_edges:  # any model learns to part values that lie so far apart
        return table, [f"{said}. {advice}"]
    how = "; ".join(rule.name for rule in best.rules)
    note = f"{said} ({how}). So its result is final, and any other value is referred. {advice}"
    return replace(table, problem=problem.replaced(label_found=best.rules)), [note]


def without_definition(training: Training) -> Training:
    """Give all cases the same result of the defining test, so that no policy learns from it."""
    problem, hidden = training.problem, training.tariff.comes_with_the_label
    if not problem.defining_rules:
        return training
    cases = Batch.of_values(problem, training.values, np.zeros(training.values.shape, np.int8))
    example = training.values[(Definition(problem).labels(cases) != NOT_MEASURED).argmax()]
    not_ordered = None if training.not_ordered is None else training.not_ordered & ~hidden
    return replace(
        training,
        values=np.where(hidden, np.nan_to_num(example), training.values),
        not_ordered=not_ordered if not_ordered is not None and not_ordered.any() else None,
    )


def _price(problem: Problem, name: str) -> float:
    return float(problem.price_of([problem.cheapest_test_for(name)]))


def _found_in(table: PastTable, name: str) -> Found | None:
    problem, column = table.problem, table.values[:, table.problem.columns[name]]
    values, labels = column[~np.isnan(column)], table.labels[~np.isnan(column)]
    counts = np.bincount(labels, minlength=len(problem.labels))
    if len(values) < _LEAST_CASES or counts.min() < _LEAST_OF_A_LABEL:
        return None
    distinct, firsts, which = np.unique(values, return_index=True, return_inverse=True)
    if (labels != labels[firsts][which]).any():
        return None
    if problem.attributes[name].categories:
        is_sure = len(distinct) * _CASES_PER_CATEGORY <= len(values)
        return _by_categories(problem, name, distinct, labels[firsts]) if is_sure else None
    return _by_ranges(problem, name, distinct, labels[firsts], values)


def _by_categories(problem: Problem, name: str, codes: Floats, labels: Indices) -> Found:
    rules = []
    for position, label in enumerate(problem.labels):
        own = tuple(problem.attributes[name].categories[int(c)] for c in codes[labels == position])
        condition = Condition(attribute=name, one_of=own)
        rules.append(
            Rule(name=f"{label} if {' or '.join(own)}"[:200], when=(condition,), label=label)
        )
    return Found(name, tuple(rules), has_sharp_edges=True)


def _by_ranges(
    problem: Problem, name: str, distinct: Floats, labels: Indices, values: Floats
) -> Found | None:
    """Find ranges of the sorted `distinct` values that each have one label.

    There may be one more than there are labels, as where both high and low values are abnormal.
    """
    changes = np.flatnonzero(np.diff(labels))
    if len(changes) > len(problem.labels):
        return None
    lows, highs = [None, *distinct[changes + 1].tolist()], [*distinct[changes].tolist(), None]
    rules = []
    for low, high, position in zip(lows, highs, labels[[*changes, -1]], strict=True):
        label, ends = problem.labels[position], (("from", low), ("up to", high))
        span = " ".join(f"{word} {end:.10g}" for word, end in ends if end is not None)
        condition = Condition(attribute=name, at_least=low, at_most=high)
        rules.append(Rule(name=f"{label} {span}"[:200], when=(condition,), label=label))
    gaps = np.diff(distinct)
    # Whole numbers or grades leave a gap of one step, however few the steps are.
    widest = max(_WIDE_GAP * np.ptp(np.quantile(values, [0.1, 0.9])), 1.5 * np.median(gaps))
    return Found(name, tuple(rules), has_sharp_edges=bool(gaps[changes].max() <= widest))
