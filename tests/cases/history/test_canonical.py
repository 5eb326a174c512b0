import pytest
import rfc8785
from hypothesis import example, given, settings
from hypothesis import strategies as st

from probewise.cases.history.canonical import canonical

texts = st.text() | st.just(":1.0,[2e-7]") | st.text('"\\1.0e-,]}\x7f\uffff\U0001f600')
numbers = st.integers(-(2**53) + 1, 2**53 - 1) | st.floats(allow_nan=False, allow_infinity=False)
scaled = st.builds(
    lambda digits, power: float(f"{digits}e{power}"), st.integers(-999, 999), st.integers(-12, 25)
)
documents = st.recursive(
    st.none() | st.booleans() | numbers | scaled | texts,
    lambda inner: st.lists(inner) | st.dictionaries(texts, inner),
    max_leaves=12,
)


@pytest.mark.slow
@settings(max_examples=1500)
@given(documents)
@example(["a:1.0,", 1.0, '":1.0,', 2.0, "\\", 3.0])
@example([0.0, -0.0, 1e21, 1e-7, 1e-6, 1e16, 63.0, 1.05, [1.0], ":1.0,"])
@example([0.0, -0.0, 1e21, 1e-7, 1e-6, 1e16, 63.0, 1.05, {"\U0001f600": 1, "\uffff": "1.0,"}])
def test_the_fast_canonical_form_is_that_of_the_reference_library(document):
    assert canonical({"data": document}) == rfc8785.dumps({"data": document})
