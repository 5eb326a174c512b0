"""What one problem's load does to another's waits, and what many problems do to memory."""

import argparse
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import psutil
from sklearn.datasets import make_classification

from benchmarks.decide import COSTS, timed
from benchmarks.load import PROBLEM, Load, running
from benchmarks.runs import print_table
from probewise.learn import AcquisitionClassifier, Auto

FLOOD, PRICE_CHANGES, HELD = 400, 16, 100_000
_PAUSE = 0.05


def large_model(path: Path) -> None:
    """100 attributes, and a cost for each round, which makes a first decision slow."""
    X, y = make_classification(6000, 100, n_informative=30, random_state=0)
    prices = np.random.default_rng(0).integers(1, 101, 100) * 0.01
    policy = Auto(method="mixture")
    model = AcquisitionClassifier(prices.tolist(), COSTS, policy=policy, random_state=0).fit(X, y)
    model.amend(round_cost=5).save(path)


def waits(load: Load, goes_on: Callable[[int], bool]) -> list[float]:
    """For the small problem's first decision, in milliseconds."""
    taken: list[float] = []
    while goes_on(len(taken)):
        taken.append(1000 * timed(lambda: load.client.open_case(PROBLEM, wait=120)))
        time.sleep(_PAUSE)
    return taken


def isolation(load: Load) -> None:
    usual = np.median(waits(load, lambda count: count < 60))
    load.send([("probewise.open", {"problem": "large"})] * FLOOD)
    started = time.perf_counter()
    decided = "SELECT count(*) FROM cases WHERE problem = 'large' AND sequence > 0"
    flooded = waits(load, lambda _: load.one(decided) < FLOOD)
    seconds = time.perf_counter() - started
    rows = [["Usually", usual, 1.0]]
    for name, share in (("Median", 0.5), ("95th percentile", 0.95), ("Longest", 1)):
        rows.append([name, np.quantile(flooded, share), np.quantile(flooded, share) / usual])
    title = f"{len(flooded)} waits while {FLOOD} slow cases are opened, which takes {seconds:.0f} s"
    print_table(title, ["", "ms", "Times the usual"], rows)


def memory(load: Load, model: Path, problems: int) -> None:
    def megabytes() -> list[float]:
        api, *workers = (
            psutil.Process(child.process.pid).memory_info().rss / 1e6
            for child in (load.stack.children["api"], *load.workers())
        )
        return [max(workers), api]

    def decide(names: list[str], times: int) -> list[float]:
        """The most memory that was seen meanwhile."""
        seen = []
        for name in names:
            load.send([("probewise.open", {"problem": name, "values": {"x0": 0}})] * times)
            load.drain()
            seen.append(megabytes())
        return np.max(seen, axis=0).tolist()

    rows = [["With the model in use", *decide(["large"], 12)]]
    changed = []
    for number in range(PRICE_CHANGES):
        load.client.request("PATCH", "/v1/problems/large", {"prices": {"x0": 2 + number}})
        changed.append(decide(["large"], 12))
    rows.append([f"During {PRICE_CHANGES} price changes", *np.max(changed, axis=0).tolist()])
    names = [f"large-{number}" for number in range(problems)]
    for name in names:
        load.client.publish(name, model)
    rows.append([f"While {problems} such problems decide", *decide(names, 1)])
    load.client.request("GET", "/metrics")
    rows.append(["After a scrape", *megabytes()])
    title = f"Resident MB, with a model file of {model.stat().st_size / 1e6:.1f} MB"
    print_table(title, ["", "The larger worker", "The API"], rows)


def idle_load(load: Load) -> None:
    def share_of_a_core() -> float:
        time.sleep(20)  # new rows are vacuumed, and looked at by the sweep
        before = load.processor_seconds()["postgres"]
        time.sleep(20)
        return 100 * (load.processor_seconds()["postgres"] - before) / 20

    rows = [["None", share_of_a_core()]]
    early = {"problem": PROBLEM, "attribute": "mean radius", "value": 1}
    load.send([("probewise.result", {**early, "reference": f"never-{n}"}) for n in range(HELD)])
    load.drain()
    rows.append([f"{load.one('SELECT count(*) FROM held'):,}", share_of_a_core()])
    print_table("PostgreSQL while idle", ["Held messages", "Percent of a core"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--problems", type=int, default=200)
    problems = parser.parse_args().problems
    with running() as load:
        idle_load(load)
        large_model(model := load.stack.folder / "large.probewise")
        load.client.publish("large", model)
        isolation(load)
        memory(load, model, problems)


if __name__ == "__main__":
    main()
