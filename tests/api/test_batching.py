import asyncio
from contextlib import closing

import pytest

from probewise.api import batching
from probewise.api.batching import Batcher
from tests.support.virtual_time import VirtualLoop

BATCH_SECONDS = 0.05


def batches_of(scenario, **options):
    """Each batch's items, after the millisecond at which it began."""
    batches = []

    def handle(items):
        batches.append((round(1000 * loop.time()), items))
        return [item.upper() for item in items]

    with closing(VirtualLoop(BATCH_SECONDS)) as loop:
        loop.run_until_complete(scenario(Batcher(handle, **options)))
    return batches


async def one_after_another(batcher):
    assert [await batcher.submit(item) for item in "abc"] == ["A", "B", "C"]


async def b_during_a_and_c_after_it(batcher):
    """b comes at 10 ms, and c at 50 ms."""
    a = asyncio.ensure_future(batcher.submit("a"))
    await asyncio.sleep(0.01)
    b = asyncio.ensure_future(batcher.submit("b"))
    assert [await a, await batcher.submit("c"), await b] == ["A", "C", "B"]


def test_a_lone_sender_never_waits_for_company():
    assert batches_of(one_after_another, linger=True) == [(0, ["a"]), (50, ["b"]), (100, ["c"])]


@pytest.mark.parametrize(("quiet", "linger", "start"), [(1, 3600, 1050), (3600, 1, 1010)])
def test_once_items_overlap_a_batch_lingers_until_the_nearer_limit(
    monkeypatch, quiet, linger, start
):
    monkeypatch.setattr(batching, "_QUIET_SECONDS", quiet)
    monkeypatch.setattr(batching, "_LINGER_SECONDS", linger)
    assert batches_of(b_during_a_and_c_after_it, linger=True) == [(0, ["a"]), (start, ["b", "c"])]
    assert batches_of(b_during_a_and_c_after_it) == [(0, ["a"]), (50, ["b"]), (100, ["c"])]
