"""Chooses the cases that a network is shown, and which of their values it sees."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from probewise.deciding.arrays import Flags, Floats, Indices
from probewise.policies.auto import constants
from probewise.policies.auto.network.paths import Paths

_MASKS = 32_768  # drawn beforehand, since that takes as long as a step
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


def with_visited_states(masks: Masks, paths: Paths, rng: np.random.Generator) -> Masks:
    """Replace most of the `masks` by states on the `paths`.

    Half of these keep their own row. The others are shown with any case, which teaches the
    network about the same tests on many more values.
    """
    rows, arrivals = paths.rows, paths.arrivals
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
    )
