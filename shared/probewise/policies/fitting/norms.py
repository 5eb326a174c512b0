"""How much of an SVM's weight vector the known attributes account for (Tan and Kan, Section 4)."""

import numpy as np

from probewise.deciding.arrays import Arrays, Flags, Floats
from probewise.policies.fitting.svm import Svm


def exact_squares(arrays: Arrays, known: Flags) -> Floats:
    """Compute Equation 9 for (n, A) masks, summed over the scores, giving (n,).

    The time is quadratic in the support.
    """
    svm = Svm(arrays)
    patterns, positions = np.unique(known, axis=0, return_inverse=True)
    # An unknown attribute is 0 in every support vector, which is the same as leaving it out.
    squares = [_square(svm, arrays, pattern[svm.features.owner]) for pattern in patterns]
    return np.array(squares)[positions.ravel()]


def linear_terms(arrays: Arrays) -> Floats:
    """Compute each attribute's part of Equation 15, as (A,)."""
    return Svm(arrays).features.by_attribute((arrays["weights"] ** 2).sum(axis=1))


def weak_kernel_terms(arrays: Arrays, seed: int) -> Floats:
    """Compute each attribute's gamma_k * t_k of Equations 17 to 19, as (A,).

    t_k of an unknown attribute is a constant times the squared sum of the duals, which is zero. So
    the approximate square is the sum of these terms over the known attributes.
    """
    svm = Svm(arrays)
    owner, count = svm.features.owner, svm.features.owner.max() + 1
    weak = np.array([_square(svm, arrays, owner == attribute) for attribute in range(count)])
    rng, size = np.random.default_rng(seed), 4 * count + 60
    known = rng.random((size, count)) < np.linspace(0, 1, size + 1)[1:, None]
    gammas = np.linalg.lstsq(known * weak, exact_squares(arrays, known))[0]
    terms: Floats = gammas * weak
    return terms


def _square(svm: Svm, arrays: Arrays, features: Flags) -> float:
    support, duals = arrays["support"][:, features], arrays["duals"]
    return float((svm.kernel(support, support) @ duals * duals).sum())
