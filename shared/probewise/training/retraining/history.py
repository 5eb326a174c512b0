"""The earlier cases that a retraining adds to the service's, in a form that can be sent."""

from typing import Self

import numpy as np
import pandas as pd
from pydantic import BaseModel, ConfigDict, ValidationError

from probewise.errors import InputError
from probewise.tables.past_cases import PastCases
from probewise.tables.times import read_times
from probewise.terms.blanks import UNOBTAINABLE, Blank
from probewise.terms.problem import Problem
from probewise.training.past_table import group_codes, marks
from probewise.wording import listed

_Columns = dict[str, list[bool | int | float | str | None]]


class History(BaseModel):
    """A table's attributes, and what describes each case. It leaves out every other column."""

    model_config = ConfigDict(ser_json_inf_nan="constants")

    rows: list[int]  # their numbers, for messages
    values: _Columns
    about: _Columns
    has_groups: bool
    notes: list[str]

    @classmethod
    def of(
        cls, problem: Problem, past: PastCases, seed: int = 0, blank: Blank | None = None
    ) -> Self:
        """Take a table that was read. `blank` says what its empty cells stand for."""
        if absent := [name for name in problem.attributes if name not in past.X]:
            why = f"has no column {listed(absent)}; add an empty one if that was never measured"
            raise InputError(why, field="--history")
        X, given = past.X[list(problem.attributes)], past.about
        times = np.random.default_rng(seed).random(len(X))  # so that its latest are a random choice
        times = read_times(given["time"], problem.time_zone) if "time" in given else times
        about = {
            "label": past.y.map({y: problem.label(y, "--history") for y in past.y.unique()}),
            "sampled": marks(given.get("sampled"), X, "sampled"),
            "fit_only": False,
            "time": np.unique(times, return_inverse=True)[1] - len(X),
            "group": group_codes(given.get("group"), X),
            "case_id": given.get("case_id"),
        }
        is_numbered = pd.api.types.is_integer_dtype(X.index)
        return cls(
            rows=list(X.index if is_numbered else range(1, len(X) + 1)),
            values=_columns(X, UNOBTAINABLE if blank == UNOBTAINABLE else None),
            about=_columns(pd.DataFrame(about, X.index), None),
            has_groups="group" in given,
            notes=past.notes,
        )

    @classmethod
    def read(cls, content: bytes) -> Self:
        try:
            return cls.model_validate_json(content)
        except ValidationError:
            raise InputError("is not as `probewise retrain` sends it", field="history") from None

    def frames(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        return pd.DataFrame(self.values, self.rows), pd.DataFrame(self.about, self.rows)


def _columns(table: pd.DataFrame, for_blanks: str | None) -> _Columns:
    cells = np.where(table.isna(), np.array(for_blanks, object), table.astype(object))
    return {str(name): cells[:, at].tolist() for at, name in enumerate(table)}
