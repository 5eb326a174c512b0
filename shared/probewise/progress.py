"""Reports how far a long piece of work has come."""

from collections.abc import Callable

Progress = Callable[[float], None]
"""Told the share of the work that is done."""


def unreported(share: float) -> None:
    """Ignore the share that is done. This is the `Progress` of work that nobody watches."""


def between(progress: Progress, start: float, end: float) -> Progress:
    """Make the `Progress` of a step that takes the whole work from `start` to `end`."""
    return lambda share: progress(start + share * (end - start))


def part_of(progress: Progress, number: int, count: int) -> Progress:
    """Make the `Progress` of one of `count` equal steps, which are numbered from 0."""
    return between(progress, number / count, (number + 1) / count)
