"""The watch on misses, read again and again while outcomes come more often after one answer."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from benchmarks.runs import print_table, results_by_row
from probewise.deciding.miss_rate.monitor import Ending, MissRate, miss_rate
from probewise.terms.problem import Problem

RUNS = 200
LIMIT, SICK_SHARE, FALSE_ALARMS = 0.05, 0.3, 0.1
PROBLEM = Problem(labels=("sick", "well"), max_miss={"sick": LIMIT})
LOOKS = np.geomspace(100, 200_000, 60).astype(int)  # how many cases there are by then
POSTING = {  # the shares of cases that get an outcome, after the answers sick and well
    f"{sick:.0%}, {well:.0%}": {"sick": sick, "well": well}
    for sick, well in ((1, 1), (1, 0.9), (0.9, 1), (1, 0.5), (1, 0.2), (0.3, 0.3))
}


def readings(
    true_rate: float, posted: dict[str, float], rng: np.random.Generator
) -> Iterator[tuple[int, MissRate]]:
    """Give the number of cases at each look, and what the watch then says."""
    chances: Counter[Ending] = Counter()
    for answer, outcome, chance in (
        ("well", "sick", SICK_SHARE * true_rate),
        ("sick", "sick", SICK_SHARE * (1 - true_rate)),
        ("sick", "well", (1 - SICK_SHARE) * FALSE_ALARMS),
        ("well", "well", (1 - SICK_SHARE) * (1 - FALSE_ALARMS)),
    ):
        chances[Ending("routine", answer, outcome, answer)] += chance * posted[answer]
        chances[Ending("routine", answer, "", answer)] += chance * (1 - posted[answer])
    counts = rng.multinomial(np.diff(LOOKS, prepend=0), list(chances.values())).cumsum(axis=0)
    for cases, row in zip(LOOKS.tolist(), counts.tolist(), strict=True):
        yield cases, miss_rate(dict(zip(chances, row, strict=True)), PROBLEM, "sick")


def watch_models(posting: str, seed: int) -> dict:
    """Watch a model that is just at its limit, one at twice it, and one at half of it."""
    posted, rng = POSTING[posting], np.random.default_rng([seed, 15])
    at_limit = {rate.status for _, rate in readings(LIMIT, posted, rng)}

    def cases_until(status: str, true_rate: float) -> float:
        looks = readings(true_rate, posted, rng)
        return next((cases for cases, rate in looks if rate.status == status), np.inf)

    return {
        "high_fails": "within" in at_limit,
        "low_fails": "broken" in at_limit,
        "until_broken": cases_until("broken", 2 * LIMIT),
        "until_within": cases_until("within", LIMIT / 2),
    }


def report(seeds: range, processes: int) -> None:
    rows = [
        [
            posting,
            *runs[["high_fails", "low_fails"]].sum(),
            *(f"{runs[each].median():,.0f}" for each in ("until_broken", "until_within")),
        ]
        for posting, runs in results_by_row(watch_models, POSTING, seeds, processes).items()
    ]
    header = ["Outcomes after sick, and after well", "Upper bound fails", "Lower bound fails"]
    header += ["Cases until broken, at 10%", "Cases until within, at 2.5%"]
    print_table(f"The watch, in {len(seeds)} runs", header, rows)
