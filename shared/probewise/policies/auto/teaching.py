"""Trains the network, in the steps that docs/explanation/auto.md describes."""

from collections.abc import Callable

import numpy as np
from scipy.stats import entropy
from threadpoolctl import threadpool_limits

from probewise.deciding.arrays import Arrays, Flags, Floats, Indices
from probewise.deciding.model import Model
from probewise.deciding.training_set import Training, varying
from probewise.policies.auto import constants
from probewise.policies.auto.blend.blend import fit_blend
from probewise.policies.auto.blend.clusters import Clusters, clusters_of
from probewise.policies.auto.blend.rows import Rows
from probewise.policies.auto.mixture.binned_rows import hits_of
from probewise.policies.auto.mixture.bins import Bins
from probewise.policies.auto.mixture.ensemble import fit_mixture, worth_of
from probewise.policies.auto.network.coding import Coding
from probewise.policies.auto.network.cuts import sharp_edges
from probewise.policies.auto.network.descent import Learner
from probewise.policies.auto.network.importance import importance
from probewise.policies.auto.network.layers import Network
from probewise.policies.auto.network.masks import random_masks, with_visited_states
from probewise.policies.auto.network.paths import paths_of
from probewise.policies.auto.planners import NETWORK, for_planner
from probewise.progress import Progress, between

_CASES_AT_ONCE = 8000  # for the blend, whose features take much memory


def needs_network(training: Training, is_asked_for: bool = False) -> bool:
    """Tell whether a table has enough in it for a network to do better than the mixture alone."""
    varies = varying(training.values)
    if is_asked_for or (varies & training.tariff.in_hand).sum() >= constants.MANY_IN_HAND:
        return bool(varies.any())
    least_attributes, least_cells = constants.WORTH_A_NETWORK
    return bool(
        varies.sum() >= least_attributes and varies.sum() * len(training.labels) >= least_cells
    )


