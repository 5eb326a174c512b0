"""Chooses one policy under a maximum miss rate, without the cases that are to show that rate.

Of several policies that are tuned on the same held-out cases, the cheapest tends to be one whose
misses were luckiest, so its bound fails more often than it says. Policies therefore compete in a
rehearsal on the other cases. Only the chosen one meets the held-out cases, and it is then the very
model that training gives.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

from probewise.deciding.protocol import Policy
from probewise.errors import InputError
from probewise.learn.evaluation.line import recommendation
from probewise.learn.evaluation.results import ChoiceFigures
from probewise.learn.evaluation.trials import Trial, Trials
from probewise.policies.chart.policy import Chart
from probewise.policies.fixed.policy import All, NoTests
from probewise.policies.limits.policy import DropByCpk, Limits, Plan, StopOnFirstFail
from probewise.progress import Progress, between
from probewise.training.trainer import Trainer
from probewise.training.tuning.holding_out import rehearsal_of

YARDSTICKS = (All.name, NoTests.name, DropByCpk.name, StopOnFirstFail.name)
"""The policies that are only scored for comparison, unless the user names no other."""


class PolicyChoice(NamedTuple):
    trials: list[Trial]  # the chosen policy's on the held-out cases; then the others' rehearsals
    figures: ChoiceFigures | None  # None for a lone policy
    sizes: list[Trial]  # rehearsals of charts that do not compete


class _Rehearsed(NamedTuple):
    policy: Policy
    trial: Trial
    total_cost: float


def choose_under_max_miss(
    trials: Trials, policies: list[Policy], sizes: list[Policy], own: str | None, progress: Progress
) -> PolicyChoice:
    """Choose among `policies`. `own` names one that the user has trained, or has asked for."""
    cases, chosen = trials.cases, _foregone(policies, own)
    trainer = cases.trainer()
    assert trainer.split
    halves = rehearsal_of(trainer.split, cases.table, cases.seed, cases.times, cases.groups)
    if not (trainer.split.held.size and halves.held.size):
        why = trainer.split.shortage or "too few cases are left to learn from"
        raise InputError(why, field="max_miss")
    rivals = [policy for policy in policies if policy is not chosen]
    share = len(rivals) / (len(rivals) + 4)  # of the work, roughly
    everyone = [*rivals, *(size for size in sizes if size not in rivals)]
    tried = _rehearse(trials, replace(trainer, split=halves), everyone, between(progress, 0, share))
    of_sizes = [each.trial for size in sizes for each in tried if each.policy == size]
    ranked = [each for each in tried if each.policy in rivals]
    total_cost = None
    if chosen is None:
        chosen, _, total_cost = ranked.pop(0)
    # If this fails, no runner-up is tried: a second try at the held-out cases is a second chance.
    [final] = trials.tune_and_replay(trainer, [chosen], between(progress, share, 1))
    if not ranked:
        return PolicyChoice([final], None, of_sizes)
    figures = ChoiceFigures(
        fitted_cases=len(halves.fitted), scored_cases=len(halves.held), total_cost=total_cost
    )
    return PolicyChoice([final, *(each.trial for each in ranked)], figures, of_sizes)


def _foregone(policies: list[Policy], own: str | None) -> Policy | None:
    """Find the policy that the user has settled on, if there is one."""
    trained = [policy for policy in policies if policy.name == own]
    named = [policy for policy in policies if policy.name not in YARDSTICKS]
    candidates = trained[:1] or named or policies
    return candidates[0] if len(candidates) == 1 else None


def _rehearse(
    trials: Trials, rehearsal: Trainer, policies: list[Policy], progress: Progress
) -> list[_Rehearsed]:
    """Rank `policies`: by cost those within the maximum miss rate, and then the rest as given."""
    if not policies:
        return []
    # The first policy is mostly the slowest, and the charts share their work.
    charts = [policy for policy in policies[1:] if isinstance(policy, Chart)]
    rest = [policy for policy in policies[1:] if policy not in charts]
    shares = [some for some in (policies[:1], charts, rest) if some]
    jobs = [partial(trials.tune_and_replay, rehearsal, some) for some in shares]
    tried = [trial for some in trials.run(jobs, progress) for trial in some]
    in_turn = [policy for some in shares for policy in some]
    rehearsed = [
        _Rehearsed(policy, trial, _total_cost(trials, trial))
        for policy, trial in zip(in_turn, tried, strict=True)
    ]
    rehearsed.sort(key=lambda each: policies.index(each.policy))
    kept = [each for each in rehearsed if not each.trial.refusal]
    refused = [each for each in rehearsed if each.trial.refusal]
    kept.sort(key=lambda each: each.total_cost)
    advice = recommendation({each.policy.name: trials.weighted([each.trial]) for each in kept})
    if advice and kept[0].policy.name in (Limits.name, Plan.name):
        kept.sort(key=lambda each: each.policy.name != advice["policy"])
    return [*kept, *refused]


def _total_cost(trials: Trials, trial: Trial) -> float:
    weighted = trials.weighted([trial])
    return weighted.sample.mean(weighted.total_cost.value)
