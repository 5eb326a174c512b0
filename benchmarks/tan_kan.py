"""Tan and Kan's experiment: Algorithm 1 against random buying, and the weak-kernel error."""

import time
from itertools import product
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy.stats import wilcoxon

from benchmarks.runs import RESULTS, print_table, resumable
from benchmarks.tables import ERROR_COSTS, TEN, load, parser_with_data
from probewise.deciding.model import Model
from probewise.learn import AcquisitionClassifier, RandomShare
from probewise.learn.estimator import model_of, with_model
from probewise.policies.fitting.norms import exact_squares

KERNELS = ("linear", "poly", "rbf")
MISSING = (0.2, 0.4, 0.6, 0.8, 1.0)
SHARES = (0.25, 0.5, 0.75)
METHODS = ("Algorithm 1", *(f"random {share:.0%}" for share in SHARES), "buy nothing")


def tan_kan(folder: Path, name: str, kernel: str, repeat: int) -> dict:
    table = load(folder, name)
    X_train, X_test, y_train, y_test = table.halves(repeat, priced_only=True)
    prices = table.turney or table.random_prices(repeat)
    fitted = AcquisitionClassifier(
        prices, ERROR_COSTS, f"svm-{kernel}", blank="unobtainable", random_state=repeat
    )
    svm = model_of(fitted.fit(X_train, y_train))
    # Every method labels with the same trained machine, so that only the buying differs.
    models = [svm] + [
        Model(svm.problem, RandomShare, RandomShare(share=share).with_svm(svm.arrays, repeat))
        for share in (*SHARES, 0)
    ]
    rng = np.random.default_rng(repeat)
    masks = [rng.random(X_test.shape) >= rate for rate in MISSING]
    costs = [
        [
            with_model(fitted, model, fitted.classes_)
            .simulate(X_test, y_test, known=m)
            .mean_total_cost
            for m in masks
        ]
        for model in models
    ]
    return {"costs": costs} | ({} if kernel == "linear" else approximation(svm, masks[:4]))


def approximation(svm: Model, masks: list[np.ndarray]) -> dict:
    """The error in u, and the time saved, on 20 patterns that the regression has not seen."""
    known = np.unique(np.concatenate([mask[:5] for mask in masks]), axis=0)
    started = time.perf_counter()
    exact = exact_squares(svm.arrays, known)
    between = time.perf_counter()
    weak = np.array([pattern @ svm.arrays["terms"] for pattern in known])
    ended = time.perf_counter()
    exact_u, weak_u = (np.sqrt((s / svm.arrays["whole"]).clip(0, 1)) for s in (exact, weak))
    return {
        "error": float(np.abs(exact_u - weak_u).mean()),
        "speed_up": (between - started) / (ended - between),
        "above_one": float((exact > svm.arrays["whole"]).mean()),
    }


def report(results: list[dict], repeats: int) -> None:
    shape = len(TEN), len(KERNELS), repeats
    costs = np.reshape([r["costs"] for r in results], (*shape, len(METHODS), len(MISSING)))
    means = costs.mean(axis=2)
    rates = [f"{rate:.0%}" for rate in MISSING]
    rows = [
        [kernel, METHODS[m], *(f"{p:.3f}" for p in p_values(means[:, k, 0], means[:, k, m]))]
        for (k, kernel), m in product(enumerate(KERNELS), range(1, len(METHODS)))
    ]
    print_table("One-tailed Wilcoxon p over the ten sets", ["Kernel", "Against", *rates], rows)
    rows = [
        [name, *means[t, :, 0, -1].round().astype(int), *means[t, 0, 1:, -1].round().astype(int)]
        for t, name in enumerate(TEN)
    ]
    print_table("Total cost with nothing known", ["Set", *KERNELS, *METHODS[1:]], rows)
    by_kernel = np.reshape(np.array(results, object), shape)
    rows = []
    for k, kernel in enumerate(KERNELS[1:], start=1):
        error, speed_up, above = (
            np.array([[r[key] for r in runs] for runs in by_kernel[:, k]])
            for key in ("error", "speed_up", "above_one")
        )
        worst, fast = error.mean(axis=1), np.median(speed_up, axis=1)
        rows.append([
            kernel,
            f"{error.mean():.3f}",
            f"{worst.max():.3f} ({TEN[worst.argmax()]})",
            f"{above.mean():.0%}",
            f"{fast.min():,.0f} to {fast.max():,.0f}, median {np.median(fast):,.0f}",
        ])  # fmt: skip
    header = ["Kernel", "Mean error in u", "Worst set", "Exact u above 1", "Speed-up by set"]
    print_table("Weak kernels against Equation 9", header, rows)
    plot(costs, RESULTS / "tan-kan.png")


def p_values(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    return wilcoxon(ours, theirs, alternative="less", axis=0).pvalue


def plot(costs: np.ndarray, path: Path) -> None:
    figure = Figure(figsize=(14, 13), layout="constrained")
    axes = figure.subplots(6, 5, sharex=True).reshape(len(KERNELS), len(TEN))
    for (t, name), (k, kernel) in product(enumerate(TEN), enumerate(KERNELS)):
        for m, method in enumerate(METHODS):
            runs = costs[t, k, :, m]
            style = {"color": "black", "linewidth": 2} if m == 0 else {"linewidth": 1}
            axes[k, t].errorbar(MISSING, runs.mean(axis=0), runs.std(axis=0), label=method, **style)
        axes[k, t].set(title=f"{name}, {kernel}", ylim=0)
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=5)
    figure.supxlabel("Share of values missing at the start")
    figure.supylabel("Total cost per case (bars: one standard deviation)")
    figure.savefig(path, dpi=80)
    print(f"\nPlot: {path}")


def main() -> None:
    parser = parser_with_data(__doc__)
    parser.add_argument("--repeats", type=int, default=20)
    given = parser.parse_args()
    jobs = list(product([given.data], TEN, KERNELS, range(given.repeats)))
    report(resumable(tan_kan, jobs, given.jobs), given.repeats)


if __name__ == "__main__":
    main()
