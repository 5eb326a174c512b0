"""The random draws: which cases get every test, and which follow the model at all."""

import hashlib

from probewise.cases.inputs import Arm
from probewise.cases.releases import SECOND_RELEASE
from probewise.terms.problem import Problem


def is_fully_tested(problem: str, id: str, share: float) -> bool:
    """Tell whether a case is drawn to get every test.

    The draw is by a hash of the case's random id, so that a station and the service draw alike.
    """
    return _uniform(f"{problem}\n{id}") < share


def is_live(problem: str, id: str, live_share: float) -> bool:
    """Tell whether a case is drawn to follow the model. The two draws are independent."""
    return _uniform(f"live\n{problem}\n{id}") < live_share


def drawn_arm(problem: str, id: str, version: int, live_share: float) -> Arm:
    """Draw whether a case follows the model `version`, or stays in shadow."""
    shadow = not is_live(problem, id, live_share)
    if 0 < live_share < 1:
        return Arm(shadow=shadow, on_trial=version, live_share=live_share)
    return Arm(shadow=shadow)


def _uniform(text: str) -> float:
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:6]) / 2**48


def is_drawn_by(
    software: str, terms: Problem, problem: str, id: str, reference: str | None
) -> bool:
    """Tell whether the release `software` would draw a case to get every test.

    A station of 0.2.0 drew by the reference, with no default share.
    """
    if software == SECOND_RELEASE:
        return is_fully_tested(problem, reference or id, terms.fully_tested_share or 0)
    return is_fully_tested(problem, id, terms.share_in_force)
