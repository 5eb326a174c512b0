"""A benchmark's score, and how far it would move with other seeds."""

import numpy as np
from scipy.stats import gmean

RESAMPLES = 2000


def score_of_seeds(costs: np.ndarray, baseline: np.ndarray) -> str:
    """Both are (tables, scales, seeds). A seed's scales share a split, so they are drawn together.

    With few seeds the bootstrap is too narrow, which drawing one fewer corrects.
    """
    tables, _, seeds = costs.shape
    rng, scores = np.random.default_rng(0), []
    for _ in range(RESAMPLES):
        drawn = rng.integers(seeds, size=(tables, 1, seeds - 1))
        own, others = (np.take_along_axis(c, drawn, 2).mean(axis=2) for c in (costs, baseline))
        scores.append(gmean(own / others, axis=None))
    return _with_interval(gmean(costs.mean(axis=2) / baseline.mean(axis=2), axis=None), scores)


def score_of_cases(costs: list[np.ndarray], baseline: list[np.ndarray]) -> str:
    """Each table has (scales, cases) costs. Its cases are drawn again, for both methods alike."""
    rng, ratios = np.random.default_rng(0), []
    for own, others in zip(costs, baseline, strict=True):
        cases = own.shape[1]
        times = rng.multinomial(cases, np.full(cases, 1 / cases), RESAMPLES).T
        ratios.append(own @ times / (others @ times))
    exact = [
        own.mean(axis=1) / others.mean(axis=1) for own, others in zip(costs, baseline, strict=True)
    ]
    return _with_interval(gmean(exact, axis=None), gmean(np.concatenate(ratios)))


def _with_interval(score: float, resampled: np.ndarray | list[float]) -> str:
    low, high = np.quantile(resampled, [0.025, 0.975])
    return f"{score:.2f} ({low:.2f} to {high:.2f})"
