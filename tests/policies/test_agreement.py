import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

from probewise.learn import AcquisitionClassifier, Adg, Agreement

rng = np.random.default_rng(0)
X = rng.normal(size=(4000, 1)) + rng.normal(size=(4000, 10))
y = (X @ 0.7 ** np.arange(10) + rng.normal(size=4000) > 0).astype(int)
PAST, NEW = X[:1000], X[1000:]


def kept(policy, classifier):
    """Spend and agreement on new cases."""
    model = AcquisitionClassifier([1] * 10, {0: 1, 1: 1}, policy, random_state=0).fit(
        PAST, classifier.predict(PAST)
    )
    run = model.simulate(NEW, classifier.predict(NEW))
    return run.mean_spend, 1 - run.mean_error_cost


def test_it_agrees_with_a_linear_classifier_for_far_less_than_settling_the_label():
    own = LogisticRegression().fit(PAST, y[:1000])
    (spend, agreed), (cheaper, looser) = (
        kept(Agreement(classifier=own, probability=p), own) for p in (0.99, 0.9)
    )
    assert agreed >= 0.985
    assert 0.88 <= looser < agreed
    assert cheaper < spend <= 0.7 * kept(Adg(classifier=own), own)[0]


@pytest.mark.slow
@pytest.mark.parametrize("given", [True, False])
def test_it_agrees_with_a_tree_from_the_classifier_or_from_its_labels(given):
    own = DecisionTreeClassifier(max_depth=2, random_state=0).fit(PAST, y[:1000])
    spend, agreed = kept(Agreement(classifier=own if given else None, probability=0.97), own)
    assert agreed >= 0.96
    assert spend < 4


def test_it_warns_when_the_probability_cannot_be_reached():
    with pytest.warns(UserWarning, match=r"at best \d+\.\d% of held-out rows agreed"):
        AcquisitionClassifier([1] * 10, {0: 1, 1: 1}, "agreement", random_state=0).fit(
            X[:200], y[:200]
        )
