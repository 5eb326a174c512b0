"""The shadow report: an evaluation of a saved model, on cases of the service.

Spend is known for every case. Errors need an outcome, and wrong labels are counted only among the
cases that can be told.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import compress
from typing import Any, cast

import numpy as np
import pandas as pd

from probewise.deciding.baseline import ROUTINELY
from probewise.deciding.miss_rate.evidence import LabelEvidence
from probewise.deciding.model import Model
from probewise.deciding.profile import BINS, expected_shares
from probewise.deciding.rules import broken_spec_limits
from probewise.learn.comparison.roll_out import CANNOT_TELL
from probewise.learn.evaluation.blanks import blank_figures
from probewise.learn.evaluation.figures import baseline_figures, policy_figures
from probewise.learn.evaluation.missed_cases import missed_cases
from probewise.learn.evaluation.population import strangers
from probewise.learn.evaluation.results import FORMAT, Evaluation
from probewise.learn.evaluation.subgroups import (
    attributes_in_hand,
    subgroup_figures,
    worse_subgroups,
)
from probewise.learn.evaluation.terms import basis_figures
from probewise.learn.shadow.findings import describe
from probewise.learn.shadow.shapes import Disagreement, Shadow, WatchedCase
from probewise.learn.shadow.verdict import give_verdict
from probewise.learn.shadow.watched import Watched
from probewise.terms.amendment import amended
from probewise.terms.money import money_text
from probewise.training.provenance import were_trained_on

_MOST_DISAGREEMENTS = 200
_ERROR_COSTS = ("error_cost", "error_cost_change", "total_cost", "line")
_COUNTS = ("errors_by_label", "confusion", "accuracy_by_label", "calibration")


def shadow_report(
    model: Model, sha256: str, cases: Sequence[WatchedCase], shadow: Shadow, passed_over: int = 0
) -> dict[str, Any]:
    """Return figures that are shaped as `evaluate` gives them, with `shadow` filled in beside them.

    `cases` are in the order of their opening. What needs a case or an outcome is None without one.
    """
    model = model.under(amended(model.problem, {"mode": "model", "live_share": None}))
    problem = model.problem
    whole = [case for case in cases if case.values.keys() >= {*problem.known}]
    shadow.lacking_in_hand = len(cases) - len(whole)
    figures: dict[str, Any] = {
        "format": FORMAT,
        "cases": len(whole),
        "folds": 1,
        "model_sha256": sha256,
        "labels": list(problem.labels),
        "full_price": money_text(problem.full_price),
        "notes": [],
        "today": None,
        "policies": [],
        "best": model.policy,
        "described": model.policy,
        **basis_figures(problem),
    }
    if whole:
        watched = Watched.of(model, whole)
        is_stranger, figures["not_scored"] = strangers(model, watched.replay, watched.table)
        if not is_stranger.all():
            _add_figures(figures, shadow, model, watched.where(~is_stranger), passed_over)
    describe(shadow, cast(Evaluation, figures))
    return figures | {"shadow": shadow.model_dump(mode="json")}


def _add_figures(
    figures: dict[str, Any], shadow: Shadow, model: Model, watched: Watched, passed_over: int
) -> None:
    judged = watched.where(watched.has_outcome)
    told = watched.where(watched.has_outcome & ~watched.cannot_tell)
    was_trained_on = were_trained_on(model.arrays, watched.table.values)
    _count(shadow, model, watched)
    if was_trained_on.all():
        shadow.verdict, shadow.reason = CANNOT_TELL, "The model was trained on all these cases."
    else:
        give_verdict(shadow, watched.where(~was_trained_on), passed_over)
    own, today = _rows(model.policy, watched, judged, told)
    period = [case.opened_at[:10] for case in (watched.cases[0], watched.cases[-1])]
    figures |= {
        "cases_by_label": judged.table.cases_by_label,
        "validation": {
            "method": "saved model",
            "scored_cases": len(watched.cases),
            "scored_period": period,
            "scored_groups": None,
        },
        "trained_on": int(was_trained_on.sum()),
        "today": today,
        "policies": [own],
        "trade_off": [],
        "charts": [],
    }
    if told.cases:
        names = pd.Index([case.reference or case.id for case in told.cases])
        figures["blanks"] = blank_figures(judged.table)
        figures["missed_cases"] = missed_cases(told.weighted, names)
        if model.problem.subgroups:
            figures["subgroups"] = subgroup_figures(told.weighted)
        if attributes_in_hand(model.problem):
            figures["worse_subgroups"] = worse_subgroups(told.weighted)
    if model.problem.max_miss:
        own["limit_refusal"] = None
        figures["limit"] = _limit_figures(shadow, model, watched, own["spend"]["mean"])


def _rows(
    policy: str, watched: Watched, judged: Watched, told: Watched
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Work out the model's figures and today's, each on all the cases that can show it."""

    def both(some: Watched) -> list[Mapping[str, Any]]:
        if not some.cases:
            return [{}, {}]
        return [
            policy_figures(policy, some.weighted, some.practice),
            baseline_figures(some.practice),
        ]

    of_all = both(watched)
    of_judged = of_all if len(judged.cases) == len(watched.cases) else both(judged)
    of_told = of_judged if len(told.cases) == len(judged.cases) else both(told)
    rows = []
    for every, costs, counts in zip(of_all, of_judged, of_told, strict=True):
        row = {**every, **{key: costs.get(key) for key in _ERROR_COSTS if key in every}}
        row |= {key: counts.get(key) for key in _COUNTS if key in every}
        if row["total_cost"]:
            shift = every["spend"]["mean"] - costs["spend"]["mean"]
            row["total_cost"] = {k: round(end + shift, 6) for k, end in row["total_cost"].items()}
        rows.append({key: each for key, each in row.items() if each or key != "line"})
    return rows[0], rows[1]


