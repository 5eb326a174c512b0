"""Reports how far a long piece of work has come."""

from collections.abc import Callable

Progress = Callable[[float], None]
"""Told the share of the work that is done."""


def unreported(share: float) -> None:
    """The `Progress` of work that nobody watches."""


def between(progress: Progress, start: float, end: float) -> Progress:
    """For a step that takes the whole work from `start` to `end`."""
    return lambda share: progress(start + share * (end - start))


def part_of(progress: Progress, number: int, count: int) -> Progress:
    """For one of `count` equal steps, numbered from 0."""
    return between(progress, number / count, (number + 1) / count)
