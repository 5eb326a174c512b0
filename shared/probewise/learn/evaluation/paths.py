"""The commonest ways through a policy, as a tree whose branches say which results led there."""

from collections import defaultdict
from heapq import heappop, heappush
from itertools import count
from typing import Any

import numpy as np

from probewise.deciding.arrays import Indices
from probewise.learn.evaluation.results import PathNode
from probewise.training.past_table import PastTable
from probewise.training.replay.cases import Replay, WeightedReplay

_MOST_NODES = 24


def commonest_paths(weighted: WeightedReplay) -> list[PathNode]:
    """Grow the tree of paths, the commonest branches first, and return its roots."""
    table, run, weights = weighted.table, weighted.replay, weighted.sample.weights
    test_names, labels = table.tariff.tests, [*table.problem.labels, None]
    roots: list[PathNode] = []
    waiting: list[tuple[float, int, PathNode, list[PathNode], Indices, int]] = []
    ties = count()

    def branch(siblings: list[PathNode], rows: Indices, done: int) -> None:
        groups: dict[tuple[Any, ...], list[int]] = defaultdict(list)
        for row in rows:
            tests = tuple(np.flatnonzero(run.round_ordered[row] == done + 1))
            groups[tests, None if tests else labels[run.given[row]]].append(row)
        for (tests, label), members in groups.items():
            share = float(weights[members].sum() / weights.sum())
            when = _results(table, run, np.array(members), done) if done and len(groups) > 1 else ""
            order = [test_names[test] for test in tests]
            if order:
                node = PathNode(when=when, share=round(share, 6), order=order, then=[])
            else:
                node = PathNode(when=when, share=round(share, 6), label=label, then=[])
            heappush(waiting, (-share, next(ties), node, siblings, np.array(members), done + 1))

    branch(roots, np.flatnonzero(weights * ~weighted.sample.unknown), 0)
    for _ in range(_MOST_NODES):
        if not waiting:
            break
        _, _, node, siblings, rows, done = heappop(waiting)
        siblings.append(node)
        if "order" in node:
            branch(node["then"], rows, done)
    return roots


def _results(table: PastTable, run: Replay, rows: Indices, done: int) -> str:
    """The results that these cases had in round `done`."""
    revealed = (run.round_ordered[rows[0]] == done) @ table.tariff.yielding > 0
    phrases = []
    for column, (name, attribute) in enumerate(table.problem.attributes.items()):
        if revealed[column]:
            values = np.unique(table.values[rows, column])
            seen = values[~np.isnan(values)]
            if attribute.categories:
                words = [attribute.categories[int(code)] for code in seen]
            else:
                words = (
                    [" to ".join(dict.fromkeys(f"{x:.4g}" for x in seen[[0, -1]]))]
                    if seen.size
                    else []
                )
            if len(seen) < len(values):
                words.append("not obtained")
            phrases.append(f"{name}: {' or '.join(words)}")
    return "; ".join(phrases) if len(phrases) <= 3 else "by the results together"
