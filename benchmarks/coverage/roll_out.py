"""The intervals of a roll-out, read every day, against differences that are known."""

from itertools import compress
from typing import NamedTuple

import numpy as np

from benchmarks.runs import print_table, results_by_row
from probewise.learn.comparison.roll_out import TrialCase, roll_out
from probewise.learn.comparison.settling import may_go_on, settling_seconds
from probewise.terms.problem import Problem

RUNS = 100
DAYS, CASES_A_DAY = 40, 80
PRICE, COSTS = 30, {"sick": 600, "well": 60}
PROBLEM = Problem(
    labels=["sick", "well"],
    error_costs=COSTS,
    tests={"assay": {"price": PRICE, "attributes": ["assay"]}},
    attributes={"assay": {}},
)
MEASURES = ("spend", "error_cost", "total_cost", "wrong_labels", "seconds_to_label")


class Practice(NamedTuple):
    tested: float  # share of the cases
    missed: float  # of the sick
    alarms: float  # of the well
    hours: float  # the median wait for a label, which is log-normal


TODAY, MODEL = Practice(0.9, 0.03, 0.02, 4), Practice(0.4, 0.06, 0.04, 3)


class Trial(NamedTuple):
    shares: tuple[float, ...] = (0.5,)  # each lasts equally long
    sick: float = 0.2
    told: tuple[float, float] = (1, 1)  # outcomes after the labels sick and well
    sites: int = 1  # units that are drawn together, and share their spend and wait
    drift: float = 0  # what a case costs more each day, in both arms
    is_late: bool = False  # a case shows nothing until it has its label, and the model is slower


TRIALS = {
    "Half of the cases": Trial(),
    "A tenth of the cases": Trial(shares=(0.1,)),
    "Rare misses": Trial(shares=(0.2,), sick=0.02),
    "Some outcomes": Trial(told=(0.8, 0.3)),
    "A rising share, and drift": Trial(shares=(0.05, 0.3, 0.8), drift=0.5),
    "Touchdowns of eight": Trial(sites=8),
    "Late results": Trial(is_late=True),
}


def practices(trial: Trial) -> tuple[Practice, Practice]:
    return TODAY, MODEL._replace(hours=12) if trial.is_late else MODEL


def truth(trial: Trial) -> dict[str, float]:
    def means(practice: Practice) -> np.ndarray:
        missed, alarms = trial.sick * practice.missed, (1 - trial.sick) * practice.alarms
        spend, errors = PRICE * practice.tested, COSTS["sick"] * missed + COSTS["well"] * alarms
        seconds = 3600 * practice.hours * np.exp(0.5)
        return np.array([spend, errors, spend + errors, missed + alarms, seconds])

    today, model = map(means, practices(trial))
    return dict(zip(MEASURES, model - today, strict=True))


def day_of(trial: Trial, day: int, rng: np.random.Generator) -> list[TrialCase]:
    share, cases = trial.shares[day * len(trial.shares) // DAYS], []
    for draw in range(CASES_A_DAY // trial.sites):
        follows = bool(rng.random() < share)
        practice = practices(trial)[follows]
        spend = PRICE * (rng.random() < practice.tested) + trial.drift * day
        seconds = 3600 * practice.hours * rng.lognormal()
        for _ in range(trial.sites):
            is_sick = rng.random() < trial.sick
            is_wrong = rng.random() < (practice.missed if is_sick else practice.alarms)
            label = "sick" if is_sick != is_wrong else "well"
            is_told = rng.random() < trial.told[label == "well"]
            outcome = ("sick" if is_sick else "well") if is_told else None
            cases.append(TrialCase(follows, share, f"{day} {draw}", spend, label, outcome, seconds))
    return cases


def as_seen(cases: list[TrialCase]) -> list[TrialCase]:
    """Show cases that came at even intervals as the service would have them just now."""
    seen, ages = [], np.arange(len(cases), 0, -1) * 86_400 / CASES_A_DAY
    for case, age in zip(cases, ages, strict=True):
        is_open = case.follows_model or may_go_on(age, None)
        blank = {"spend": 0, "label": None, "outcome": None, "seconds_to_label": None}
        seen.append(
            case._replace(**blank, is_open=is_open) if case.seconds_to_label > age else case
        )
    least = settling_seconds([case.seconds_to_label or 0 for case in seen])
    return list(compress(seen, ages >= least))


def look_daily(name: str, seed: int) -> dict:
    trial, rng = TRIALS[name], np.random.default_rng([seed, 34])
    true, held, cases, first = truth(trial), dict.fromkeys(MEASURES, True), [], np.inf
    for day in range(DAYS):
        cases += day_of(trial, day, rng)
        found = roll_out(1, PROBLEM, as_seen(cases) if trial.is_late else cases)
        for measure in MEASURES:
            ends = getattr(found, measure) and getattr(found, measure).difference
            if ends and ends.low is not None:
                held[measure] &= bool(ends.low <= true[measure] <= ends.high)
        first = min(first, day + 1) if found.verdict == "better" else first
    return held | {"day": first}


def report(seeds: range, processes: int) -> None:
    rows = [
        [name, *runs[list(MEASURES)].sum(), f"{runs['day'].median():g}".replace("inf", "None")]
        for name, runs in results_by_row(look_daily, TRIALS, seeds, processes).items()
    ]
    header = ["Trial", "Spend", "Error cost", "Total", "Wrong labels", "Time to label"]
    title = f"Of {len(seeds)} roll-outs, those in which an interval held the truth on every day"
    print_table(title, [*header, "Median day of the verdict"], rows)
