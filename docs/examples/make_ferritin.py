"""Makes up the women of the ferritin tables: a blood count, and the ferritin that it hints at."""

import numpy as np
import pandas as pd


def women(size: int, seed: int) -> pd.DataFrame:
    """Draw cases. Past 50, low iron is rarer, and shows less in the blood count."""
    rng = np.random.default_rng(seed)
    age = rng.integers(18, 80, size)
    is_older = age >= 50
    ferritin = np.exp(rng.normal(np.where(is_older, 3.9, 3.3), 0.9))
    lack = np.log1p(np.exp(2 * np.log(22 / ferritin))) / 2 * np.where(is_older, 0.6, 1)
    return pd.DataFrame(
        {
            "age": age,
            "hgb": rng.normal(13.7 - 1.6 * lack, 0.75).round(1),
            "mcv": rng.normal(91 - 9 * lack, 3.6).round(1),
            "rdw": rng.normal(12.6 + 2.2 * lack, 0.6).round(1),
            "ferritin": ferritin.round(1),
        }
    )


if __name__ == "__main__":
    table = women(780, seed=0)
    days = pd.date_range("2026-01-05", periods=len(table), freq="8h").date
    table.insert(0, "sample", [f"F-{number:04}" for number in range(1, len(table) + 1)])
    table.insert(1, "received", days)
    table.insert(2, "status", ["cancelled" if n % 97 == 50 else "final" for n in table.index])
    table.insert(3, "sex", "F")
    table.to_csv("ferritin.csv", index=False)
    later = women(600, seed=1)
    later.insert(0, "reference", [f"G-{number:04}" for number in range(1, len(later) + 1)])
    later.insert(1, "sex", "F")
    later.to_csv("ferritin-later.csv", index=False)
