"""The normal distribution that stations use, against SciPy's."""

import numpy as np
from scipy.special import log_ndtr, ndtr

from probewise.policies.fitting.normal import log_share_below, share_below


def test_the_share_below_a_score_is_scipys():
    scores = np.r_[-np.inf, np.linspace(-40, 10, 1000), np.inf].reshape(-1, 3)
    np.testing.assert_allclose(share_below(scores), ndtr(scores), rtol=1e-13, atol=1e-23)


def test_its_logarithm_is_scipys_far_down_the_tail():
    scores = -np.r_[0, np.geomspace(1e-3, 1e4, 997), 29.999, 30.001].reshape(-1, 2)
    np.testing.assert_allclose(log_share_below(scores), log_ndtr(scores), rtol=1e-14)
