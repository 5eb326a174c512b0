"""What tests could show, under a mixture."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Self

import numpy as np

from probewise.deciding.arrays import Floats, Indices


@dataclass(frozen=True)
class PossibleResults:
    """K components, sorted by label, and P parts, which are independent within a component.

    A part is what is seen at once: an attribute, or all of a panel.
    """

    table: Floats  # (K, outcomes of all the parts)
    part_sizes: Indices  # (P,)
    label_sizes: Indices  # (C,)
    parts: Indices  # (P,) and
    components: Indices  # (K,) their numbers before any were left out

    @classmethod
    def whole(cls, table: Floats, part_sizes: Indices, label_sizes: Indices) -> Self:
        numbers = np.arange(len(part_sizes)), np.arange(len(table))
        return cls(np.ascontiguousarray(table), part_sizes, label_sizes, *numbers)

    @cached_property
    def part_firsts(self) -> Indices:
        firsts: Indices = self.part_sizes.cumsum() - self.part_sizes
        return firsts

    @cached_property
    def labels(self) -> Indices:
        """The (K,) labels of the components."""
        return np.arange(len(self.label_sizes)).repeat(self.label_sizes)

    def joint(self, weights: Floats) -> Floats:
        return joint_chances(weights, self.table, self.label_sizes)

    def by_label(self, joint: Floats) -> Floats:
        """Return the (n, C) chance of each label, from what `joint` gave."""
        chances: Floats = joint[..., : self.part_sizes[0]].sum(axis=2).T
        return chances

    def by_part(self, amounts: Floats) -> Floats:
        """Sum amounts over each part's outcomes, giving (..., P)."""
        return np.add.reduceat(amounts, self.part_firsts, axis=-1)

    def of_components(self, components: Indices) -> Self:
        """Keep only these `components`, which must be ascending."""
        sizes = np.bincount(self.labels[components], minlength=len(self.label_sizes))
        return replace(
            self,
            table=self.table[components],
            label_sizes=sizes,
            components=self.components[components],
        )

    def of_parts(self, parts: Indices) -> Self:
        sizes = self.part_sizes[parts]
        columns = np.arange(sizes.sum()) + (
            self.part_firsts[parts] - sizes.cumsum() + sizes
        ).repeat(sizes)
        table = self.table.take(columns, axis=1)
        return replace(self, table=table, part_sizes=sizes, parts=self.parts[parts])


def joint_chances(weights: Floats, table: Floats, label_sizes: Indices) -> Floats:
    """Return the (C, n, outcomes) chance of each label with each outcome (Equation 3).

    `table` is (K, outcomes).
    """
    joint = np.empty((len(label_sizes), len(weights), table.shape[1]))
    for label, (start, end) in enumerate(pairwise([0, *accumulate(label_sizes.tolist())])):
        np.matmul(weights[:, start:end], table[start:end], out=joint[label])
    return joint


def least_cost(endings: Floats, joint: Floats) -> Floats:
    """Return the (n, outcomes) cost of stopping after each outcome, times its chance.

    The cost is that of Equation 6.
    """
    costs: Floats = (endings @ joint.reshape(len(joint), -1)).min(axis=0).reshape(joint.shape[1:])
    return costs


def together(savings: Floats, at_stake: Floats, reveals: Floats, has_panels: bool) -> Floats:
    """Find the (n, T) savings of tests that each reveal some of the parts, by (T, P) `reveals`.

    Each part is taken to save the same share of what the others leave of the (n,) whole.
    """
    if not has_panels:
        return savings @ reveals.T
    whole = at_stake[:, None] + 1e-12
    total: Floats = -whole * np.expm1(np.log1p(-np.minimum(savings / whole, 1 - 1e-9)) @ reveals.T)
    return total
