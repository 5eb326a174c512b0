"""Writes the STDF logs of a made-up production line into the current folder.

history/ has five lots to train on, and later.stdf is a sixth. Their tester stops at a unit's first
failure. drifted.stdf has every reading of a lot in which the noise test has begun to fail.
"""

import random
from pathlib import Path
from typing import NamedTuple

from stdf_writer import FAILED, PART_FAILED, Writer


class Test(NamedTuple):
    name: str
    seconds: float
    unit: str
    mean: float
    deviation: float
    low: float
    high: float


PROGRAM = {
    10: Test("contact", 0.02, "V", 0.65, 0.02, 0.4, 0.9),
    20: Test("supply", 0.05, "V", 3.3, 0.02, 3.1, 3.5),
    30: Test("noise", 0.4, "V", 0.2, 0.01, 0, 0.5),
    40: Test("ripple", 0.1, "V", 0.03, 0.005, 0, 0.04),  # a tight margin: about 2% fail
    50: Test("settling", 0.6, "s", 0.1, 0.005, 0, 0.2),
    60: Test("leakage", 0.08, "A", 0.002, 0.0002, 0, 0.005),
}
# The share of units in which a defect throws a test's reading far out
USUAL_DEFECTS = {"leakage": 0.01, "settling": 0.001}
NEW_DEFECTS = USUAL_DEFECTS | {"noise": 0.2}


def lot(name: str, size: int, defects: dict[str, float], *, stop_on_fail: bool = True) -> bytes:
    rng, log = random.Random(name), Writer(lot=name)
    for serial in range(1, size + 1):
        log.pir()
        has_failed = False
        for number, test in PROGRAM.items():
            value = rng.gauss(test.mean, test.deviation)
            if rng.random() < defects.get(test.name, 0):
                value += test.high
            passes = test.low <= value <= test.high
            flags = 0 if passes else FAILED
            log.ptr(number, value, test.name, (test.low, test.high), flags=flags, unit=test.unit)
            has_failed = has_failed or not passes
            if has_failed and stop_on_fail:
                break
        log.prr(serial, flags=PART_FAILED if has_failed else 0)
    for number, test in PROGRAM.items():
        log.tsr(number, test.seconds)
    return log.closed()


if __name__ == "__main__":
    Path("history").mkdir(exist_ok=True)
    for name in ("L1", "L2", "L3", "L4", "L5"):
        Path("history", f"{name}.stdf").write_bytes(lot(name, 1000, USUAL_DEFECTS))
    Path("later.stdf").write_bytes(lot("L6", 2000, USUAL_DEFECTS))
    Path("drifted.stdf").write_bytes(lot("L7", 300, NEW_DEFECTS, stop_on_fail=False))