def _count(shadow: Shadow, model: Model, watched: Watched) -> None:
    replay, problem = watched.replay, model.problem
    last_round = np.where(watched.cannot_tell, replay.blocked_in, np.inf)[:, None]
    rounds = replay.round_ordered * (replay.round_ordered <= last_round)
    shadow.cases = len(watched.cases)
    shadow.with_outcome = int(watched.has_outcome.sum())
    shadow.with_given_label = int(watched.has_given_label.sum())
    shadow.cannot_tell = int(watched.cannot_tell.sum())
    shadow.orders = int(np.count_nonzero(rounds))
    shadow.todays_orders = int(watched.practice.ordered.sum())
    shadow.drift = _drift(model, watched)
    if problem.has_spec_limits:
        shadow.failed_skips = _failed_skips(watched)

    other = np.where(watched.has_given_label, watched.given, watched.table.labels)
    is_comparable = (watched.has_given_label | watched.has_outcome) & ~watched.cannot_tell
    differing = np.flatnonzero(is_comparable & (replay.given != other))
    names, tests = [*problem.labels, None], list(problem.tests)
    shadow.disagreeing_cases = len(differing)
    shadow.disagreements = [
        Disagreement(
            case_id=watched.cases[row].id,
            reference=watched.cases[row].reference,
            model=names[replay.given[row]],
            cause=replay.causes[row],
            today=watched.cases[row].label,
            outcome=watched.cases[row].outcome,
            orders=[tests[at] for at in rounds[row].argsort(kind="stable") if rounds[row, at]],
        )
        for row in differing[::-1][:_MOST_DISAGREEMENTS]
    ]


def _failed_skips(watched: Watched) -> dict[str, int]:
    table, replay = watched.table, watched.replay
    broken = broken_spec_limits(table.problem, table.values, table.sides)
    broken &= (replay.round_ordered > 0) @ table.tariff.yielding == 0
    is_missed = replay.given == 1 - table.problem.fail_position
    counts = (broken[is_missed] @ table.tariff.yielding.T > 0).sum(axis=0).tolist()
    found = Counter(dict(zip(table.problem.tests, counts, strict=True)))
    return dict((+found).most_common())


def _drift(model: Model, watched: Watched) -> dict[str, float]:
    """Measure the total variation distance from training, as the metrics of a live model do."""
    values, edges, expected = (
        watched.table.values,
        model.arrays["profile_edges"],
        expected_shares(model),
    )
    is_present = ~np.isnan(values)
    distances = {}
    for name, at in compress(model.problem.columns.items(), is_present.mean(axis=0) >= ROUTINELY):
        if name in model.routine_attributes:
            bins = np.searchsorted(edges[at], values[is_present[:, at], at])
            seen = np.bincount(bins, minlength=BINS) / len(bins)
            distances[name] = round(float(np.abs(seen - expected[name, "given"]).sum() / 2), 6)
    return distances


def _limit_figures(shadow: Shadow, model: Model, watched: Watched, spend: float) -> dict[str, Any]:
    """State the misses as an evaluation does, with the bound that may be read again and again."""
    problem, evidence = model.problem, model.miss_rate_evidence
    is_referred = watched.replay.given == len(problem.labels)
    scored = {}
    for rate in shadow.misses:
        own = watched.has_outcome & (watched.table.labels == problem.labels.index(rate.outcome))
        alarms, unknown = rate.false_alarms, int((own & watched.cannot_tell).sum())
        if rate.limit:
            scored[rate.outcome] = LabelEvidence(
                limit=rate.limit,
                cases=rate.cases + unknown,
                missed=rate.missed,
                referred=int((own & is_referred).sum()),
                unknown=unknown,
                effective_cases=rate.cases + unknown,
                bound=rate.high,
                false_alarms=round(alarms.raised / max(alarms.cases, 1), 6),
                false_alarms_low=alarms.low,
                false_alarms_high=alarms.high,
            ).model_dump()
    return {
        "max_miss": problem.max_miss,
        "confidence": problem.confidence,
        "evidence": evidence.document(problem) if evidence else None,
        "scored": {"spend": spend, "labels": scored},
        "curve": [],
        "today_false_alarms": None,
    }
