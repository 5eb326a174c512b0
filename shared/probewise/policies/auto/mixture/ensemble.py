"""Fits the mixture: many small ones, pooled."""

import numpy as np
from scipy.stats import entropy

from probewise.deciding.arrays import Arrays, Floats
from probewise.deciding.tariff import Tariff
from probewise.deciding.training_set import Training
from probewise.policies.auto import constants
from probewise.policies.auto.mixture.binned_rows import BinnedRows
from probewise.policies.auto.mixture.bins import fit_cuts
from probewise.policies.auto.mixture.members import BellCurves, Histograms, Member
from probewise.policies.fitting.selection import Selection, Testing
from probewise.progress import Progress


def fit_mixture(training: Training, progress: Progress | None = None) -> Arrays:
    def fit() -> Arrays:
        sample = affordable_rows(training)
        problem, testing = sample.problem, testing_of(sample)
        cuts = fit_cuts(problem, sample.values, sample.labels, testing.weights)
        binned = BinnedRows(problem, cuts, sample.values, sample.labels, testing)
        return fit_ensemble(training, binned, progress or training.progress)

    return training.once("mixture", fit)


def affordable_rows(training: Training) -> Training:
    """Return the rows that `auto` learns from: all of them, or a sample of a large table."""
    return training.once("affordable rows", lambda: training.sample(constants.MOST_ROWS))


def testing_of(training: Training) -> Testing:
    if training.not_ordered is None:
        return Testing.complete(*training.values.shape)
    return Selection(training.values, training.not_ordered, training.labels).testing()


def fit_ensemble(training: Training, binned: BinnedRows, progress: Progress) -> Arrays:
    """Fit each label's mixtures to the rows of `binned`, and return them as arrays."""
    rng, labels = np.random.default_rng(training.seed), binned.labels
    worth = worth_of(training.tariff, binned.information)
    affordable = min(constants.MEMBER_ATTRIBUTES / len(worth), constants.MEMBER_ROWS / len(labels))
    pairs = int(np.clip(affordable, *constants.MEMBERS))
    families = [Histograms(binned), BellCurves(binned)] * pairs
    most_heeded = constants.HEEDED / max(binned.ordered.mean(), 0.01)
    chances, weights = [], []
    for label, prior in enumerate(training.prior):
        own, members = np.flatnonzero(labels == label), []
        # If tests went by chance alone, the well-tested rows are typical, and show more.
        if not binned.drivers.any() and binned.well_tested[own].sum() >= constants.LEAST_TO_SHAPE:
            own = own[binned.well_tested[own]]
        most = min(
            constants.COMPONENTS_PER_ROOT * np.sqrt(len(own)),
            constants.MOST_COMPONENTS / len(training.prior),
        )
        for number, family in enumerate(families, start=1):
            sample = rng.permutation(own)
            size = int(np.clip(round(most * rng.uniform(*constants.MEMBER_SIZES)), 1, len(own)))
            # Adding Gumbel noise to the logs and taking the top draws without replacement.
            heeded = (
                -np.log(worth) - rng.gumbel(size=len(worth))
            ).argsort().argsort() < most_heeded
            members.append(family.fit(label, sample, size, heeded | binned.drivers))
            progress((label + number / len(families)) / len(training.prior))
        pooled = Member(*map(np.concatenate, zip(*members, strict=True)))
        chances.append(_sharpened(pooled, binned, label))
        weights.append(pooled.weights * prior / len(families))
    return {
        "cuts": binned.cuts,
        "chances": np.concatenate(chances).astype(np.float32),  # (K, J)
        "weights": np.concatenate(weights),  # (K,)
        "component_labels": np.repeat(np.arange(len(weights)), list(map(len, weights))),  # (K,)
        "unobtainable": binned.unobtainable,  # (A,)
        "information": binned.information,  # (A,)
        "rows": np.array(len(labels)),
    }


def _sharpened(pooled: Member, binned: BinnedRows, label: int) -> Floats:
    """A label's components, pulled back to its counts where an attribute nearly settles it (5).

    Smoothing suits noisy attributes, but would blur a sharp threshold and fail good cases beside
    it. The counts are compared with what the components expect of the rows that were tested.
    """
    bins, counts = binned.bins, binned.seen_counts[label]
    explained = (binned.alone / entropy(np.bincount(binned.labels))).clip(0, 1)
    doubt = (0.1 + constants.COUNTS_TO_MIXTURE * (1 - explained) ** 3)[bins.owner]
    tested = pooled.weights[:, None]
    if binned.is_selective:
        tested = pooled.values_seen[:, bins.owner] + 1e-12
    shares = (tested * pooled.chances).sum(axis=0) / tested.sum(axis=0)
    expected = shares * bins.totals(counts)[bins.owner]
    return bins.shares(pooled.chances * (counts + doubt) / (expected + doubt))


def worth_of(tariff: Tariff, information: Floats) -> Floats:
    """Return the (A,) information for the money.

    Prices far below the cost of an error count alike.
    """
    sizes = np.bincount(tariff.yielding.rows, minlength=len(tariff.tests))
    per_attribute = (tariff.prices + tariff.incurs @ tariff.fees) / sizes
    price = tariff.yielding.reduced(np.minimum, per_attribute, 0)
    worth: Floats = (information + constants.LEAST_INFORMATION) / (price + tariff.small_price)
    return worth
