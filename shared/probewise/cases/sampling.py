"""Which cases get every test."""

import hashlib

from probewise.cases.releases import SECOND_RELEASE
from probewise.terms.problem import Problem


def is_fully_tested(problem: str, id: str, share: float) -> bool:
    """Tell whether a case is drawn to get every test.

    The draw is by a hash of the case's random id, so that a station and the service draw alike.
    """
    id_hash = hashlib.sha256(f"{problem}\n{id}".encode()).digest()
    return int.from_bytes(id_hash[:6]) / 2**48 < share


def is_drawn_by(
    software: str, terms: Problem, problem: str, id: str, reference: str | None
) -> bool:
    """Tell whether the release `software` would draw a case to get every test.

    A station of 0.2.0 drew by the reference, with no default share.
    """
    if software == SECOND_RELEASE:
        return is_fully_tested(problem, reference or id, terms.fully_tested_share or 0)
    return is_fully_tested(problem, id, terms.share_in_force)
