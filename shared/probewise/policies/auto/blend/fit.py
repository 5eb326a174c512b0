"""Trains the blend: base models on most rows, all choices on the rest, and then a fit to all."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np

from probewise.deciding.arrays import Arrays, Flags, Floats
from probewise.deciding.batch import chunks
from probewise.deciding.tariff import Tariff
from probewise.deciding.training_set import Training
from probewise.policies.auto import constants
from probewise.policies.auto.blend.base_fit import FAMILIES, BaseFit, Family
from probewise.policies.auto.blend.belief import BaseModels, total_trust
from probewise.policies.auto.blend.cuts import FineCuts
from probewise.policies.auto.blend.network import Network
from probewise.policies.auto.blend.network_fit import draw_known
from probewise.policies.auto.blend.planner import GreedyPlanner
from probewise.policies.auto.blend.stopping import Paths, plausible_rules, work_up
from probewise.policies.auto.blend.trust import States, fit_trust
from probewise.policies.auto.constants import NetworkRecipe
from probewise.policies.auto.held_out import HeldOut
from probewise.policies.auto.mixture.binned_rows import hits_of
from probewise.progress import Progress, between, part_of
from probewise.terms.amendment import amended

_USUAL = {
    "stopping": np.array(constants.USUAL_RULE),
    "gain_shares": np.array(constants.GAIN_SHARES[0]),
}


@dataclass(frozen=True)
class TunedBlend:
    """A blend whose base models have not seen the held-out rows."""

    arrays: Arrays
    ensemble: Arrays  # of the same rows, for the lookahead planner
    cuts: FineCuts
    families: Sequence[str]  # those that it uses
    networks: Sequence[tuple[NetworkRecipe, Network]]  # likewise; the best first

    def refitted(self, training: Training, progress: Progress) -> Arrays:
        """Return the arrays of the same choices, with base models fitted to all the rows."""
        base = BaseFit(training, self.cuts)
        families = _families(base, self.families, between(progress, 0, 0.6))
        networks = [
            base.network(recipe, part_of(between(progress, 0.6, 1), at, len(self.networks)), start)
            for at, (recipe, start) in enumerate(self.networks)
        ]
        importances = base.importances(families, networks[0])
        return {**self.arrays, **base.arrays(families, importances, networks)}


def tune_blend(training: Training, held_out: HeldOut, progress: Progress) -> TunedBlend:
    base = BaseFit(training)
    families = _families(base, FAMILIES, between(progress, 0, 0.2))
    samples = _partly_known(training, held_out, base.worth)
    recipes, networks = _climb(base, samples, between(progress, 0.2, 0.55))
    tariff = Tariff(amended(training.problem, {"max_rounds": None, "round_cost": 0}))

    def with_trust(arrays: Arrays, states: States) -> Arrays:
        trust, bias = fit_trust(states, training.counts / len(training.labels))
        return {**_USUAL, **arrays, "trust": trust, "bias": bias}

    # The states that a policy reaches depend on the trust, so that starts from random ones.
    importances = base.importances(families, networks[0])
    arrays = base.arrays(families, importances, networks)
    at_random = _states(BaseModels(arrays), samples)
    arrays = with_trust(arrays, at_random)
    planner = GreedyPlanner(arrays, tariff)
    rules = plausible_rules(planner, tariff, held_out, between(progress, 0.55, 0.6))
    paths = work_up(
        planner, tariff, held_out, rules, between(progress, 0.6, 0.72), constants.PATH_WORK
    )
    worked_up = len(paths.held_out.labels) * constants.MASKS_PER_CASE
    states = paths.states().with_those_of(at_random, slice(worked_up, None))

    is_used = _worth_keeping(with_trust(arrays, states)["trust"])
    of_families, of_networks = np.split(is_used, [len(FAMILIES)])
    arrays = base.arrays(
        list(compress(families, of_families)),
        list(compress(importances, of_families)),
        list(compress(networks, of_networks)),
    )
    shifts = states.shifts[:, np.tile(is_used, len(constants.SURPRISES))]
    arrays = with_trust(arrays, states._replace(shifts=shifts))
    return TunedBlend(
        _with_cheapest_rule(arrays, tariff, paths, between(progress, 0.72, 1)),
        base.ensemble,
        base.cuts,
        list(compress(FAMILIES, of_families)),
        list(compress(zip(recipes, networks, strict=True), of_networks)),
    )


def _with_cheapest_rule(
    arrays: Arrays, tariff: Tariff, before: Paths, progress: Progress
) -> Arrays:
    """Try each way of reckoning gains with each stopping rule, and keep the cheapest.

    All are tried on the same cases.
    """
    best: list[tuple[float, Arrays]] = []
    for at, shares in enumerate(constants.GAIN_SHARES):
        variant = {**arrays, "gain_shares": np.array(shares)}
        report = part_of(progress, at, len(constants.GAIN_SHARES))
        planner = GreedyPlanner(variant, tariff)
        scores = work_up(planner, tariff, before.held_out, before.rules, report).scores()
        best.append((scores.min(), {**variant, "stopping": before.rules[:, scores.argmin()]}))
    return min(best, key=lambda each: each[0])[1]


def _families(base: BaseFit, names: Sequence[str], progress: Progress) -> list[Family]:
    return [base.family(name, part_of(progress, at, len(names))) for at, name in enumerate(names)]


def _partly_known(training: Training, held_out: HeldOut, worth: Floats) -> HeldOut:
    """Each held-out case a few times, with a random part of its values."""
    copies = held_out.take(np.arange(len(held_out.labels)).repeat(constants.MASKS_PER_CASE))
    known = draw_known(worth, len(copies.labels), np.random.default_rng(training.seed))
    return copies._replace(
        values=np.where(known, copies.values, np.nan),
        in_table=copies.in_table / constants.MASKS_PER_CASE,
    )


def _climb(
    base: BaseFit, samples: HeldOut, progress: Progress
) -> tuple[list[NetworkRecipe], list[Network]]:
    """Fit ever less restrained networks, while each does clearly better. The best come first."""
    fitted: list[tuple[float, NetworkRecipe, Network]] = []
    hits = hits_of(base.bins, samples.values).astype(np.float32).toarray()
    for at, recipe in enumerate(constants.NETWORKS):
        network = base.network(recipe, part_of(progress, at, len(constants.NETWORKS)))
        chances = network.probabilities(hits @ network.inputs)
        of_truth = chances[np.arange(len(hits)), samples.labels]
        fitted.append((-float(samples.in_table @ np.log(of_truth + 1e-3)), recipe, network))
        if at and fitted[-1][0] > (1 - constants.PROMISING) * fitted[-2][0]:
            break
    best = sorted(fitted, key=lambda each: each[0])[: constants.MOST_NETWORKS]
    return [recipe for _, recipe, _ in best], [network for *_, network in best]


def _states(models: BaseModels, samples: HeldOut) -> States:
    votes = [
        models.votes(samples.values[rows], np.zeros(samples.values[rows].shape, np.int8))[:2]
        for rows in chunks(len(samples.labels))
    ]
    shifts, known = map(np.concatenate, zip(*votes, strict=True))
    return States(shifts, known, samples.labels, constants.RANDOM_STATES_WEIGHT * samples.in_table)


def _worth_keeping(trust: Floats) -> Flags:
    """Mark the (M,) base models that are trusted enough to keep.

    Planning needs one family of mixtures and the best network, however little trusted.
    """
    total = total_trust(trust)
    is_kept: Flags = total >= constants.LEAST_TRUST * total.sum()
    is_kept[total[: len(FAMILIES)].argmax()] = is_kept[len(FAMILIES)] = True
    return is_kept
