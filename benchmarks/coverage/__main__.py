"""Whether each stated confidence holds where the truth is known, and what it costs."""

from benchmarks.coverage import choice, intervals, roll_out, two_labels, verdicts, watch, weights
from benchmarks.runs import parser_with_jobs

PARTS = {
    "weights": weights,
    "choice": choice,
    "verdicts": verdicts,
    "intervals": intervals,
    "roll-out": roll_out,
    "watch": watch,
    "two-labels": two_labels,
}


def main() -> None:
    parser = parser_with_jobs(__doc__)
    parser.add_argument("--part", action="append", choices=PARTS, help="all of them by default")
    parser.add_argument("--first-seed", type=int, default=0, help="the benchmark is 0")
    parser.add_argument("--runs", type=int, help="for each row; by default, the part's own number")
    given = parser.parse_args()
    for part in map(PARTS.get, given.part or PARTS):
        seeds = range(given.first_seed, given.first_seed + (given.runs or part.RUNS))
        part.report(seeds, given.jobs)


if __name__ == "__main__":
    main()
