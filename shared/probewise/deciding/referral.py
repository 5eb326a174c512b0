"""Why a case is referred: as data for programs, and in words for the person who gets it."""

from itertools import compress
from typing import Any

import numpy as np

from probewise.deciding.batch import Batch
from probewise.deciding.batch_decisions import BatchDecisions
from probewise.deciding.domain import Domain
from probewise.deciding.tariff import Tariff
from probewise.terms.money import mean_text, money_text
from probewise.terms.problem import Problem

_MOST_NAMED = 3


def referral_of(decisions: BatchDecisions, row: int, problem: Problem) -> dict[str, Any]:
    """Give a referred case's `cause`, with the `attributes` and the `tests` that it is about."""
    cause, cases, offer = decisions.cause(row), decisions.cases, decisions.offer
    attributes, tests = np.zeros(len(problem.attributes), bool), np.zeros(len(problem.tests), bool)
    if cause == "policy":
        attributes = cases.closed[row] & np.isnan(cases.values[row])
    elif cause == "rule":
        tests = decisions.required[row] & ~offer.done[row] & ~offer.possible[row]
    elif doubts := decisions.doubts:
        attributes = doubts.held[row] | doubts.invalid[row] | doubts.unusual[row]
        attributes |= doubts.lacking[row]
        tests = doubts.missing[row]
    return {
        "cause": cause,
        "attributes": list(compress(problem.attributes, attributes)),
        "tests": list(compress(problem.tests, tests)),
    }


def doubt_text(decisions: BatchDecisions, row: int, tariff: Tariff, domain: Domain) -> str:
    """Say what the safeguards have found in one case. The text is empty if they found nothing."""
    if not (doubts := decisions.doubts):
        return ""
    cases, problem = decisions.cases, tariff.problem
    names = list(problem.attributes)
    sentences = [
        f"A result for {name} is held. Repair it, or give the label."
        for name in compress(names, doubts.held[row])
    ]
    sentences += [_invalid_text(problem, name) for name in compress(names, doubts.invalid[row])]
    sentences += [
        _unusual_text(problem, domain, names[at], value_text(problem, cases, row, names[at]))
        for at in np.flatnonzero(doubts.unusual[row] & ~doubts.invalid[row])
    ]
    sentences += [
        _lacking_text(problem, cases, row, name) for name in compress(names, doubts.lacking[row])
    ]
    for test in np.flatnonzero(doubts.missing[row]).tolist():
        wish = "A rule requires" if decisions.required[row, test] else "The model would order"
        if tariff.is_defining[test] and tariff.needs_confirming[decisions.label[row]]:
            wish = f"The label {problem.labels[decisions.label[row]]} must be confirmed by"
        text = f"{wish} {tariff.tests[test]}, but {_loss(decisions, row, tariff, test)}."
        if (saving := doubts.savings[row, test]) > 0:
            price = money_text(problem.unit_price(tariff.tests[test]))
            text += f" It would have saved {mean_text(saving)} for {price}."
        sentences.append(text)
    if len(sentences) > _MOST_NAMED:
        sentences[_MOST_NAMED:] = [f"The same goes for {len(sentences) - _MOST_NAMED} more."]
    return " ".join(sentences)


def covered_text(cases: Batch, row: int, problem: Problem, domain: Domain) -> str:
    """Name the failures that a label stands in spite of. The text is empty if there are none."""
    failed = cases.closed[row] & np.isnan(cases.values[row]) & domain.often_fails
    if problem.has_spec_limits or not failed.any():  # on a line, such a test does not apply
        return ""
    names = ", ".join([*compress(problem.attributes, failed)][:_MOST_NAMED])
    return (
        f"{names} could not be obtained, as was common in training, so the label rests on the rest."
    )


def value_text(problem: Problem, cases: Batch, row: int, name: str) -> str:
    """Write a value that a case has, as in "14.9 ng/mL" or "under 5 ng/mL"."""
    attribute, at = problem.attributes[name], (row, problem.columns[name])
    if attribute.categories:
        return attribute.categories[int(cases.values[at])]
    bound = {-1: "under ", 0: "", 1: "over "}[cases.sides[at]]
    return f"{bound}{cases.values[at]:.10g} {attribute.unit or ''}".strip()


def _lacking_text(problem: Problem, cases: Batch, row: int, name: str) -> str:
    has_value = not np.isnan(cases.values[row, problem.columns[name]])
    if has_value and name != problem.defining_attribute:
        value = value_text(problem, cases, row, name)
        return f"{name} is {value}, which does not answer the chart's question."
    if name in problem.known:
        has_come = cases.closed[row, problem.columns[name]]
        lack = "could not be obtained, and the label depends on it" if has_come else "has not come"
        return f"{name} {lack}. Send it, or give the label."
    text = f"{name} is {value_text(problem, cases, row, name)}, which does not settle the label."
    if problem.label_from:
        return text
    return f"{text} Training had no such value; state the cut-off in label_from."


def _invalid_text(problem: Problem, name: str) -> str:
    if span := problem.attributes[name].range:
        return f"{name} is outside its possible range, {span[0]:g} to {span[1]:g}."
    return f"{name} has a category that the model does not know."


def _unusual_text(problem: Problem, domain: Domain, name: str, value: str) -> str:
    attribute = problem.attributes[name]
    if attribute.categories:
        found = f"{value}, which no training case had"
    else:
        unit = f" {attribute.unit}" if attribute.unit else ""
        low, high = domain.seen[:, problem.columns[name]]
        span = "" if domain.is_estimated else f", {low:.6g} to {high:.6g}{unit}"
        found = f"{value}, far outside the values of training{span}"
    return f"{name} is {found}. Confirm or correct it."


def _loss(decisions: BatchDecisions, row: int, tariff: Tariff, test: int) -> str:
    """Say how a test was lost. The library cannot tell an expired test from one that is down."""
    cases = decisions.cases
    if decisions.offer.possible[row, test]:
        return "the budget or the cap on rounds rules it out"
    if cases.unavailable[row, test] or tariff.tests[test] in tariff.problem.unavailable:
        return "it is unavailable"
    has_failed = cases.closed[row] & np.isnan(cases.values[row])
    if has_failed[tariff.yielding.row(test)].any():
        return "its value could not be obtained"
    return "a test that must come first is unavailable"
