"""Finds a program's order from the flows of its units, none of which may have had every test."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from itertools import chain, pairwise
from typing import TypeVar

_Step = TypeVar("_Step", bound=Hashable)


def merged_order(flows: Iterable[Sequence[_Step]], notes: list[str]) -> list[_Step]:
    """Order the steps so that every flow runs forward. If flows disagree, the longest decides."""
    longest_first = sorted(flows, key=len, reverse=True)
    steps = list(dict.fromkeys(chain(*longest_first)))
    ranks = {step: rank for rank, step in enumerate(steps)}
    pairs = {(ranks[a], ranks[b]) for flow in longest_first for a, b in pairwise(flow) if a != b}
    followers, waiting = defaultdict(list), Counter(later for _, later in pairs)
    for earlier, later in pairs:
        followers[earlier].append(later)
    ready, left = [r for r in range(len(steps)) if not waiting[r]], dict.fromkeys(ranks.values())
    order, do_agree = [], True
    while left:
        do_agree &= bool(ready)
        rank = heapq.heappop(ready) if ready else next(iter(left))
        del left[rank]
        order.append(steps[rank])
        for later in followers[rank]:
            waiting[later] -= 1
            if not waiting[later] and later in left:
                heapq.heappush(ready, later)
    if not do_agree:
        notes.append("The units had their tests in different orders. The longest flow's stands.")
    return order
