"""Stands in for the service: works up cases with a model, and keeps only what was ordered."""

from datetime import UTC, datetime
from typing import Any

import numpy as np
import pandas as pd

from probewise.learn import AcquisitionClassifier
from probewise.store.ids import new_case_id
from probewise.training.retraining.live_case import LiveCase


def live_cases(
    model: AcquisitionClassifier,
    X: pd.DataFrame,
    y: Any,
    share: float,
    rng: np.random.Generator,
    version: int = 1,
) -> list[LiveCase]:
    """`share` of them get every test. Each test must yield the attribute of its own name."""
    ids = sorted(new_case_id() for _ in range(len(X)))
    run, drawn = model.simulate(X, y), rng.random(len(X)) < share
    columns = ids, X.to_dict("records"), y, run.orders, run.labels, drawn
    return [
        LiveCase(
            case_id=case_id,
            reference=None,
            model_version=version,
            opened_at=datetime.now(UTC),
            outcome=outcome,
            answer=str(answer),
            values={name: row[name] for name in (row if is_sampled else ordered)},
            given=[],
            only_by_chance=[name for name in row if is_sampled and name not in ordered],
            chance=share,
            fully_tested=is_sampled,
        )
        for case_id, row, outcome, ordered, answer, is_sampled in zip(*columns, strict=True)
    ]
