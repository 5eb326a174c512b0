"""Shares the streams of results out among the workers, so that each has one reader at a time."""

from collections.abc import Sequence
from typing import cast

from redis import Redis

_LEASE_MS = 3000
# A reader asks for a stream of one that has at least two more. The holder hands it over itself,
# since only it knows that it is between two batches.
_SHARE = """
    local me, ms, count = ARGV[1], ARGV[2], #KEYS / 3
    local holders, held, mine = {}, {[me] = 0}, {}
    for i = 1, count do
        if i == 1 or redis.call('EXISTS', KEYS[i]) == 1 then
            holders[i] = redis.call('GET', KEYS[count + i]) or me
            held[holders[i]] = (held[holders[i]] or 0) + 1
        end
    end
    for i = 1, count do
        local holder, lease, request = holders[i], KEYS[count + i], KEYS[2 * count + i]
        if holder == me then
            local asker = held[me] > 1 and redis.call('GET', request)
            if asker and asker ~= me then
                redis.call('SET', lease, asker, 'PX', ms)
                redis.call('DEL', request)
                held[me] = held[me] - 1
            else
                redis.call('SET', lease, me, 'PX', ms)
                table.insert(mine, KEYS[i])
            end
        elseif holder and held[holder] > held[me] + 1 then
            redis.call('SET', request, me, 'PX', ms / 2)
            held[holder], held[me] = held[holder] - 1, held[me] + 1
        end
    end
    return mine
"""


class Leases:
    def __init__(self, redis: Redis, reader: str) -> None:
        self._share, self._reader = redis.register_script(_SHARE), reader

    def renew(self, streams: Sequence[str]) -> list[str]:
        """Return those of the streams that this reader may read for the next three seconds.

        The first stream always has a reader, and each other once a sender has added to it.
        """
        leases = [f"probewise:{kind}:{each}" for kind in ("lease", "asked") for each in streams]
        mine = self._share([*streams, *leases], [self._reader, _LEASE_MS])
        return [stream.decode() for stream in cast(list[bytes], mine)]
