"""The figures of one policy, and of the baseline. docs/reference/evaluation.md describes them."""

import math
from typing import NamedTuple

import numpy as np

from probewise.deciding.arrays import Floats, Indices
from probewise.learn.evaluation.line import baseline_line_figures, line_figures
from probewise.learn.evaluation.population import population_figures, referral_figures
from probewise.learn.evaluation.results import (
    Accuracy,
    BaselineFigures,
    Calibration,
    CannotTell,
    FullyTestedShare,
    LabelErrors,
    PolicyFigures,
)
from probewise.training.replay.cases import WeightedReplay
from probewise.training.replay.estimates import Amounts, Interval, Sample
from probewise.training.replay.practice import PastPractice

_SETTLED = 0.1  # of the total cost: how far the unknown cases may still move it
_LEAST_TO_SETTLE = 10


class _LabelFigures(NamedTuple):
    errors: dict[str, LabelErrors]
    confusion: list[list[int]]
    accuracy: dict[str, Accuracy]


def policy_figures(name: str, weighted: WeightedReplay, baseline: PastPractice) -> PolicyFigures:
    """Work out what a policy would cost, beside the `baseline` on the same cases."""
    sample, replay = weighted.sample, weighted.replay
    spend, errors, waiting = weighted.spend, weighted.error_cost, weighted.waiting_cost
    ordered, total = replay.round_ordered > 0, sample.interval(spend + errors + waiting)
    error_change = None
    if baseline.recorded:
        then = baseline.recorded.contributions(baseline.error_cost.value)
        error_change = sample.interval(errors, less=then)
    by_label = _label_figures(sample, replay.given)
    known_weights = sample.weights * ~sample.unknown
    figures: PolicyFigures = {
        "policy": name,
        "total_cost": total,
        "spend": sample.interval(spend),
        "error_cost": sample.interval(errors),
        "waiting_cost": sample.interval(waiting),
        "spend_saved": _negated(sample.interval(spend, less=baseline.spend)),
        "error_cost_change": error_change,
        "tests_per_case": sample.mean(ordered.sum(axis=1)),
        "rounds_per_case": sample.mean(replay.round_ordered.max(axis=1)),
        "errors_by_label": by_label.errors,
        "confusion": by_label.confusion,
        "accuracy_by_label": by_label.accuracy,
        "referrals": referral_figures(weighted),
        "population": population_figures(weighted),
        "fully_tested_share": _cost_of_share(weighted),
        "share_ordered": {
            test: sample.mean(ordered[:, at]) for at, test in enumerate(sample.table.problem.tests)
        },
        "calibration": calibration(replay.probabilities, sample.table.labels, known_weights),
        "replayed_cases": int(np.count_nonzero(known_weights)),
        "cannot_tell": _cannot_tell(weighted, spend + errors + waiting),
    }
    if sample.table.problem.has_spec_limits:
        figures["line"] = line_figures(weighted, baseline)
    return figures


def baseline_figures(baseline: PastPractice) -> BaselineFigures:
    """Work out what the practice in the table has cost."""
    spend, recorded = Amounts.exact(baseline.spend), baseline.recorded
    figures: BaselineFigures = {
        "total_cost": None,
        "spend": baseline.sample.interval(spend),
        "error_cost": None,
        "tests_per_case": baseline.sample.mean(baseline.ordered.sum(axis=1)),
        "errors_by_label": None,
        "confusion": None,
        "accuracy_by_label": None,
        "share_ordered": baseline.share_ordered,
    }
    if baseline.table.problem.has_spec_limits:
        figures["line"] = baseline_line_figures(baseline)
    if recorded and baseline.given is not None:
        by_label = _label_figures(recorded, baseline.given)
        figures["total_cost"] = recorded.interval(baseline.error_cost, less=-baseline.spend)
        figures["error_cost"] = recorded.interval(baseline.error_cost)
        figures["errors_by_label"] = by_label.errors
        figures["confusion"] = by_label.confusion
        figures["accuracy_by_label"] = by_label.accuracy
    return figures


