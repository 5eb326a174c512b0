"""An evaluation's figures on a maximum miss rate: the evidence, and what others would cost."""

from functools import partial

import numpy as np

from probewise.deciding.arrays import Floats
from probewise.deciding.model import Model
from probewise.learn.evaluation.results import MissRateFigures, SettingFigures
from probewise.learn.evaluation.trials import Trial, Trials
from probewise.progress import Progress
from probewise.training.replay.practice import PastPractice
from probewise.training.tuning.scoring import Scorer, false_alarms
from probewise.training.tuning.settings import set_to, steps_of, surcharges_at

_STEPS_AWAY = (-24, -16, -12, -8, -4, 4, 8, 16, 28)  # from the model's own setting


def miss_rate_figures(
    trials: Trials, trial: Trial, baseline: PastPractice, progress: Progress
) -> MissRateFigures:
    """Score the trial's model at its own setting and at others. `baseline` is of the same rows."""
    model, problem = trial.model, trial.model.problem
    scorer = Scorer(trials.table.take(trial.rows), baseline.groups)
    own = steps_of(model)
    others = {tuple(surcharges_at(model, own + away)) for away in _STEPS_AWAY}
    others.discard(tuple(surcharges_at(model, own)))
    models = [model, *(set_to(model, np.array(each)) for each in sorted(others))]
    points = trials.run([partial(_point, scorer, each) for each in models], progress)
    evidence = model.miss_rate_evidence
    return {
        "max_miss": problem.max_miss,
        "confidence": problem.confidence,
        "evidence": evidence.document(problem) if evidence else None,
        "scored": points[0],
        "curve": points[1:],
        "today_false_alarms": _baseline_false_alarms(baseline),
    }


def _point(scorer: Scorer, model: Model, progress: Progress) -> SettingFigures:
    costs = scorer.costs(model)
    labels = scorer.by_label(scorer.misses(model), costs)
    progress(1)
    return {"spend": costs.spend, "labels": {k: each.model_dump() for k, each in labels.items()}}


def _baseline_false_alarms(baseline: PastPractice) -> dict[str, float] | None:
    if baseline.recorded is None or baseline.given is None:
        return None
    shares: Floats = false_alarms(baseline.recorded, baseline.given).round(6)
    return dict(zip(baseline.table.problem.labels, shares.tolist(), strict=True))
