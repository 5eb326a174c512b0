"""How blank a table is, and whether its blanks go with the label."""

from typing import Any

import numpy as np
from scipy.special import chdtrc

from probewise.learn.evaluation.results import Blanks
from probewise.training.past_table import PastTable

_SIGNIFICANT = 0.01  # over all the attributes together


def blank_figures(table: PastTable) -> Blanks:
    blank, sizes = np.isnan(table.values) & ~table.refused, np.bincount(table.labels)
    present = np.flatnonzero(sizes)
    labels = [table.problem.labels[label] for label in present]
    shares = np.array([blank[table.labels == label].mean(axis=0) for label in present])  # (C, A)
    overall = blank.mean(axis=0)
    # Pearson's chi-squared test for each attribute, with Bonferroni's correction.
    statistic = sizes[present] @ (shares - overall) ** 2 / (overall * (1 - overall) + 1e-12)
    tried = (
        len(np.unique(np.packbits(blank[:, overall > 0], axis=0), axis=1).T) if blank.any() else 1
    )
    differs = chdtrc(max(len(present) - 1, 1), statistic) < _SIGNIFICANT / tried

    def by_label(amounts: Any) -> dict[str, float]:
        return dict(zip(labels, amounts.round(6).tolist(), strict=True))

    return {
        "share": round(float(blank.mean()), 6),
        "share_not_ordered": round(float(table.not_ordered.mean()), 6),
        "share_by_label": by_label(shares.mean(axis=1)),
        "goes_with_label": bool(differs.any()),
        "complete_cases": int((~table.not_ordered.any(axis=1)).sum()),
        "sampled_cases": int(table.sampled.sum()),
        "attributes": {
            name: {
                "share": round(float(overall[at]), 6),
                "share_by_label": by_label(shares[:, at]),
                "goes_with_label": bool(differs[at]),
            }
            for name, at in table.problem.columns.items()
            if overall[at]
        },
    }
