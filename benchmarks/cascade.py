"""A cascade of boosted trees: the strongest thing that a capable user builds in an hour.

Nested panels come from dropping, again and again, the quarter of the attributes with the least gain
for their price. A case goes on to the next panel while its expected error cost is above that
stage's threshold. The thresholds are chosen on held-out rows, and the trees are then fitted again
to all the rows.
"""

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier, early_stopping
from sklearn.model_selection import train_test_split

HELD_OUT = 0.3
MOST_ROUNDS = 600
THRESHOLDS = 60  # tried at each stage


class Cascade:
    def __init__(self, prices: dict[str, float], error_costs: dict, seed: int) -> None:
        self.prices, self.error_costs, self.seed = pd.Series(prices), error_costs, seed

    def fit(self, X: pd.DataFrame, y: np.ndarray) -> "Cascade":
        self.classes, y = np.unique(y, return_inverse=True)
        stakes = np.array([self.error_costs[label] for label in self.classes])
        self.loss = stakes[:, None] * (1 - np.eye(len(stakes)))
        self.prior = np.bincount(y) / len(y)
        self.categories = {
            name: pd.CategoricalDtype(X[name].dropna().unique())
            for name in X.select_dtypes(exclude="number")
        }
        X = self._typed(X)
        X_fit, X_held, y_fit, y_held = train_test_split(
            X, y, test_size=HELD_OUT, stratify=y, random_state=self.seed
        )
        self.stages: list[tuple[list[str], LGBMClassifier | None]] = []
        panel = list(X.columns)
        while panel:
            trees = self._trees(MOST_ROUNDS).fit(
                X_fit[panel],
                y_fit,
                eval_X=(X_held[panel],),
                eval_y=(y_held,),
                callbacks=[early_stopping(20, verbose=False)],
            )
            self.stages.insert(0, (panel, trees))
            worth = trees.feature_importances_ / self.prices[panel]
            panel = list(worth.nlargest(len(panel) * 3 // 4).index)
        self.stages.insert(0, ([], None))
        self.thresholds = self._thresholds(*self._stopping(X_held, y_held))
        self.stages[1:] = [
            (panel, self._trees(trees.best_iteration_).fit(X[panel], y))
            for panel, trees in self.stages[1:]
        ]
        return self

    def costs(self, X: pd.DataFrame, y: np.ndarray) -> np.ndarray:
        """Each case's prices and error cost."""
        risks, costs = self._stopping(self._typed(X), self.classes.searchsorted(y))
        stage = (risks <= self.thresholds[:, None]).argmax(axis=0)
        return costs[stage, np.arange(len(y))]

    def _typed(self, X: pd.DataFrame) -> pd.DataFrame:
        known = {
            name: X[name].where(X[name].isin(kind.categories))
            for name, kind in self.categories.items()
        }
        return X.assign(**known).astype(self.categories)

    def _trees(self, rounds: int) -> LGBMClassifier:
        return LGBMClassifier(
            n_estimators=rounds,
            reg_lambda=1.0,  # without it, rare labels make the fit diverge
            importance_type="gain",
            random_state=self.seed,
            n_jobs=1,
            verbose=-1,
        )

    def _stopping(self, X: pd.DataFrame, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(stages, n) the expected error cost at each stage, and the true cost of stopping."""
        risks, costs = [], []
        for panel, trees in self.stages:
            chances = trees.predict_proba(X[panel]) if trees else np.tile(self.prior, (len(y), 1))
            expected = chances @ self.loss
            risks.append(expected.min(axis=1))
            costs.append(self.loss[y, expected.argmin(axis=1)] + self.prices[panel].sum())
        return np.array(risks), np.array(costs)

    @staticmethod
    def _thresholds(risks: np.ndarray, costs: np.ndarray) -> np.ndarray:
        """From the last stage backwards, each the best given those after it."""
        thresholds, onward = np.full(len(risks), np.inf), costs[-1]
        for stage in reversed(range(len(risks) - 1)):
            tried = np.append(-np.inf, np.quantile(risks[stage], np.linspace(0, 1, THRESHOLDS)))
            tried[-1] = np.inf
            outcomes = np.where(risks[stage] <= tried[:, None], costs[stage], onward)
            best = outcomes.mean(axis=1).argmin()
            thresholds[stage], onward = tried[best], outcomes[best]
        return thresholds
