"""Puts a complete problem together from an estimator's arguments and its training table."""

from collections.abc import Collection, Mapping, Sequence
from decimal import Decimal
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from probewise.config.caps import enforce
from probewise.deciding.arrays import Indices
from probewise.deciding.rules import broken_spec_limits
from probewise.errors import InputError
from probewise.tables.frames import as_frame, described, encode_frame, has_names, units_of
from probewise.tables.joined_terms import with_stated_terms
from probewise.tables.problem_file import declared_problem, problem_document
from probewise.tables.spec_limits import spec_limits_given
from probewise.tables.stated_terms import StatedTerms
from probewise.tables.times import is_moment
from probewise.terms.attribute import Attribute
from probewise.terms.money import to_money
from probewise.terms.problem import Problem
from probewise.terms.problem_checks import checked
from probewise.terms.values import category_text, folded, is_titre
from probewise.training.in_hand import with_values_in_hand
from probewise.training.labels import Labels
from probewise.training.subgroups import with_cuts
from probewise.wording import listed, quoted, unknown

TERMS = (
    "error_costs",
    "budget",
    "round_cost",
    "max_rounds",
    "referral_cost",
    "prevalence",
    "max_miss",
    "confidence",
    "known",
    "label_from",
    "confirm",
    "subgroups",
)
"""The arguments that outrank the fields of the same name in a problem file."""

_IN_ORDER = (list, tuple, np.ndarray)
_WITHOUT_LABELS = (Real, Decimal, *_IN_ORDER)


def problem_from_arguments(arguments: Mapping[str, Any]) -> Problem:
    """Build the problem as far as the estimator's `get_params()` declare it."""
    terms = {name: arguments[name] for name in TERMS}
    if isinstance(terms["error_costs"], _WITHOUT_LABELS):  # they wait for the labels
        terms["error_costs"] = None
    declared = declared_problem(arguments["problem"], arguments["prices"], terms)
    if arguments["sites"] is None:
        return declared
    stated = declared.program.model_dump(exclude_unset=True) if declared.program else {}
    return declared.replaced(program=stated | {"sites": arguments["sites"]})


def names_its_attributes(arguments: Mapping[str, Any]) -> bool:
    """Tell whether the problem file says which columns are attributes, so that no other is."""
    if arguments["problem"] is None or arguments["price_each"] is not None or arguments["limits"]:
        return False
    in_file = problem_document(arguments["problem"])
    return bool(in_file.get("tests") or in_file.get("known"))


def attribute_columns(arguments: Mapping[str, Any], X: Any) -> tuple[pd.DataFrame, Problem]:
    """Return the columns of `X` that are attributes, and the problem that prices them by name."""
    declared, frame = problem_from_arguments(arguments), as_frame(X)
    priced = declared.used_attributes
    unpriced = [name for name in StatedTerms.of(X).about if name not in priced]
    if has_names(X) and names_its_attributes(arguments) and not StatedTerms.of(X).attributes:
        named = set(map(folded, [*priced, *declared.attributes, *declared.subgroups]))
        if named & set(map(folded, frame.columns)):
            unpriced = [name for name in frame.columns if folded(name) not in named]
    frame = frame.drop(columns=unpriced, errors="ignore") if unpriced else frame
    enforce("max_attributes", frame.shape[1], "attributes")
    if len(priced) == frame.shape[1] and set(priced).isdisjoint(frame.columns):
        if not has_names(X):
            frame = _named_after_prices(X, priced)
        elif isinstance(arguments["prices"], _IN_ORDER):
            prices = dict(zip(frame.columns, arguments["prices"], strict=True))
            declared = problem_from_arguments({**arguments, "prices": prices})
    return frame, declared


def drafted(
    declared: Problem,
    arguments: Mapping[str, Any],
    stated: StatedTerms,
    frame: pd.DataFrame,
    labels: Labels,
) -> Problem:
    """Complete `declared` from the other arguments, the test records' terms and the table."""
    names = [category_text(label) for label in labels.classes]
    enforce("max_labels", len(names), "different labels")
    if len(names) < 2:
        raise InputError(
            f"every row has the label {quoted(labels.classes.tolist()[0])}; training needs more "
            "than one class"
        )
    if isinstance(arguments["error_costs"], _WITHOUT_LABELS):
        costs = _costs_by_label(arguments["error_costs"], names)
        declared = declared.replaced(error_costs=declared.error_costs | costs)
    _refuse_renumbered(labels.classes, declared)
    declared = declared.replaced(label_found=())  # an earlier model's; this table may differ
    price_each = arguments["price_each"]
    declared = with_stated_terms(
        declared,
        frame,
        stated if len(names) == 2 else stated.without_spec_limits(),
        spec_limits_given(arguments["limits"]),
        None if price_each is None else _price_each(price_each),
    )
    if declared.has_spec_limits and not declared.fail_label:
        draft = completed(declared.replaced(fail_label=names[0]), frame, names)
        declared = declared.replaced(fail_label=_fail_label(draft, frame, labels.codes))
    return completed(declared, frame, names)


