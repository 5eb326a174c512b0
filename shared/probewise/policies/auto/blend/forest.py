"""Random trees as mixtures, with a component for each label in each leaf.

See A. Correia, R. Peharz and C. de Campos, "Joints in Random Forests". Here a node's chances are
pulled toward its parent's, so that a small leaf has sound ones too.
"""

from typing import Any

import numpy as np
from sklearn.tree import DecisionTreeClassifier

from probewise.deciding.arrays import Floats, Indices
from probewise.policies.auto import constants
from probewise.policies.auto.blend.components import Components, Shrinkage, joined, label_chances
from probewise.policies.auto.mixture.binned_rows import BinnedRows


class Forest:
    def __init__(self, binned: BinnedRows) -> None:
        self._binned, bins = binned, binned.bins
        self._shrinkage = Shrinkage(binned, constants.LEAF_BANDWIDTH, constants.LEAF_STRENGTHS)
        # A tree splits on a number's bin, or on whether a category has one value. So a feature
        # is an attribute, with the feature's value in each of its bins.
        self._features: list[tuple[int, Indices]] = []
        for attribute, size in enumerate(bins.sizes):
            is_unordered = binned.is_category[attribute] and size > 2
            codings = np.eye(size, dtype=np.intp) if is_unordered else [np.arange(size)]
            self._features += [(attribute, coding) for coding in codings]
        self._table = np.full((len(binned.labels), len(self._features)), np.nan, np.float32)
        for column, (attribute, coding) in zip(self._table.T, self._features, strict=True):
            present = binned.present[:, attribute]
            column[present] = coding[binned.columns[present, attribute] - bins.starts[attribute]]

    def fit_tree(self, rng: np.random.Generator) -> Components:
        binned, bins = self._binned, self._binned.bins
        rows = rng.permutation(len(binned.labels))[: constants.ROWS_FOR_TREES]
        tree = DecisionTreeClassifier(
            criterion="entropy",
            max_features=constants.FEATURES_PER_SPLIT,
            max_leaf_nodes=constants.COMPONENTS_PER_TREE,
            min_samples_leaf=constants.LEAST_ROWS_IN_A_LEAF,
            random_state=int(rng.integers(2**31)),
        )
        row_weights = rng.exponential(size=len(rows)) + constants.LEAST_ROW_WEIGHT
        nodes = tree.fit(self._table[rows], binned.labels[rows], row_weights).tree_
        paths = tree.decision_path(self._table).tocsc()
        sizes = paths.T @ np.eye(binned.label_count)[binned.labels]  # (nodes, C)

        # Each leaf so far: each label's chances, and the bins that the path to it allows.
        leaves = {0: (label_chances(binned), np.ones(len(bins.owner), bool))}
        for node in _affordable_splits(nodes, sizes):
            inherited, allowed_before = leaves.pop(node)
            attribute, coding = self._features[nodes.feature[node]]
            goes_left = coding <= nodes.threshold[node]
            children = nodes.children_left[node], nodes.children_right[node]
            for child, side in zip(children, (goes_left, ~goes_left), strict=True):
                is_beyond = np.zeros_like(allowed_before)
                is_beyond[bins.span(attribute)] = ~side
                chances = bins.shares(inherited * np.where(is_beyond, constants.LEAK, 1) + 1e-9)
                own, present = (
                    paths.indices[slice(*paths.indptr[child : child + 2])],
                    sizes[child] > 0,
                )
                chances[present] = self._shrinkage.chances(
                    self._counts(own)[present], chances[present]
                )
                allowed = allowed_before & ~is_beyond  # smoothing has spilled over its edges
                chances = bins.shares(chances * np.where(allowed, 1, constants.SPILL))
                leaves[child] = chances, allowed
        return joined(
            [
                Components(chances[labels], sizes[leaf, labels], labels)
                for leaf, (chances, _) in leaves.items()
                for labels in [np.flatnonzero(sizes[leaf])]
            ]
        )

    def _counts(self, rows: Indices) -> Floats:
        """Count these rows by label and bin, as (C, J)."""
        binned = self._binned
        shape = binned.label_count, len(binned.bins.owner)
        cells = binned.labels[rows, None] * shape[1] + binned.columns[rows]
        counts = np.bincount(cells[binned.present[rows]], minlength=shape[0] * shape[1])
        return counts.reshape(shape).astype(float)


def _affordable_splits(nodes: Any, sizes: Floats) -> list[int]:
    """The splits in the order in which they were made, which is best first, while the leaves
    have few enough components."""
    splits = np.flatnonzero(nodes.feature >= 0)
    splits = splits[nodes.children_left[splits].argsort()]
    labels = (sizes > 0).sum(axis=1)
    added = (
        labels[nodes.children_left[splits]] + labels[nodes.children_right[splits]] - labels[splits]
    )
    affordable: list[int] = splits[
        labels[0] + added.cumsum() <= constants.COMPONENTS_PER_TREE
    ].tolist()
    return affordable
