"""What each policy would cost per case, measured on rows that it was not trained on."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils import check_random_state

from probewise._wording import listed
from probewise.errors import InputError
from probewise.learn.batch import Floats, Indices
from probewise.learn.estimator import AcquisitionClassifier
from probewise.learn.evaluation.paths import commonest_paths
from probewise.learn.fitting.folds import stratified_folds
from probewise.learn.frames import encode_frame
from probewise.learn.money import money_text
from probewise.learn.policies import DEFAULT_POLICY, policy_named
from probewise.learn.policies.protocol import Policy
from probewise.learn.problem import Problem
from probewise.learn.simulation import Simulation
from probewise.learn.training import Progress, Training
from probewise.learn.values import folded

FORMAT = 1
USUAL = (DEFAULT_POLICY, "svm-linear", "adg", "fixed-panel", "random", "all", "none")
_CAUTIONS = (0.25, 0.5, 2.0, 4.0, 8.0)  # multiples of the error costs, for the trade-off curve


def evaluate(
    estimator: AcquisitionClassifier,
    X: Any,
    y: Any,
    *,
    policies: Sequence[str | Policy] = USUAL,
    folds: int = 5,
    progress: Progress | None = None,
) -> dict[str, Any]:
    """Cross-validate `policies` under the prices and costs of `estimator`.

    Returns JSON-ready figures, cheapest policy first; docs/evaluating.md describes them.
    """
    problem, frame, _, truth = estimator._draft(X, y)
    seed = int(check_random_state(estimator.random_state).randint(2**31))
    table = Training(problem, encode_frame(problem, frame)[0], truth, seed, X)
    if folds < 2:
        raise InputError("must be at least 2", field="folds")
    if alone := [
        label for label, count in zip(problem.labels, table.counts, strict=True) if count < 2
    ]:
        raise InputError(f"label {listed(alone)} has one row, and cross-validation needs two")
    chosen = [p if isinstance(p, Policy) else policy_named(p) for p in policies]
    chosen = [policy for index, policy in enumerate(chosen) if policy not in chosen[:index]]
    splits = stratified_folds(truth, folds, seed)
    labels = np.array(problem.labels, object)[truth]
    in_table_order = np.concatenate([held for _, held in splits]).argsort()
    blank = AcquisitionClassifier(problem=_for_a_fold(estimator, problem), random_state=seed)

    def held_out(models: Sequence[AcquisitionClassifier]) -> Simulation:
        runs = [
            m.simulate(frame.iloc[held], labels[held])
            for m, (_, held) in zip(models, splits, strict=True)
        ]
        return Simulation._joined(runs, in_table_order)

    results: list[tuple[dict[str, Any], list[AcquisitionClassifier]]] = []
    for policy in chosen:
        models = []
        for fit, _ in splits:
            models.append(clone(blank).set_params(policy=policy).fit(frame.iloc[fit], labels[fit]))
            if progress:
                progress(
                    (len(results) * len(splits) + len(models)) / (len(chosen) * len(splits) + 1)
                )
        results.append(({"policy": policy.name, **_figures(held_out(models), table)}, models))
    results.sort(key=lambda result: result[0]["total_cost"]["mean"])

    best, models = results[0]
    curve = []
    for caution in _CAUTIONS:
        costs = {
            t: {g: float(problem.error_cost(t, g)) * caution for g in problem.labels}
            for t in problem.labels
        }
        with suppress(InputError):  # a multiple past the largest amount
            run = held_out([model.amend(error_costs=costs) for model in models])
            errors = np.where(run.referred, run.error_cost, run.error_cost / caution)
            curve.append(
                {
                    "caution": caution,
                    "spend": _mean(run.spend, table),
                    "error_cost": _mean(errors, table),
                }
            )
    deployed = clone(models[0]).fit(frame, labels).simulate(frame, labels)
    return {
        "format": FORMAT,
        "cases": len(truth),
        "folds": len(splits),
        "labels": list(problem.labels),
        "full_price": money_text(problem.full_price),
        "policies": [figures for figures, _ in results],
        "best": best["policy"],
        "trade_off": curve,
        "paths": commonest_paths(table, deployed),
    }


def _for_a_fold(estimator: AcquisitionClassifier, problem: Problem) -> dict[str, Any]:
    """The problem without the categories that only the table shows: each fold finds its own."""
    stated = {folded(name): a.categories for name, a in estimator._declared().attributes.items()}
    document = problem.document()
    for name, attribute in problem.attributes.items():
        in_rules = [
            c
            for rule in problem.rules
            for when in rule.when
            if when.attribute == name
            for c in when.one_of
        ]
        keep = {
            folded(category)
            for category in (
                *stated.get(folded(name), ()),
                *in_rules,
                *attribute.category_codes.values(),
            )
        }
        document["attributes"][name]["categories"] = [
            c for c in attribute.categories if folded(c) in keep
        ]
    return document


def _figures(run: Simulation, table: Training) -> dict[str, Any]:
    labels, truth = table.problem.labels, table.labels
    given = np.array([len(labels) if x is None else labels.index(x) for x in run.labels])
    confusion = np.zeros((len(labels), len(labels) + 1), int)
    np.add.at(confusion, (truth, given), 1)
    ordered = run.round_ordered > 0
    return {
        "total_cost": _interval(run.total_cost, table),
        "spend": _interval(run.spend, table),
        "error_cost": _interval(run.error_cost, table),
        "waiting_cost": _interval(run.waiting_cost, table),
        "tests_per_case": _mean(ordered.sum(axis=1), table),
        "rounds_per_case": _mean(run.rounds, table),
        "errors_by_label": {
            label: {
                "cases": int(row.sum()),
                "wrong": int(row[:-1].sum() - row[i]),
                "referred": int(row[-1]),
            }
            for i, (label, row) in enumerate(zip(labels, confusion, strict=True))
        },
        "confusion": confusion[:, :-1].tolist(),
        "share_ordered": {test: _mean(ordered[:, i], table) for i, test in enumerate(run.tests)},
        "calibration": calibration(run.probabilities, truth, table.weights),
    }


def _mean(amounts: Any, table: Training) -> float:
    return round(float(np.average(amounts, weights=table.weights)), 6)


def _interval(amounts: Floats, table: Training) -> dict[str, float]:
    """The mean with a normal 95% interval for the sampling of cases."""
    mean, size = _mean(amounts, table), len(amounts)
    reach = 1.96 * float(
        np.sqrt(((table.weights * (amounts - mean)) ** 2).sum() / (size * (size - 1)))
    )
    return {"mean": mean, "low": round(max(mean - reach, 0), 6), "high": round(mean + reach, 6)}


def calibration(probabilities: Floats, truth: Indices, weights: Floats) -> dict[str, Any]:
    """Stated against observed probability, in ten bins, and their mean distance (the ECE).

    With two labels this is about the second; with more, about each case's likeliest.
    """
    about = probabilities.argmax(axis=1) if probabilities.shape[1] > 2 else np.ones_like(truth)
    stated, happened = probabilities[np.arange(len(truth)), about], about == truth
    bins = np.minimum(stated * 10, 9).astype(int)
    mass, said, seen = (np.bincount(bins, weights * x, 10) for x in (1, stated, happened))
    return {
        "error": round(float(np.abs(said - seen).sum() / mass.sum()), 6),
        "bins": [
            {
                "stated": round(float(said[b] / mass[b]), 6),
                "observed": round(float(seen[b] / mass[b]), 6),
                "cases": int((bins == b).sum()),
            }
            for b in np.flatnonzero(mass)
        ],
    }