def completed(declared: Problem, frame: pd.DataFrame, labels: Sequence[str]) -> Problem:
    """Complete `declared` with the table's attributes and labels.

    Names match in any letter case.
    """
    columns, units = {name: at for at, name in enumerate(frame.columns)}, units_of(frame)
    refuse_dates(declared, frame)
    if not declared.tests:
        raise InputError("there are no prices; give a price list, or tests in the problem file")
    priced = {name: spelled(name, columns) for name in declared.priced_attributes}
    in_hand = [spelled(name, columns) for name in declared.known if name not in declared.tests]
    for name in in_hand:
        if name not in columns:
            raise unknown("column", name, columns, "known")
    has_price = {*priced.values(), *in_hand}
    unpriced = [name for name in columns if name not in has_price]
    if absent := [name for name, column in priced.items() if column not in columns]:
        hint = f"; columns without a price: {listed(unpriced)}" if unpriced else ""
        raise InputError(f"{listed(absent)} has a price, but the table has no such column{hint}")
    if unpriced:
        raise InputError(
            f"column {listed(unpriced)} has no price; give one (0 if it is free), name it with "
            "--known if it is in hand at the opening, or leave the column out (--ignore)"
        )
    said = {spelled(name, columns): attribute for name, attribute in declared.attributes.items()}
    for name in said:
        if name not in columns:
            raise unknown("column", name, columns, "attributes")
    tests = {
        name: test.model_copy(
            update={"attributes": tuple(priced[a] for a in test.attributes or (name,))}
        )
        for name, test in declared.tests.items()
    }
    in_column_order = sorted(tests, key=lambda t: (columns[tests[t].attributes[0]], t))
    error_costs = {
        spelled(true, labels): (
            {spelled(given, labels): cost[given] for given in sorted(cost)}
            if isinstance(cost, dict)
            else cost
        )
        for true, cost in sorted(declared.error_costs.items())
    }
    complete = {
        "attributes": {
            name: described(name, frame[name], said.get(name, Attribute()), units.get(name))
            for name in columns
        },
        "tests": {name: tests[name] for name in in_column_order},
        "fees": dict(sorted(declared.fees.items())),
        "labels": labels,
        "error_costs": error_costs,
        "prevalence": {spelled(label, labels): p for label, p in declared.prevalence.items()},
        "max_miss": {spelled(label, labels): rate for label, rate in declared.max_miss.items()},
        "fail_label": declared.fail_label and spelled(declared.fail_label, labels),
    }
    if definition := declared.label_from:
        in_table = {"attribute": spelled(definition.attribute, columns)}
        complete["label_from"] = definition.model_copy(update=in_table)
    problem = with_values_in_hand(declared.replaced(**complete), partial(spelled, known=columns))
    return checked(problem.replaced(subgroups=with_cuts(problem, frame)))


def refuse_dates(declared: Problem, frame: pd.DataFrame) -> None:
    """Refuse columns of dates or times, unless they are declared.

    Each date would become a category that no new case has.
    """
    stated = {folded(name) for name, a in declared.attributes.items() if a.kind or a.categories}
    for name, column in frame.items():
        if folded(name) not in stated and column.dtype.kind not in "biuf":
            cells = column.dropna().head(200)
            # "1:45" could be a titre, and tells nothing beside a time of day such as "2:15".
            cells = (
                cells[~cells.map(is_titre).astype(bool)] if any(map(is_moment, cells)) else cells
            )
            if 2 * sum(map(is_moment, cells)) > len(cells):
                raise InputError(
                    f"column {quoted(name)} holds dates or times, which make no attribute; name it "
                    "with --time to validate on later rows, or leave it out with --ignore"
                )


def spelled(name: str, known: Collection[str]) -> str:
    """Return `name` as it is spelled among `known`, if it is there in any letter case."""
    if name in known:
        return name
    return next((other for other in known if folded(other) == folded(name)), name)


def _named_after_prices(X: Any, priced: Sequence[str]) -> pd.DataFrame:
    if len(priced) > 1:
        raise InputError(
            f"X has no column names, so nothing says which column is which of {listed(priced)}. "
            "Give a DataFrame, or give the prices as a list, in column order. In a Pipeline, keep "
            'the names with set_output(transform="pandas")'
        )
    return as_frame(X, priced)


def _costs_by_label(costs: Any, labels: Sequence[str]) -> dict[str, Any]:
    """Name the labels of one cost for all, or of costs that are given in the labels' order."""
    if not isinstance(costs, _IN_ORDER):
        return dict.fromkeys(labels, costs)
    if len(costs) != len(labels):
        raise InputError(
            f"has {len(costs)} entries, but the labels are {listed(labels)}", field="error_costs"
        )
    return {
        label: _costs_by_label(cost, labels) if isinstance(cost, _IN_ORDER) else cost
        for label, cost in zip(labels, costs, strict=True)
    }


def _refuse_renumbered(classes: NDArray[Any], declared: Problem) -> None:
    """Refuse costs by name for labels 0, 1, ..., since nothing says which number is which name."""
    positions = list(range(len(classes)))
    are_positions = classes.dtype.kind == "i" and classes.tolist() == positions
    if are_positions and declared.error_costs.keys() - set(map(str, positions)):
        raise InputError(
            f"y has the labels {listed(list(map(str, positions)))}, but the costs are for "
            f"{listed(declared.error_costs)}. VotingClassifier, StackingClassifier and "
            "cross_val_predict number the labels; give them the costs as a list, in the order of "
            "the sorted labels",
            field="error_costs",
        )


def _price_each(given: object) -> Decimal:
    try:
        return to_money(given)
    except InputError as error:
        raise InputError(error.message, field="price_each") from None


def _fail_label(problem: Problem, frame: pd.DataFrame, labels: Indices) -> str:
    """Choose the failing label.

    It is the one that is called so, or else the one whose cases more often break a spec limit.
    """
    named = [label for label in problem.labels if folded(label) in ("fail", "failed")]
    if named:
        return named[0]
    values, sides, *_ = encode_frame(problem, frame)
    breaks = broken_spec_limits(problem, values, sides).any(axis=1)
    shares = np.bincount(labels, breaks) / np.bincount(labels)
    if shares[0] == shares[1]:
        raise InputError(
            "the table does not show which label a broken spec limit gives; name it in the "
            "problem file",
            field="fail_label",
        )
    return problem.labels[shares.argmax()]
