"""How long a station's step takes, and what its reports cost the service."""

import tempfile
import time
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.decide import timed, yardstick
from benchmarks.generated_line import Line
from benchmarks.runs import print_table
from probewise.cli.stack.launcher import Stack
from probewise.client import Client
from probewise.learn import AcquisitionClassifier
from probewise.station import Station

LIMITS, UNITS, ROUNDS = 150, 10, 7


def measure(stack: Stack, name: str, model: AcquisitionClassifier, units: list[dict]) -> list:
    """Each round times the yardstick, the station, and then the service until it is idle."""
    model.save(stack.folder / name)
    client, rounds = Client(stack.url, stack.api_key), []
    client.publish(name, stack.folder / name, accept_skips=True)
    with Station(name, stack.url, stack.api_key, spool=stack.folder / "spool") as station:
        for _ in range(ROUNDS):
            unit = timed(lambda: [yardstick()() for _ in range(500)]) / 500
            started = time.perf_counter()
            steps = sum(len(station.run(None, each.get).tests) for each in units)
            seconds = time.perf_counter() - started
            assert station.flush()
            while next(client.cases(problem=name, status="deciding", limit=1), None):
                time.sleep(0.02)
            in_all = time.perf_counter() - started
            rounds.append([seconds / steps, seconds / steps / unit, steps / in_all])
    assert not list(client.items("/v1/held"))
    step, ratio, rate = np.median(rounds, axis=0)
    ratios = [each[1] for each in rounds]
    spread = f"{ratio:.1f} ({min(ratios):.1f} to {max(ratios):.1f})"
    return [
        f"{steps / len(units):.0f}",
        f"{1e6 * step:.0f}",
        spread,
        f"{rate:.0f}",
    ]


def main() -> None:
    rng = np.random.default_rng(0)
    line = Line.drawn(rng, LIMITS)
    X, y = line.history(rng, 5000)
    units = line.table(line.units(rng, UNITS))[0].to_dict("records")
    costs = {"FAIL": 5000, "PASS": 20}
    model = AcquisitionClassifier(error_costs=costs, policy="limits", **line.terms).fit(X, y)
    models = {
        "Every test is worth its price": model,
        "Most are skipped": model.amend(error_costs={"FAIL": 50}),
        "The off switch orders everything": model.amend(mode="order-everything"),
    }
    with tempfile.TemporaryDirectory(dir="/tmp") as folder, Stack(Path(folder), workers=1) as stack:
        with threadpool_limits(1):
            rows = [
                [title, *measure(stack, f"line-{number}", each, units)]
                for number, (title, each) in enumerate(models.items())
            ]
        header = ["Steps a unit", "µs a step", "Over `predict_proba`", "Steps stored a second"]
        print_table(f"A station with {LIMITS} limits", ["", *header], rows)


if __name__ == "__main__":
    main()