def fit_with_network(training: Training, as_model: Callable[[Arrays], Model]) -> Arrays:
    def stage(start: float, end: float) -> Progress:
        return between(training.progress, start, end)

    rng = np.random.default_rng(training.seed)
    # The products are too small to gain from threads, whose number would also change the result.
    with threadpool_limits(1):
        mixture, rows = fit_mixture(training, stage(0, 0.1)), Rows.of(training)
        table, worth = rows.filled, worth_of(training.tariff, mixture["information"])
        coding = Coding(table, _kept(mixture["information"], worth, len(table.labels)))
        steps, truth = _steps(table, coding), np.eye(len(table.counts))[table.labels]

        # 1. The network learns the labels of the rows that are not held out.
        columns = coding.columns(table.values)
        learner, fitted = Learner(coding, truth.mean(axis=0), rng), ~rows.is_held
        masks = random_masks(worth, int(fitted.sum()), rng)
        first = learner.learn(
            columns[fitted], truth[fitted], masks, int(steps / 2), stage(0.1, 0.25)
        )

        # 2. The blend gives the chances of the labels, for the rows and for drawn cases.
        blend = fit_blend(coding, rows, first, stage(0.25, 0.45))
        clusters = clusters_of(coding, rows.tested)
        count = min(constants.DRAWN_PER_ROW * len(truth), constants.MOST_DRAWN)
        drawn, sources = clusters.draw(count, rows.weights[rows.is_tested], rng)
        cases = np.vstack([columns, coding.columns(drawn)])
        targets = np.concatenate(
            [blend(part) for part in np.array_split(cases, len(cases) // _CASES_AT_ONCE + 1)]
        )
        targets[: len(truth)] += constants.OWN_LABEL * (truth - targets[: len(truth)])
        mixture = _with_clusters(mixture, training, clusters, drawn, sources)

        # 3. The network learns those chances, most of all where the planner will ask it.
        shares = importance(mixture, first, coding, table).astype(np.float16)
        mixture = {**mixture, "importance": shares}
        chances = targets[: len(truth)]
        order, pilot = rng.permutation(len(truth)), _arrays(mixture, coding, first, table)
        some = order[: constants.MOST_VISITED]
        paths = paths_of(as_model(pilot), table, chances, some, stage(0.5, 0.6))
        masks = with_visited_states(masks._replace(rows=len(truth), drawn=count), paths, rng)
        network = learner.learn(
            cases, targets, masks, int(steps * _effort(targets)), stage(0.6, 0.9)
        )
        arrays = _arrays(mixture, coding, network, table)

        # 4. A last run shows how eagerly the planner should go on.
        if len(truth) < constants.ROWS_TO_FIT_EAGERNESS:
            return arrays
        eager = as_model(_with_eagerness(arrays, constants.EAGERNESS_RANGE[1]))
        paths = paths_of(eager, table, chances, order[-constants.TRIAL_ROWS :], stage(0.9, 1))
        return _with_eagerness(arrays, paths.cheapest_eagerness())


def _with_eagerness(arrays: Arrays, eagerness: float) -> Arrays:
    return {**arrays, "stopping": np.array([eagerness, constants.REDUNDANCY])}


def _kept(information: Floats, worth: Floats, rows: int) -> Flags:
    """Choose the (A,) attributes that the network gets. Few rows cannot tell what many add.

    They are those of most worth, but the most informative come first, or free noise would push out
    a dear test that tells much.
    """
    most = int(np.clip(rows / constants.ROWS_PER_ATTRIBUTE, *constants.MOST_ATTRIBUTES))
    tells_most = (-information).argsort(kind="stable").argsort() < most // 4
    is_kept: Flags = np.lexsort([-worth, ~tells_most]).argsort() < most
    return is_kept


def _steps(rows: Training, coding: Coding) -> float:
    """Choose the usual number of training steps, from the rows and the attributes to be bought.

    It is bounded by arithmetic and not by the clock, so that a seed gives the same model anywhere.
    """
    tariff = rows.tariff
    is_free = tariff.in_hand | ((tariff.prices == 0) @ tariff.yielding > 0)
    bought = int(((coding.bins.sizes > 1) & ~is_free).sum())
    wanted = constants.STEPS * (len(rows.labels) / constants.PLENTY_OF_ROWS) ** 1.5
    most = constants.STEPS_PER_ATTRIBUTE * np.clip(bought, *constants.ATTRIBUTES_FOR_STEPS)
    return float(np.clip(wanted, constants.LEAST_STEPS, most))


def _effort(targets: Floats) -> float:
    """Scale the steps by how sure the (n, C) chances are. Noisy labels have less to be learned."""
    sureness = entropy(targets.mean(axis=0)) / (entropy(targets, axis=1).mean() + 1e-9)
    return float(np.clip(sureness / constants.USUAL_SURENESS, *constants.EFFORT))


def _with_clusters(
    mixture: Arrays, training: Training, clusters: Clusters, drawn: Floats, sources: Indices
) -> Arrays:
    """Add a component for each cluster, counted from the cases that it drew."""
    labels = np.array([cluster.label for cluster in clusters.each])
    bins, members = Bins(mixture["cuts"]), np.eye(len(labels), dtype=np.float32)[sources]
    counts = (hits_of(bins, drawn).T @ members).T
    chances = bins.shares(
        counts + constants.COMPONENT_TO_LABEL * bins.shares(counts.sum(axis=0) + 1)
    )
    sizes = members.sum(axis=0) + 1.0
    weights = sizes * (training.prior / np.bincount(labels, sizes))[labels]
    labels = np.concatenate([mixture["component_labels"], labels])
    order = labels.argsort(kind="stable")
    return {
        **mixture,
        "chances": np.vstack([mixture["chances"], chances], dtype=np.float32)[order],
        "weights": np.concatenate([mixture["weights"], weights])[order] / 2,
        "component_labels": labels[order],
    }


def _arrays(mixture: Arrays, coding: Coding, network: Network, rows: Training) -> Arrays:
    """Lay out the mixture and the network as a model file holds them."""
    bins, overlap = Bins(mixture["cuts"]), np.zeros((len(mixture["chances"].T), coding.unknown))
    present = ~np.isnan(rows.values)
    np.add.at(
        overlap, (bins.columns_of(rows.values)[present], coding.columns(rows.values)[present]), 1
    )
    bin_inputs = overlap / overlap.sum(axis=1, keepdims=True).clip(1) @ network.inputs
    plenty = len(rows.labels) / constants.PLENTY_OF_ROWS
    prior = np.bincount(mixture["component_labels"], mixture["weights"])
    to_prior = np.log(prior * len(rows.labels) / rows.counts)
    arrays = {
        **mixture,
        **network._replace(output_bias=network.output_bias + to_prior).as_arrays("network"),
        "network_cuts": coding.cuts,
        "bin_inputs": bin_inputs.astype(np.float32),  # (J, H) for each of the mixture's bins
        "is_category": coding.is_category,
        "sharp_edges": sharp_edges(bins, rows),
        "prior": prior,
        "half_way": np.array(1 / plenty),
        "mixtures_vote": np.array(constants.MIXTURES_VOTE / (1 + plenty)),
        "gain_shares": np.array(constants.GAIN_SHARES),
    }
    return for_planner(NETWORK, _with_eagerness(arrays, constants.EAGERNESS))