def _cost_of_share(weighted: WeightedReplay) -> FullyTestedShare | None:
    """Work out what the fully tested share adds to the policy's own spend, at most."""
    problem = weighted.table.problem
    if not problem.share_in_force:
        return None
    skipped = np.maximum(float(problem.full_price) - weighted.spend.value, 0)
    if problem.has_spec_limits:  # a broken spec limit ends a unit, also a fully tested one
        skipped[weighted.replay.given == problem.fail_position] = 0
    share = problem.share_in_force
    return {"share": share, "spend": weighted.sample.mean(share * skipped)}


def _negated(interval: Interval) -> Interval:
    return {"mean": 0 - interval["mean"], "low": 0 - interval["high"], "high": 0 - interval["low"]}


def _label_figures(sample: Sample, given: Indices) -> _LabelFigures:
    """Count errors by label, with the cases that others stand in for. Rates leave out referrals."""
    labels, truth = sample.table.problem.labels, sample.table.labels
    counts = np.zeros((len(labels), len(labels) + 1))
    np.add.at(counts, (truth, given), sample.counts)
    confusion = np.diff(counts.cumsum(axis=1).round().astype(int), prepend=0)  # keeps rows' sums
    is_labelled = given < len(labels)
    return _LabelFigures(
        errors={
            label: {
                "cases": int(row.sum()),
                "wrong": int(row[:-1].sum() - row[at]),
                "referred": int(row[-1]),
            }
            for at, (label, row) in enumerate(zip(labels, confusion, strict=True))
        },
        confusion=confusion[:, :-1].tolist(),
        accuracy={
            label: {
                "sensitivity": sample.rate(is_labelled & (truth == at), given == at),
                "specificity": sample.rate(is_labelled & (truth != at), given != at),
                "positive_predictive_value": sample.rate(given == at, truth == at),
                "negative_predictive_value": sample.rate(is_labelled & (given != at), truth != at),
            }
            for at, label in enumerate(labels)
        },
    )


def _cannot_tell(weighted: WeightedReplay, total_cost: Amounts) -> CannotTell | None:
    """The cases that nothing in the table speaks for, and how many of them to test fully."""
    sample = weighted.sample
    if not sample.unknown.any():
        return None
    share, weights = sample.mean(sample.unknown), sample.weights * sample.unknown
    errors, total = weighted.error_cost, sample.mean(total_cost.value)
    # An amount within a range has a standard deviation of at most half that range.
    deviation = np.sqrt(np.average((errors.most - errors.least) ** 2, weights=weights)) / 2
    needed = (1.96 * share * deviation / (_SETTLED * total)) ** 2 if total else 0
    by_test = {
        test: sample.mean(weighted.lacking == at)
        for at, test in enumerate(sample.table.problem.tests)
        if (weighted.lacking == at).any()
    }
    return {
        "share": share,
        "at_stake": sample.mean(sample.unknown * (total_cost.most - total_cost.least)),
        "tests": dict(sorted(by_test.items(), key=lambda item: -item[1])),
        "fully_tested_cases_needed": max(math.ceil(needed), _LEAST_TO_SETTLE),
    }


def calibration(probabilities: Floats, truth: Indices, weights: Floats) -> Calibration:
    """Compare stated with observed probability in ten bins, and give their mean distance (ECE).

    With two labels this is about the second; with more, about each case's likeliest.
    """
    about = probabilities.argmax(axis=1) if probabilities.shape[1] > 2 else np.ones_like(truth)
    stated, happened = probabilities[np.arange(len(truth)), about], about == truth
    bins = np.minimum(stated * 10, 9).astype(int)
    mass, said, seen = (np.bincount(bins, weights * x, 10) for x in (1, stated, happened))
    return {
        "error": round(float(np.abs(said - seen).sum() / (mass.sum() or 1)), 6),
        "bins": [
            {
                "stated": round(float(said[b] / mass[b]), 6),
                "observed": round(float(seen[b] / mass[b]), 6),
                "cases": int(np.count_nonzero(weights[bins == b])),
            }
            for b in np.flatnonzero(mass)
        ],
    }
