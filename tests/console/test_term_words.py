"""No term changes without a sentence."""

import pytest

from probewise.console.term_words import differences
from probewise.errors import InputError
from probewise.learn.estimator import model_of
from probewise.terms.amendment import amended
from tests.support import programs
from tests.support.samples import trained

BEFORE = {"fully_tested_share": 0.1231, "tests": {"age": {"deadline": "48h"}}}
HIGH = {"name": "high", "when": {"attribute": "glucose", "above": 200}, "label": "sick"}


@pytest.mark.parametrize(
    ("change", "sentence"),
    [
        ({"fully_tested_share": 0.1234}, "The fully tested share: from 12.31% to 12.34%."),
        ({"tests": {"age": {"deadline": "49h"}}}, "The deadline of age: from 2 days to 49 h."),
        ({"budget": 20}, "The budget: from none to 20.00."),
        ({"rules": [HIGH]}, "The rule high: from none to label sick if glucose is above 200."),
        ({"attributes": {"age": {"range": [0, 120]}}}, "The range of age: from none to 0, 120."),
        ({"unavailable": ["scan"]}, "scan is down."),
    ],
)
def test_a_change_is_told_exactly(change, sentence):
    old = amended(model_of(trained("all")).problem, BEFORE)
    assert list(differences(old, amended(old, change))) == [sentence]


def test_a_set_up_step_that_may_now_be_skipped_is_named():
    old = model_of(programs.planned()).problem
    new = old.replaced(program=old.program.model_copy(update={"found": None}))
    assert "The tests that are never skipped: from 20 soak, 30 write to none." in differences(
        old, new
    )


@pytest.mark.parametrize(
    ("typed", "price"), [("45,50", "45.50"), ("0,125", "0.125"), ("1,234.50", "1,234.50")]
)
def test_a_price_may_have_a_comma(typed, price):
    old = model_of(trained("all")).problem
    [sentence] = differences(old, amended(old, {"prices": {"scan": typed}}))
    assert sentence.endswith(f"to {price}.")
    with pytest.raises(InputError, match=r"ambiguous: write 1234 or 1\.234"):
        amended(old, {"prices": {"scan": "1,234"}})
