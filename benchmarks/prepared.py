"""What a whole step gains from handing its statements to psycopg, and not to SQLAlchemy.

Two stacks take turns, so that each pair of timings meets the machine in the same state.
"""

from pathlib import Path

from benchmarks.load import Load, running
from benchmarks.runs import print_table
from benchmarks.stations import over_http
from benchmarks.throughput import spread

PAIRS, SECONDS = 8, 3


def timed(load: Load, stations: int) -> tuple[float, float]:
    """Return the processor time of a step, and the steps a second."""
    figures = over_http(load, load.stack.url, stations, SECONDS)
    load.drain()
    return sum(figures.processor_ms.values()), figures.steps_per_second


def main() -> None:
    patched = str(Path(__file__).with_name("through_sqlalchemy"))
    rows = []
    with running() as ours, running(PYTHONPATH=patched) as through_sqlalchemy:
        loads = [ours, through_sqlalchemy]
        for load in loads:
            load.steps_per_second(300)  # loads the model
        for stations in (1, 20):
            ratios = []
            for pair in range(PAIRS):
                turn = -1 if pair % 2 else 1
                own, other = [timed(load, stations) for load in loads[::turn]][::turn]
                ratios.append([a / b for a, b in zip(own, other, strict=True)])
            rows.append([stations, *(spread(each, 2) for each in zip(*ratios, strict=True))])
    header = ["Stations", "Processor time of a step", "Steps a second"]
    print_table("Prepared statements, over the same through SQLAlchemy", header, rows)


if __name__ == "__main__":
    main()
