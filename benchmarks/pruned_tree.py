"""What a user would do in a chart's place: a scikit-learn tree of the same size, pruned by cost.

The tree weighs each case by what its error costs. It is then cut back wherever a subtree saves less
than its tests cost. Since the tree itself does not see prices, it is also grown on the cheapest
tests alone, and with larger leaves; cross-validation chooses among these.
"""

from itertools import product

import numpy as np
import pandas as pd
from sklearn.model_selection import StratifiedKFold
from sklearn.tree import DecisionTreeClassifier

_SHARES_OF_TESTS = (1, 0.5, 0.25)
_LEAF_SIZES = (1, 0.01, 0.04)  # one case, or a share of the cases


class PrunedTree:
    def __init__(self, prices: np.ndarray, endings: np.ndarray, max_ends: int, seed: int) -> None:
        """`prices` are by column, and `endings` give the cost of each way to end, by true label."""
        self._prices, self._endings, self._max_ends, self._seed = prices, endings, max_ends, seed

    def costs(self, X: pd.DataFrame, y: np.ndarray, X_new: pd.DataFrame, y_new: np.ndarray):
        """Fit to the past cases, and return the cost of each new one. Labels are positions."""
        both = pd.concat([X, X_new])
        for name in both.select_dtypes(exclude="number"):  # in order of their mean label
            both[name] = (
                both[name]
                .astype(object)
                .map(pd.Series(y).groupby(X[name].astype(object).to_numpy()).mean())
            )
        past, new = np.split(both.to_numpy(float), [len(X)])
        folds = list(StratifiedKFold(5, shuffle=True, random_state=self._seed).split(past, y))

        def validated(options: tuple[float, float]) -> float:
            return sum(self._run(past[a], y[a], past[b], y[b], *options).sum() for a, b in folds)

        best = min(product(_SHARES_OF_TESTS, _LEAF_SIZES), key=validated)
        return self._run(past, y, new, y_new, *best)

    def _run(self, X, y, X_new, y_new, share: float, leaf: float) -> np.ndarray:
        columns = np.flatnonzero(self._prices <= np.quantile(self._prices, share))
        tree = DecisionTreeClassifier(
            criterion="entropy",
            max_leaf_nodes=self._max_ends,
            min_samples_leaf=leaf,
            random_state=self._seed,
        ).fit(X[:, columns], y, sample_weight=self._endings.max(axis=0)[y])
        nodes = tree.tree_
        counts = tree.decision_path(X[:, columns]).T @ np.eye(self._endings.shape[1])[y]

        def pruned(node: int, paid: frozenset) -> tuple[float, list[tuple[int, frozenset]]]:
            """Return the subtree's least cost, and its ends with the columns paid for at each."""
            stop = (self._endings @ counts[node]).min()
            if nodes.children_left[node] >= 0:
                column = columns[nodes.feature[node]]
                sides = (nodes.children_left[node], nodes.children_right[node])
                (left, some), (right, more) = (pruned(side, paid | {column}) for side in sides)
                price = 0 if column in paid else self._prices[column]
                if (cost := left + right + price * counts[node].sum()) < stop:
                    return cost, some + more
            return stop, [(node, paid)]

        costs, passes = np.zeros(len(y_new)), tree.decision_path(X_new[:, columns]).toarray() > 0
        for node, paid in pruned(0, frozenset())[1]:
            ending, rows = self._endings[(self._endings @ counts[node]).argmin()], passes[:, node]
            costs[rows] = ending[y_new[rows]] + self._prices[list(paid)].sum()
        return costs
