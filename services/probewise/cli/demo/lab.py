"""A simulated lab that reads orders from one stream and answers, out of order, on the other."""

import heapq
import json
import random
import time
from collections.abc import Callable, Mapping
from typing import Any

from redis import Redis

from probewise.broker import EVENTS, RESULTS


class Lab:
    def __init__(
        self, redis: Redis, sample: Callable[[str], Mapping[str, Any] | None], longest_delay: float
    ) -> None:
        """Set up a lab that answers the orders on the stream.

        `sample` gives the true values for a reference, or None if it is not the lab's.
        """
        self._redis, self._sample, self._longest_delay = redis, sample, longest_delay
        self._position = (
            redis.xinfo_stream(EVENTS)["last-generated-id"] if redis.exists(EVENTS) else 0
        )
        self._bench: list[tuple[float, str, str]] = []
        self._random = random.Random(0)

    def work(self) -> list[dict[str, Any]]:
        """Send the results that are due, take in new orders, and return the other messages."""
        while self._bench and self._bench[0][0] <= time.monotonic():
            self._redis.xadd(RESULTS, {"event": heapq.heappop(self._bench)[2]})
        others = []
        streams: Any = self._redis.xread({EVENTS: self._position}, block=20)
        for self._position, fields in streams[0][1] if streams else ():
            message = json.loads(fields[b"event"])
            sample = self._sample(message["data"]["reference"])
            if message["type"] == "probewise.order" and sample:
                due = time.monotonic() + self._random.uniform(0, self._longest_delay)
                heapq.heappush(self._bench, (due, message["id"], self._answer(message, sample)))
            else:
                others.append(message)
        return others

    def _answer(self, order: dict[str, Any], sample: Mapping[str, Any]) -> str:
        values = {name: sample[name] for name in order["data"]["attributes"]}
        envelope = {"specversion": "1.0", "type": "probewise.result", "source": "simulated-lab"}
        data = {"values": values, "order_id": order["id"]}
        return json.dumps(
            {**envelope, "id": order["id"], "subject": order["subject"], "data": data}
        )
