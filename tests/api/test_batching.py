import asyncio
from threading import Event

import pytest

from probewise.api import batching
from probewise.api.batching import Batcher


def batches_of(scenario, **options):
    batches, may_end = [], Event()

    def handle(items):
        batches.append(items)
        may_end.wait(30)
        return [item.upper() for item in items]

    async def run():
        await asyncio.wait_for(scenario(Batcher(handle, **options), batches, may_end), 30)

    asyncio.run(run())
    return batches


async def one_after_another(batcher, batches, may_end):
    may_end.set()
    assert [await batcher.submit(item) for item in "abc"] == ["A", "B", "C"]


async def b_during_a_and_c_after_it(batcher, batches, may_end):
    a = asyncio.ensure_future(batcher.submit("a"))
    while not batches:
        await asyncio.sleep(0)
    b = asyncio.ensure_future(batcher.submit("b"))
    await asyncio.sleep(0)
    may_end.set()
    assert [await a, await batcher.submit("c"), await b] == ["A", "C", "B"]


def test_a_lone_sender_never_waits_for_company(monkeypatch):
    monkeypatch.setattr(batching, "_QUIET_SECONDS", 3600)
    monkeypatch.setattr(batching, "_LINGER_SECONDS", 3600)
    assert batches_of(one_after_another, linger=True) == [["a"], ["b"], ["c"]]


@pytest.mark.parametrize(("quiet", "linger"), [(1, 3600), (3600, 1)])
def test_once_items_overlap_a_batch_lingers_until_the_nearer_limit(monkeypatch, quiet, linger):
    monkeypatch.setattr(batching, "_QUIET_SECONDS", quiet)
    monkeypatch.setattr(batching, "_LINGER_SECONDS", linger)
    assert batches_of(b_during_a_and_c_after_it, linger=True) == [["a"], ["b", "c"]]
    assert batches_of(b_during_a_and_c_after_it) == [["a"], ["b"], ["c"]]
