"""Gives the rows of a table the labels that the problem's `label_from` defines."""

import numpy as np
import pandas as pd

from probewise.deciding.batch import Batch
from probewise.deciding.defining_test import Definition
from probewise.deciding.domain import outside, possible_ranges
from probewise.errors import InputError
from probewise.tables.frames import described, encode_frame, units_of
from probewise.tables.layout import column_named
from probewise.terms.attribute import Attribute
from probewise.terms.problem import Problem
from probewise.terms.problem_checks import check_condition
from probewise.terms.values import folded
from probewise.wording import quoted


def defined_labels(declared: Problem, table: pd.DataFrame) -> pd.Series:
    """Return each row's label. It is missing where the row has no result that settles one."""
    assert declared.label_from
    name = column_named(declared.label_from.attribute, list(table))
    stated = {folded(own): attribute for own, attribute in declared.attributes.items()}
    attribute = stated.get(folded(name), Attribute())
    problem = Problem(
        attributes={name: described(name, table[name], attribute, units_of(table).get(name))},
        labels=(declared.label_from.label, declared.label_from.otherwise),
        label_from=declared.label_from.model_copy(update={"attribute": name}),
    )
    assert problem.label_from
    check_condition(problem, problem.label_from, "label_from")
    values, sides, *_ = encode_frame(problem, table)
    values[outside(possible_ranges(problem), values, sides)] = np.nan
    positions = Definition(problem).labels(Batch.of_values(problem, values, sides))
    labels = pd.Series(np.array([*problem.labels, None], object)[positions], table.index)
    if labels.isna().all():
        raise InputError(f"no case has a result for {quoted(name)}", field="label_from")
    return labels


def unlabelled_note(count: int, total: int, *, is_defined: bool) -> str:
    """Say that some cases are left out for lack of a label, and what that assumes."""
    lack = "no result that gives a label" if is_defined else "no label"
    return (
        f"{count:,} of {total:,} cases have {lack}, and are left out. That is sound only if a "
        "label is as likely to be missing for one kind of case as for another."
    )
