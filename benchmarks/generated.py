"""Large generated tables, each with a structure that a test-by-test look at the data misses."""

from collections.abc import Callable

import numpy as np
import pandas as pd

Generated = tuple[pd.DataFrame, np.ndarray]


def gate(rng: np.random.Generator, rows: int = 12_000) -> Generated:
    """The variant says which five readings matter, and in which direction. No attribute says
    anything alone."""
    variant, positive = rng.integers(6, size=rows), rng.random(rows) < 0.3
    readings = rng.normal(size=(rows, 30))
    shift = np.where(positive, 0.8, -0.8) * np.where(variant % 2, 1, -1)
    readings += shift[:, None] * (np.arange(30) // 5 == variant[:, None] // 2)
    return _numbers(readings).assign(variant=_words(variant)), _pos_or_neg(positive)


def two_gates(rng: np.random.Generator, rows: int = 16_000) -> Generated:
    """A category and a number's sign together say which pair of readings sets the label."""
    kind, readings = rng.integers(3, size=rows), rng.normal(size=(rows, 25))
    first = 2 * (2 * kind + (readings[:, 24] > 0))
    one, other = (readings[np.arange(rows), first + step] for step in (0, 1))
    positive = one - other + 0.2 * rng.normal(size=rows) > 0.5
    return _numbers(readings).assign(kind=_words(kind)), _pos_or_neg(positive)


def categories(rng: np.random.Generator, rows: int = 12_000) -> Generated:
    """Four labels, as a function of eight categories through two levels of random tables. Four
    more categories are noise."""
    sizes = [3, 4, 3, 4, 3, 2, 4, 3, 3, 4, 2, 5]
    codes = rng.integers(sizes, size=(rows, len(sizes)))

    def table(inputs: list[np.ndarray], levels: int) -> np.ndarray:
        shape = [column.max() + 1 for column in inputs]
        outputs = rng.permutation(np.arange(np.prod(shape)) % levels).reshape(shape)
        return outputs[tuple(inputs)]

    pairs = [table([codes[:, at], codes[:, at + 1]], 3) for at in (0, 2, 4, 6)]
    label = table([table(pairs[:2], 3), table(pairs[2:], 3)], 4)
    return pd.DataFrame({f"c{j}": _words(codes[:, j]) for j in range(len(sizes))}), _words(label)


def many_labels(rng: np.random.Generator, rows: int = 12_000) -> Generated:
    """Twenty labels of uneven shares, each in two clusters, seen through correlated readings."""
    shares = 1 / np.arange(3, 23)
    label = rng.choice(20, rows, p=shares / shares.sum())
    centres = rng.normal(size=(20, 2, 10)) * 1.3
    hidden = centres[label, rng.integers(2, size=rows)] + rng.normal(size=(rows, 10))
    mixing = rng.normal(size=(10, 40)) * (rng.random((10, 40)) < 0.25)
    return _numbers(hidden @ mixing + 0.5 * rng.normal(size=(rows, 40))), _words(label)


def limits(rng: np.random.Generator, rows: int = 16_000) -> Generated:
    """A unit is positive if it meets any of six rules, each of three sharp limits. This is what
    boosted trees do best."""
    readings = rng.lognormal(size=(rows, 30))
    positive = np.zeros(rows, bool)
    for _ in range(6):
        some, limit = rng.choice(20, 3, replace=False), np.exp(rng.uniform(0.1, 0.7, 3))
        positive |= (readings[:, some] > limit).all(axis=1)
    return _numbers(readings), _pos_or_neg(positive ^ (rng.random(rows) < 0.005))


GENERATED: dict[str, Callable[[np.random.Generator], Generated]] = {
    make.__name__.replace("_", "-"): make
    for make in (gate, two_gates, categories, many_labels, limits)
}


def _numbers(readings: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(readings.round(4)).add_prefix("x")


def _words(codes: np.ndarray) -> np.ndarray:
    return np.char.add("k", codes.astype(str))


def _pos_or_neg(positive: np.ndarray) -> np.ndarray:
    return np.where(positive, "pos", "neg")
