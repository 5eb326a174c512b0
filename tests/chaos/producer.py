"""A lab that opens cases and answers orders, and keeps its own ledger of what was acknowledged."""

import json
import random
import threading
import time
from queue import Empty, Queue

from redis import RedisError

from probewise.broker import EVENTS, RESULTS
from probewise.client import Client
from probewise.errors import ConflictError, UnavailableError
from tests.support.samples import clinic, records
from tests.support.service import cloud_event

X, y = clinic(500, seed=3, blanks=0.05)
ROWS = records(X)
PROBLEM = "clinic"
_ENDINGS = ("probewise.label", "probewise.referral")
_IN_FLIGHT = 80
_AT_ONCE, _EACH_SECOND = 1000, 12  # cases, so that a long campaign's store fits its disk


class Producer:
    """It has one duty: if Redis may have lost data, resend what has no receipt."""

    def __init__(self, service, seed):
        self._service, self._random = service, random.Random(seed)
        self.opening, self._began, self._server = True, time.monotonic(), None
        self.opened, self.finished, self.announced, self.acknowledged = 0, set(), set(), set()
        self._unreceipted, self._bench, self._calls = {}, [], Queue()
        self._stopping = threading.Event()
        self._threads = [
            threading.Thread(target=work, daemon=True) for work in (self._stream, self._http)
        ]

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self._stopping.set()
        for thread in self._threads:
            thread.join(30)

    @property
    def idle(self):
        return (
            len(self.finished) == self.opened
            and not self._unreceipted
            and not self._calls.unfinished_tasks
        )

    def _stream(self):
        redis, position, due = self._service.redis, "0", []
        while not self._stopping.is_set():
            try:
                # A failover has ended once the old primary is the new one's replica.
                about = redis.info("server") | redis.info("replication")
                if (server := (about["run_id"], about["connected_slaves"])) != self._server:
                    self._server = server
                    due += self._unreceipted.values()
                due += self._new_work()
                while due:
                    redis.xadd(RESULTS, {"event": due[-1]})
                    due.pop()
                for _, entries in redis.xread({EVENTS: position}, block=30):
                    position = entries[-1][0]
                    for _, fields in entries:
                        self._take(json.loads(fields[b"event"]))
            except RedisError:
                time.sleep(0.05)

    def _take(self, message):
        data, is_new = message["data"], message["id"] not in self.announced
        self.announced |= {message["id"], f"{data['case_id']}.{data['sequence']}"}
        if message["type"] == "probewise.receipt":
            if self._unreceipted.pop(data["id"], None) and data["id"].startswith("result"):
                self.acknowledged.add(data["id"])
        elif data["problem"] == PROBLEM and message["type"] in _ENDINGS:
            self.finished.add(data["reference"])
        elif data["problem"] == PROBLEM and message["type"] == "probewise.order" and is_new:
            value = ROWS[int(data["reference"]) % len(ROWS)][data["test"]]
            self._bench.append(
                {
                    "case_id": data["case_id"],
                    "id": f"result-{message['id']}",
                    "values": {data["test"]: value},
                }
            )

    def _new_work(self):
        """Entries for the stream. Some go twice, some by HTTP, and all out of order."""
        chance, work = self._random.random, []
        most = _AT_ONCE + _EACH_SECOND * (time.monotonic() - self._began)
        for _ in range(2):
            if self.opening and self.opened < min(len(self.finished) + _IN_FLIGHT, most):
                work.append(
                    (
                        f"open-{self.opened}",
                        "open",
                        {"problem": PROBLEM, "reference": str(self.opened)},
                    )
                )
                self.opened += 1
        self._random.shuffle(self._bench)
        for _ in range((len(self._bench) + 1) // 2):
            result = self._bench.pop()
            work.append((result["id"], "result", result))
        entries = []
        for id, kind, data in work:
            if chance() < 0.15:
                self._calls.put((kind, data))
                continue
            self._unreceipted[id] = json.dumps(cloud_event(data, type=f"probewise.{kind}", id=id))
            entries += [self._unreceipted[id]] * (1 + (chance() < 0.1))
            if chance() < 0.02:
                entries.append(self._unreceipted[id][:-9])
        return entries

    def _http(self):
        with Client(self._service.stack.url, self._service.stack.api_key, retries=0) as client:
            while not self._stopping.is_set():
                try:
                    kind, data = self._calls.get(timeout=0.1)
                except Empty:
                    continue
                try:
                    if kind == "open":
                        client.open_case(**data)
                    else:
                        client.post_result(**data)
                        self.acknowledged.add(data["id"])
                except ConflictError:
                    assert kind == "open"  # an earlier attempt got through
                except UnavailableError:
                    time.sleep(0.1)
                    self._calls.put((kind, data))
                self._calls.task_done()
