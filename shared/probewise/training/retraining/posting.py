"""How often outcomes are posted after each answer, for retraining and for comparing models."""

from probewise.deciding.miss_rate.monitor import Endings, is_miss

_EVEN_RATIO = 0.9  # of the shares of cases that have an outcome, the lower over the higher
_UNEVEN_BY_CHANCE = 0.01
_LEAST_OUTCOMES = 3  # on each side, for a test of the difference to mean anything
_COMMON_ANSWER = 0.05


def is_representative(endings: Endings, stratum: str) -> bool:
    """Tell whether the stratum's outcomes seem even enough across answers to learn from.

    A gap may go unnoticed here, so what states a confidence also weighs its cases by their answer.
    """
    own = {ending: count for ending, count in endings.items() if ending.stratum == stratum}
    least = _COMMON_ANSWER * sum(own.values())
    return all(
        _has_even_outcomes(own, label)
        for label in {ending.answer for ending in own} - {""}
        if sum(count for ending, count in own.items() if ending.answer == label) >= least
    )


def _has_even_outcomes(endings: Endings, label: str) -> bool:
    """Tell whether outcomes come as often after an answer that would miss `label` as otherwise."""
    cases, known = [0, 0], [0, 0]
    for ending, count in endings.items():
        side = is_miss(ending.answer, label)
        cases[side] += count
        if ending.outcome:
            known[side] += count
    shares = sorted(some / every for some, every in zip(known, cases, strict=True) if every)
    if not shares or shares[0] >= _EVEN_RATIO * shares[-1]:
        # With one side only, nothing shows that a few outcomes were not picked for being misses.
        return len(shares) != 1 or shares[0] >= _EVEN_RATIO
    return min(known) >= _LEAST_OUTCOMES and _chance_of_gap(known, cases) > _UNEVEN_BY_CHANCE


def _chance_of_gap(known: list[int], cases: list[int]) -> float:
    """Test whether two shares differ, by Pearson's chi-squared test with Yates's correction."""
    from scipy.stats import chi2_contingency

    unknown = [every - some for some, every in zip(known, cases, strict=True)]
    return float(chi2_contingency([known, unknown]).pvalue)
