"""The settings that tuning tries, from the safest down. The held-out cases have no say in them.

A setting is a (labels,) array of surcharges. Each step multiplies the cost of a miss by the
fourth root of 2.
"""

from bisect import bisect_left
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from probewise.deciding.arrays import Floats
from probewise.deciding.baseline import ROUTINELY
from probewise.deciding.miss_rate.bounds import upper_bound
from probewise.deciding.miss_rate.surcharges import SURCHARGES, WITHHELD, first_costs
from probewise.deciding.model import Model
from probewise.deciding.training_set import label_shares
from probewise.training.tuning.scoring import Misses, Scorer

_STEPS_TO_DOUBLE = 4
_EVERY_STEP = 16  # past the cost at which a case without any test would get the label,
_FEWER_STEPS = np.array([18, 20, 22, 24, 26, 28, 30, 32, 36, 40, 48, 56])  # and then only these
_BALANCING_STEPS, _BALANCING_ROUNDS = 2, 24
_SELDOM = (0, 0.1, 0.5, ROUTINELY)  # tests that a smaller share of the cases had are withheld


def set_to(model: Model, surcharges: Floats) -> Model:
    tuned = model.policy_class.tuned(model.arrays, model.problem, surcharges)
    return model.with_arrays({**tuned, SURCHARGES: surcharges})


def surcharges_at(model: Model, steps: Floats) -> Floats:
    """Compute the surcharges at the (labels,) `steps`.

    A label has no surcharge at step 0 or below, or without a maximum miss rate.
    """
    stated = model.tariff.loss.max(axis=1)
    has_max_miss = np.isin(model.problem.labels, list(model.problem.max_miss))
    raised = first_costs(model.tariff.loss) * 2 ** (steps / _STEPS_TO_DOUBLE)
    return np.where(has_max_miss & (steps > 0), raised - stated, 0).round(6)


def steps_of(model: Model) -> Floats:
    """Return the steps of the model's own setting, as the inverse of `surcharges_at`."""
    costs = model.tariff.loss.max(axis=1) + model.arrays.get(SURCHARGES, 0)
    steps: Floats = _STEPS_TO_DOUBLE * np.log2(
        np.maximum(costs / first_costs(model.tariff.loss), 1)
    )
    return steps


def likely_setting(model: Model, fitted: Scorer) -> Floats:
    """Find about the least setting that keeps the training cases within the maximum miss rate."""

    def setting(step: int) -> Floats:
        return surcharges_at(model, np.full(len(model.problem.labels), step))

    def is_within(step: int) -> bool:
        misses = fitted.misses(set_to(model, setting(step))).items()
        return all(each.rate - each.share_unknown <= fitted.max_miss[at] for at, each in misses)

    steps = range(0, _blind_step(model, fitted) + _EVERY_STEP, _STEPS_TO_DOUBLE)
    return setting(_STEPS_TO_DOUBLE * bisect_left(steps, True, key=is_within))


def without_seldom_tests(model: Model, fitted: Scorer, held_cases: Floats) -> Model:
    """Withhold from the policy the tests that too few past cases had to show its miss rate.

    Where the policy orders a test that such cases seldom had, a few of them stand in for all the
    others, and the bound is too wide even if none is missed. The rarest tests go first, and no more
    than must. If that does not help either, the model stays as it is.
    """
    table, tariff = fitted.table, model.tariff
    if model.policy_class.is_written_out or model.problem.has_spec_limits:
        return model
    shares = (table.not_ordered @ tariff.yielding.T == 0).mean(axis=0)
    choices = np.unique([(shares < least) & ~tariff.is_defining for least in _SELDOM], axis=0)
    for withheld in choices if len(choices) > 1 else ():
        tried = model.with_arrays({WITHHELD: withheld}) if withheld.any() else model
        room = _Room(tried, fitted, held_cases)
        if not withheld.all() and room.can_tell(likely_setting(tried, fitted)):
            return tried
    return model


def settings_to_try(model: Model, fitted: Scorer, held_cases: Floats) -> list[Floats]:
    """List the settings to try on the held-out cases, in order.

    `fitted` scores on the model's own training cases; `held_cases` is a count for each label.
    """
    start = _blind_step(model, fitted)
    steps = [*range(start + _EVERY_STEP + 1), *(start + _FEWER_STEPS)]

    room = _Room(model, fitted, held_cases)
    ahead = np.zeros(len(held_cases))
    if len(fitted.max_miss) > 1:
        # The most tests leave the most room, unless the history seldom has some of them.
        tops = steps[::-_STEPS_TO_DOUBLE] if fitted.table.not_ordered.any() else steps[-1:]
        top, ahead = room.roomiest(tops)
        steps = [step for step in steps if step <= top]
    settings = [surcharges_at(model, step + ahead) for step in reversed(steps)]
    if not fitted.table.not_ordered.any():
        return settings

    # A setting that orders what the history seldom has would fail for lack of cases, and so bar
    # the way to all the settings below it.
    return list(filter(room.can_tell, settings)) or settings


def raised(model: Model, setting: Floats, label: int, steps: float) -> Floats:
    """Return a setting in which a miss of one label costs some `steps` more."""
    own = steps_of(set_to(model, setting))
    return surcharges_at(model, own + steps * (np.arange(len(own)) == label))


class _Room(NamedTuple):
    """How much of each maximum miss rate a setting would use up, by the fitted cases."""

    model: Model
    fitted: Scorer
    held_cases: Floats

    def used(self, label: int, misses: Misses, rate: float) -> float:
        """Return the held-out cases' bound at this `rate`, over the maximum miss rate."""
        cases = misses.effective_cases * self.held_cases[label] / misses.cases
        bound = upper_bound(rate * cases, cases, self.model.problem.confidence)
        return bound / self.fitted.max_miss[label]

    def can_tell(self, setting: Floats) -> bool:
        """Say whether the held-out cases would pass a setting, if it missed none of them."""
        misses = self.fitted.misses(set_to(self.model, setting))
        return all(self.used(at, each, each.share_unknown) <= 1 for at, each in misses.items())

    def roomiest(self, tops: Sequence[int]) -> tuple[int, Floats]:
        """Find the step among `tops` that leaves several maxima the most room.

        Each label stays some steps behind it, and those (labels,) offsets are returned too.
        """
        tried: dict[tuple[int, tuple[float, ...]], float] = {}
        offsets, limited = np.zeros(len(self.held_cases)), list(self.fitted.max_miss)
        for top in tops:
            for _ in range(_BALANCING_ROUNDS):
                if (top, tuple(offsets)) in tried:
                    break
                setting = surcharges_at(self.model, top + offsets)
                misses = self.fitted.misses(set_to(self.model, setting)).items()
                used = {label: self.used(label, each, each.rate) for label, each in misses}
                tried[top, tuple(offsets)] = max(used.values())
                offsets[max(used, key=used.__getitem__)] += _BALANCING_STEPS
                offsets[limited] -= offsets[limited].max()
        top, best = min(tried, key=tried.__getitem__)
        return top, np.array(best)


def _blind_step(model: Model, fitted: Scorer) -> int:
    """Find the step from which a case without any test gets a label with a maximum miss rate."""
    shares = label_shares(model.problem, fitted.table.labels)
    times = (shares @ model.tariff.loss / shares / first_costs(model.tariff.loss))[
        list(fitted.max_miss)
    ].max()
    return int(_STEPS_TO_DOUBLE * np.log2(max(times, 1)))
