"""The spec limits, the tests, the times and the program that test records state."""

from typing import Any

import pandas as pd
from pydantic import BaseModel

from probewise.terms.attribute import Attribute
from probewise.terms.program import Program

OUTCOME, PASS, FAIL = "outcome", "PASS", "FAIL"
"""The label column of a table of test records, and its labels."""

_KEY = "stated_terms"


class StatedTest(BaseModel):
    attributes: list[str]
    seconds: float | None = None
    members: list[str] = []  # the tests of a suite


class StatedTerms(BaseModel):
    """The terms that test records state about themselves.

    They travel in a table's `attrs`, as text, since pandas copies those at every step.
    """

    attributes: dict[str, Attribute] = {}  # each one's spec limits are in its own unit
    tests: dict[str, StatedTest] = {}
    seconds_each: float | None = None  # the mean, where only whole units were timed
    about: list[str] = []  # columns that describe a unit, and are no results
    group: str | None = None  # the one of them that validation should keep together
    left_out: list[str] = []  # the entries of --ignore that the reader has dealt with
    program: Program | None = None

    @classmethod
    def of(cls, table: Any) -> "StatedTerms":
        return cls.model_validate_json(getattr(table, "attrs", {}).get(_KEY, "{}"))

    def attach_to(self, table: pd.DataFrame) -> None:
        table.attrs[_KEY] = self.model_dump_json(exclude_defaults=True)

    @property
    def has_times(self) -> bool:
        return any([self.seconds_each, *(test.seconds for test in self.tests.values())])

    def without_spec_limits(self) -> "StatedTerms":
        bare = {n: a.model_copy(update={"limits": None}) for n, a in self.attributes.items()}
        return self.model_copy(update={"attributes": bare})
