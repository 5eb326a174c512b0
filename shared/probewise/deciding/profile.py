"""How each attribute's values were spread in training, so that drift from that can be measured.

A test that is ordered only for doubtful cases sees other values than the whole table has. So there
are two spreads: of all the rows, and of the rows for which the policy would order the attribute.
"""

from bisect import bisect_left
from typing import NamedTuple

from probewise.deciding.arrays import Floats
from probewise.deciding.batch import encode_value
from probewise.deciding.model import Model
from probewise.terms.problem import Problem
from probewise.terms.values import Value

Profile = dict[tuple[str, str], Floats]
"""(attribute, "given" or "ordered") -> the share of its values in each bin."""

BINS = 5


class ProfileBins(NamedTuple):
    """The part of a model that sorts values into the bins of its profile."""

    problem: Problem
    edges: Floats  # a row for each attribute
    routine: frozenset[str]  # attributes that nearly all past cases had, so that nobody chose them

    @staticmethod
    def of(model: Model) -> "ProfileBins":
        return ProfileBins(model.problem, model.arrays["profile_edges"], model.routine_attributes)

    def find(self, name: str, value: Value) -> int:
        attribute = self.problem.attributes[name]
        number = value if isinstance(value, float) else encode_value(attribute, value)[0]
        return bisect_left(self.edges[self.problem.columns[name]].tolist(), number)


def expected_shares(model: Model) -> Profile:
    spreads = model.arrays["profile"]
    return {
        (name, source): spreads[row, column].copy()
        for name, column in model.problem.columns.items()
        for row, source in enumerate(("given", "ordered"))
    }
