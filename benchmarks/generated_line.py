"""A made-up production line, for which every reading of every unit is known."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

_FACTORS, _SHARED_VARIANCE = 5, 0.8
_NEW_DEFECT_RATE = 0.02


@dataclass(frozen=True)
class Line:
    """Readings are standardised, so a limit over 3 is its test's Cpk."""

    seconds: np.ndarray
    limits: np.ndarray  # plus and minus
    loadings: np.ndarray
    defect_rates: np.ndarray  # of readings that jump past their limit, whatever the others are
    new_defect: int  # a test with a wide margin, which has no defect at first

    @classmethod
    def drawn(cls, rng: np.random.Generator, tests: int = 60) -> "Line":
        """A fifth of the tests have tight limits, and a fifth have defects."""
        limits = 3 * np.exp(rng.uniform(np.log(1.4), np.log(12), tests))
        tight, faulty = (rng.choice(tests, tests // 5, replace=False) for _ in range(2))
        limits[tight] = rng.uniform(2.5, 3.5, len(tight))
        rates = np.zeros(tests)
        rates[faulty] = np.exp(rng.uniform(np.log(1e-4), np.log(5e-3), len(faulty)))
        loadings = rng.normal(size=(tests, _FACTORS)) ** 3  # mostly one factor for each test
        loadings *= np.sqrt(_SHARED_VARIANCE / (loadings**2).sum(axis=1, keepdims=True))
        seconds = (0.04 * np.exp(rng.normal(-0.125, 0.5, tests))).round(3)
        return cls(seconds, limits, loadings, rates, int(np.where(rates, 0, limits).argmax()))

    @classmethod
    def foretelling(cls, rng: np.random.Generator, tests: int = 60) -> "Line":
        """The late, slow tests have tight limits, and quick early ones measure the same things."""
        line, slow = cls.drawn(rng, tests), np.arange(tests - tests // 5, tests)
        seconds, limits = line.seconds.copy(), np.maximum(line.limits, 4.2)
        seconds[slow], limits[slow] = 3 * seconds[slow], rng.uniform(2.3, 3, len(slow))
        new_defect = int(np.where(line.defect_rates, 0, limits).argmax())
        return replace(line, seconds=seconds, limits=limits, new_defect=new_defect)

    @property
    def names(self) -> list[str]:
        return [f"t{number:03}" for number in range(len(self.limits))]

    @property
    def terms(self) -> dict:
        """For the estimator."""
        return {
            "prices": dict(zip(self.names, self.seconds.tolist(), strict=True)),
            "limits": {n: (-end, end) for n, end in zip(self.names, self.limits, strict=True)},
        }

    def units(self, rng: np.random.Generator, size: int, defect_from: float = np.inf) -> np.ndarray:
        readings = rng.normal(size=(size, _FACTORS)) @ self.loadings.T
        readings += np.sqrt(1 - _SHARED_VARIANCE) * rng.normal(size=readings.shape)
        jumps = rng.random(readings.shape) < self.defect_rates
        is_late = np.arange(size) >= defect_from
        jumps[:, self.new_defect] = is_late & (rng.random(size) < _NEW_DEFECT_RATE)
        return np.where(jumps, 2 * self.limits, readings)

    def broken(self, readings: np.ndarray) -> np.ndarray:
        return np.abs(readings) > self.limits

    def table(self, readings: np.ndarray) -> tuple[pd.DataFrame, np.ndarray]:
        labels = np.where(self.broken(readings).any(axis=1), "FAIL", "PASS")
        return pd.DataFrame(readings, columns=self.names), labels

    def history(self, rng: np.random.Generator, size: int) -> tuple[pd.DataFrame, np.ndarray]:
        """As a flow that stops at the first failure logs it."""
        readings = self.units(rng, size)
        broken = self.broken(readings)
        return self.table(np.where(broken.cumsum(axis=1) > broken, np.nan, readings))
