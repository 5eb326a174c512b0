"""Writes the STDF logs of a made-up production line into the current folder.

history/ has five lots to train on, and later.stdf is a sixth. Their tester has four sites, and
stops at a unit's first failure. In the lots after them, the noise test has begun to fail.
drifted.stdf has every reading of such a lot. `python make_lots.py plan.csv` writes planned.stdf,
as a tester would that follows that plan.
"""

import csv
import random
import sys
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from stdf_writer import FAILED, PART_FAILED, Writer


class Test(NamedTuple):
    name: str
    seconds: float
    unit: str
    mean: float
    deviation: float
    low: float | None
    high: float | None
    bin: int


SITES = 4
PROGRAM = {
    10: Test("contact", 0.02, "V", 0.65, 0.02, 0.4, 0.9, bin=2),
    20: Test("warm-up", 0.3, "Cel", 85, 0.2, None, None, bin=0),
    30: Test("noise", 0.4, "V", 0.2, 0.01, 0, 0.5, bin=3),
    40: Test("ripple", 0.1, "V", 0.03, 0.005, 0, 0.04, bin=4),  # a tight margin: about 2% fail
    50: Test("settling", 0.6, "s", 0.1, 0.005, 0, 0.2, bin=5),
    60: Test("leakage", 0.08, "A", 0.002, 0.0002, 0, 0.005, bin=6),
}
# The share of units in which a defect throws a test's reading far out
USUAL_DEFECTS = {"leakage": 0.01, "settling": 0.001}
NEW_DEFECTS = USUAL_DEFECTS | {"noise": 0.2}


def lot(
    name: str,
    size: int,
    defects: dict[str, float],
    *,
    stop_on_fail: bool = True,
    sampled: Collection[int] = (),
) -> bytes:
    """The `sampled` tests run only on the first 25 units, and on one touchdown in 50."""
    rng, log = random.Random(name), Writer(lot=name, program="regulator", revision="A")
    for first in range(0, size, SITES):
        bins, seconds = dict.fromkeys(range(1, SITES + 1), 1), 0.0
        for site in bins:
            log.pir(site)
        for number, test in PROGRAM.items():
            if number in sampled and first >= 25 and first % (50 * SITES):
                continue
            sites = [site for site in bins if bins[site] == 1 or not stop_on_fail]
            seconds += test.seconds if sites else 0
            for site in sites:
                value = rng.gauss(test.mean, test.deviation)
                if rng.random() < defects.get(test.name, 0):
                    value += test.high
                passes = test.high is None or test.low <= value <= test.high
                about = {"site": site, "flags": 0 if passes else FAILED, "unit": test.unit}
                log.ptr(number, value, test.name, (test.low, test.high), **about)
                if not passes and bins[site] == 1:
                    bins[site] = test.bin
        for site, bin in bins.items():
            about = {"site": site, "hard_bin": bin, "soft_bin": 10 * bin}
            flags = 0 if bin == 1 else PART_FAILED
            log.prr(first + site, flags=flags, milliseconds=round(1000 * seconds), **about)
    for number, test in PROGRAM.items():
        log.tsr(number, test.seconds)
    return log.closed()


if __name__ == "__main__" and sys.argv[1:]:
    with Path(sys.argv[1]).open(encoding="utf-8-sig") as plan:
        left_out = [int(row["numbers"]) for row in csv.DictReader(plan) if row["action"] != "run"]
    Path("planned.stdf").write_bytes(lot("L7", 60, NEW_DEFECTS, sampled=left_out))
elif __name__ == "__main__":
    Path("history").mkdir(exist_ok=True)
    for name in ("L1", "L2", "L3", "L4", "L5"):
        Path("history", f"{name}.stdf").write_bytes(lot(name, 1000, USUAL_DEFECTS))
    Path("later.stdf").write_bytes(lot("L6", 2000, USUAL_DEFECTS))
    Path("drifted.stdf").write_bytes(lot("L8", 40, NEW_DEFECTS, stop_on_fail=False))
