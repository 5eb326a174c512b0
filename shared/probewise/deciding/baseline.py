"""The baseline: what the table of past cases shows to have been spent, and got wrong."""

from collections.abc import Mapping
from decimal import Decimal

from pydantic import BaseModel, ConfigDict

from probewise.terms.money import to_money
from probewise.terms.problem import Problem
from probewise.terms.values import Value

ROUTINELY = 0.9
"""A test that this share of cases had is not given on a hunch."""


class Estimate(BaseModel):
    """A mean per case, with its 95% interval."""

    model_config = ConfigDict(frozen=True)

    mean: float
    low: float | None
    high: float | None


class Baseline(BaseModel):
    """What a model file keeps of the baseline.

    The shares let it be priced again after an amendment.
    """

    model_config = ConfigDict(frozen=True)

    cases: int
    spend: Estimate
    error_cost: Estimate | None = None  # if the table has the labels that were given
    share_ordered: dict[str, float]  # by test
    share_paying: dict[str, float]  # by fee

    def spend_at(self, problem: Problem, given: Mapping[str, Value]) -> Decimal:
        """Return the spend per case at the problem's prices, less the attributes `given` free."""
        waived = problem.fees_shown_by(given)
        tests = sum(
            self.share_ordered.get(name, 0) * float(problem.unit_price(name))
            for name, test in problem.tests.items()
            if not all(attribute in given for attribute in test.attributes)
        )
        fees = sum(
            self.share_paying.get(name, 0) * float(fee)
            for name, fee in problem.fees.items()
            if name not in waived
        )
        return to_money(tests + fees)
