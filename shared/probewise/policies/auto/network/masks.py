"""Chooses the cases that a network is shown, and which of their values it sees."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from probewise.deciding.arrays import Flags, Floats, Indices
from probewise.deciding.model import Model
from probewise.deciding.simulation import simulate
from probewise.deciding.training_set import Training
from probewise.policies.auto import constants
from probewise.progress import Progress
from probewise.terms.amendment import amended

_MASKS = 32_768  # drawn beforehand, since that takes as long as a step
_CASES_AT_ONCE = 250
_ANY = -1


class Masks(NamedTuple):
    """Sets of known values, for cases that are `rows` of the table and then `drawn` ones."""

    known: Flags  # (m, A)
    owners: Indices  # (m,) the row that each belongs to, or `_ANY`
    rows: int
    drawn: int = 0

    def batch(self, rng: np.random.Generator) -> tuple[Indices, Flags]:
        """Draw a batch of cases, and the values that are known of them.

        The table's rows are enough to learn what a few values tell, and they are the truth. So the
        more values a mask has, the more often it is shown with a drawn case.
        """
        size = constants.BATCH
        first = rng.integers(len(self.owners) - size)
        known, owners = self.known[first : first + size], self.owners[first : first + size]
        most, half_way = constants.DRAWN_SHARE
        counts = known.sum(axis=1)
        may_be_drawn = rng.random(size) < most * counts / (counts + half_way)
        cases = rng.integers(self.rows + self.drawn * may_be_drawn)
        cases = np.where(owners == _ANY, cases, owners)
        if self.drawn:
            # By many values the network could tell a few rows apart, and learn them by heart.
            is_crowded = rng.random(size) < constants.ROWS_PER_VALUE * counts / self.rows
            cases = np.where(is_crowded, self.rows + rng.integers(self.drawn, size=size), cases)
        return cases, known


def random_masks(worth: Floats, rows: int, rng: np.random.Generator) -> Masks:
    """Draw from few known values to all, and more often those of high `worth`."""
    levels = rng.normal(*constants.KNOWN_LOG_ODDS, size=(_MASKS, 1))
    levels[rng.random(_MASKS) < constants.FULLY_KNOWN] = np.inf
    chances = expit((levels + np.log(worth) - np.log(worth).mean()).astype(np.float32))
    return Masks(rng.random(chances.shape, np.float32) < chances, np.full(_MASKS, _ANY), rows)


def with_visited_states(
    masks: Masks, model: Model, training: Training, rng: np.random.Generator, progress: Progress
) -> Masks:
    """Replace most of the `masks` by states that `model` reaches on the rows of `training`.

    Half of these keep their own row. The others are shown with any case, which teaches the
    network about the same tests on many more values.
    """
    rows, arrivals = _arrivals(model, training, rng, progress)
    picks = rng.integers(len(rows), size=_MASKS)
    last = np.where(arrivals < np.inf, arrivals, 0).max(axis=1)[picks]
    # Later rounds are drawn more often, as labels are given then.
    known = arrivals[picks] <= np.floor((last + 1) * np.sqrt(rng.random(_MASKS)))[:, None]
    # A few more values teach the network what the next test would show.
    known |= rng.random(known.shape, np.float32) < constants.EXPLORED * rng.random((_MASKS, 1))
    lot = rng.random(_MASKS)
    return masks._replace(
        known=np.where(lot[:, None] < constants.VISITED_SHARE, known, masks.known),
        owners=np.where(lot < constants.VISITED_SHARE / 2, rows[picks], _ANY),
        rows=len(training.labels),
    )


def without_rounds(model: Model) -> Model:
    """Return the model as it decides one test at a time, with no switch or safeguard."""
    plain = amended(model.problem, {"max_rounds": None, "round_cost": 0, "mode": None})
    return model.under(plain).without_safeguards


def _arrivals(
    model: Model, training: Training, rng: np.random.Generator, progress: Progress
) -> tuple[Indices, Floats]:
    """Work up some rows, and return them with the (n, A) round in which each value came.

    That is 0 for a value in hand, and infinity for one that was never ordered.
    """
    model = without_rounds(model)
    tariff, rows, parts, states = model.tariff, rng.permutation(len(training.labels)), [], 0
    rows = rows[: constants.MOST_VISITED]
    for start in range(0, len(rows), _CASES_AT_ONCE):
        some = rows[start : start + _CASES_AT_ONCE]
        run = simulate(model, training.values[some], training.labels[some])
        rounds = np.where(run.round_ordered > 0, run.round_ordered, np.inf)
        parts.append(tariff.yielding.reduced(np.minimum, rounds, np.inf))
        states += int(run.rounds.sum()) + len(some)
        done = max(states / constants.MOST_STATES, (start + len(some)) / len(rows))
        progress(min(done, 1))
        if done >= 1:
            break
    arrivals = np.where(tariff.in_hand, 0, np.concatenate(parts))
    return rows[: len(arrivals)], arrivals
