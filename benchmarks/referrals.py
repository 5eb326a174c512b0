"""How many ordinary cases are referred for an unusual value, and how many wrong values are."""

import warnings
from pathlib import Path

import numpy as np

from benchmarks.runs import print_table, resumable
from benchmarks.tables import SIX, TEN, load, load_large, parser_with_data
from probewise.deciding.model import Model
from probewise.learn import AcquisitionClassifier
from probewise.learn.estimator import model_of, with_model

SMALL = (*TEN, "bupa", "steel", "votes")
SEEDS = 10
BARCODE = 26123002


def without_domain(estimator: AcquisitionClassifier) -> AcquisitionClassifier:
    """The model as a file of format 2 holds it."""
    model = model_of(estimator)
    arrays = {name: array for name, array in model.arrays.items() if "domain_" not in name}
    older = Model(model.problem, model.policy_class, arrays)
    return with_model(AcquisitionClassifier(blank="unobtainable"), older, estimator.classes_)


def referred(folder: Path, name: str, seed: int) -> list[float]:
    """Under the policy `all`, every value of a case is seen, so no policy refers more."""
    warnings.simplefilter("ignore", UserWarning)  # about the tables' far-out values
    X, X_new, y, y_new = (load if name in SMALL else load_large)(folder, name).halves(seed)
    model = AcquisitionClassifier(None, 100, "all", price_each=1, blank="unobtainable")
    model.set_params(random_state=seed).fit(X, y)
    tables = [X_new]
    if numbers := list(X_new.select_dtypes("number")):
        chosen = np.random.default_rng(seed).choice(numbers, len(X_new))
        tables.append(X_new.assign(**{n: X_new[n].where(chosen != n, BARCODE) for n in numbers}))
    return [
        float(np.mean(each.simulate(table, y_new).causes == "unusual-value"))
        for table in tables
        for each in (model, without_domain(model))
    ]


def main() -> None:
    parser = parser_with_data(__doc__)
    parser.add_argument("--first-seed", type=int, default=1000, help="the benchmark is 1000")
    given = parser.parse_args()
    rows = []
    for name in (*SMALL, *SIX):
        seeds = range(given.first_seed, given.first_seed + (SEEDS if name in SMALL else 2))
        shares = resumable(referred, [(given.data, name, seed) for seed in seeds], given.jobs)
        cells = [f"{share:.2%}" for share in np.mean(shares, axis=0)]
        rows.append([name, *cells, *[""] * (4 - len(cells))])
    header = ["Set", "Ordinary", "With format 2", "With a barcode", "With format 2"]
    print_table("Held-out cases that are referred for an unusual value", header, rows)


if __name__ == "__main__":
    main()
