"""A made-up line as a test program: its tests keep their order, after a set-up step, and some run
as suites."""

from dataclasses import replace

import numpy as np
import pandas as pd

from benchmarks.generated_line import Line

_SET_UP_SECONDS = 0.25
_SUITES = (range(8, 12), range(20, 24), range(32, 36))


class Program:
    """Its first reading becomes a set-up step without limits. Arrays are by test, of which a suite
    is one."""

    def __init__(self, line: Line) -> None:
        limits, seconds = line.limits.copy(), line.seconds.copy()
        rates = np.r_[0, line.defect_rates[1:]]
        limits[0], seconds[0] = 0, _SET_UP_SECONDS
        new_defect = int(np.where(rates, 0, limits).argmax())
        limits[0] = 1e9
        self.line = replace(
            line, limits=limits, seconds=seconds, defect_rates=rates, new_defect=new_defect
        )
        firsts = np.arange(len(limits))
        for suite in _SUITES:
            firsts[suite] = suite[0]
        self._starts, self._test_of = np.unique(firsts, return_inverse=True)
        self.names = [f"test {number}" for number in range(len(self._starts))]
        self.seconds = self.by_test(np.add, seconds).round(3)
        self.is_set_up = self._starts == 0
        self.new_defect = int(self._test_of[new_defect])

    @property
    def terms(self) -> dict:
        """For the estimator."""
        readings = np.array(self.line.names)
        tests = {
            name: {"attributes": readings[self._test_of == at].tolist(), "price": seconds}
            for at, (name, seconds) in enumerate(
                zip(self.names, self.seconds.tolist(), strict=True)
            )
        }
        _, *limits = self.line.terms["limits"].items()
        return {"problem": {"tests": tests}, "limits": dict(limits)}

    def by_test(self, operation: np.ufunc, by_reading: np.ndarray) -> np.ndarray:
        return operation.reduceat(by_reading, self._starts, axis=-1)

    def broken(self, readings: np.ndarray) -> np.ndarray:
        return self.by_test(np.logical_or, self.line.broken(readings))

    def history(self, rng: np.random.Generator, size: int) -> tuple[pd.DataFrame, np.ndarray]:
        """As a flow that stops at the first failing test logs it."""
        readings = self.line.units(rng, size)
        broken = self.broken(readings)
        is_not_run = (broken.cumsum(axis=1) > broken)[:, self._test_of]
        return self.line.table(np.where(is_not_run, np.nan, readings))
