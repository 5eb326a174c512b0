"""The public tables that the benchmarks run on. docs/benchmarks.md describes their folder."""

import argparse
import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split

from benchmarks.runs import parser_with_jobs
from probewise.learn import read_table

TEN = "ecoli glass heart hepatitis ionosphere pima sonar spam thyroid wdbc".split()  # noqa: SIM905
SIX = ("physionet", "satimage", "splice", "ada", "digits", "cube-nm")
ERROR_COSTS = {1: 600, 0: 200}


@dataclass(frozen=True)
class Table:
    X: pd.DataFrame
    y: np.ndarray  # 1 for positive and 0 otherwise, or the labels if there is no positive class
    turney: Path | None  # Turney's price file
    unpriced: list[str]  # columns that the price file leaves out

    def halves(self, seed: int, *, priced_only: bool = False) -> list[Any]:
        """X_train, X_test, y_train, y_test."""
        X = self.X.drop(columns=self.unpriced) if priced_only else self.X
        return train_test_split(X, self.y, test_size=0.5, stratify=self.y, random_state=seed)

    def random_prices(self, seed: int, scale: float = 1, highest: int = 100) -> dict[str, float]:
        drawn = np.random.default_rng(seed).integers(1, highest + 1, self.X.shape[1]) * scale
        return dict(zip(self.X.columns, drawn.tolist(), strict=True))


@cache
def load(folder: Path, name: str) -> Table:
    about = json.loads((folder / "datasets.json").read_text())[name]
    X = read_table(folder / about["file"], label="label")
    labels = X.pop("label")
    y = labels.isin(about["positive"]).to_numpy(int) if about["positive"] else labels.to_numpy()
    return Table(X, y, about["costs"] and folder / about["costs"], about.get("unpriced", []))


@cache
def load_large(folder: Path, name: str, positive: tuple[str, ...] = ()) -> Table:
    X = read_table(folder / f"large/{name}.csv.gz", label="label")
    labels = X.pop("label")
    if name == "ada":  # its columns are scaled to end at 999, which would pass for a missing value
        X = X / 1024
    return Table(
        X, labels.isin(positive).to_numpy(int) if positive else labels.to_numpy(str), None, []
    )


def parser_with_data(description: str | None) -> argparse.ArgumentParser:
    def folder(text: str) -> Path:
        if not (Path(text) / "datasets.json").is_file():
            raise argparse.ArgumentTypeError(
                f"{text!r} holds no datasets.json; set DATA to the folder of benchmark tables"
            )
        return Path(text).resolve()

    parser = parser_with_jobs(description)
    parser.add_argument("--data", type=folder, required=True, help="the folder of tables")
    return parser
