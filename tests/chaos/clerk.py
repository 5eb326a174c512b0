"""Keeps jobs going beside a campaign, and checks that each ends as it does without faults."""

import random
import threading
import time
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from probewise.client import Client
from probewise.errors import UnavailableError
from tests.support.samples import clinic, records, trained

PROBLEM, _CASES = "studied", 120
_STEADY = (
    {"kind": "compare", "problem": PROBLEM, "version": 1},
    {"kind": "training-table", "problem": PROBLEM},
    {"kind": "retrain", "problem": PROBLEM, "policy": "svm-linear"},
)
# A job that is struck five times gives up, and one cannot write to a full disk. Both say so.
_EXCUSES = ("its worker died 5 times", "No space left on device")


class Clerk:
    def __init__(self, service, seed):
        self._service, self._random = service, random.Random(seed)
        self.working, self.ended = True, []
        self._open, self._stopping = {}, threading.Event()
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._is_between_rounds = False

    def __enter__(self):
        service, (X, y) = self._service, clinic(_CASES, seed=8)
        rows = records(X)
        service.publish(PROBLEM, trained("auto"))
        service.publish(PROBLEM, trained("all"))
        service.open_many(PROBLEM, list(map(str, range(_CASES))), lambda n: rows[int(n)])
        told = [{"problem": PROBLEM, "reference": str(n), "label": y[n]} for n in range(_CASES)]
        service.client.post_outcomes(told)
        service.all_settled(PROBLEM)
        self._expected = {each["kind"]: service.job(**each)["result"] for each in _STEADY}
        assert self._expected["training-table"] == {"cases": _CASES}
        assert self._expected["retrain"]["cases"] == _CASES
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stopping.set()
        self._thread.join(30)

    @property
    def idle(self):
        return self._is_between_rounds and not self._open

    def summary(self):
        done = [job for job in self.ended if job["status"] == "done"]
        moved = Counter()
        for job in done:
            moved[job["kind"]] += job["result"].get("cases", 0)
        return (
            f"{len(done)} jobs done and {len(self.ended) - len(done)} given up; "
            f"{moved['archive']} cases archived and {moved['bring-back']} brought back"
        )

    def violations(self):
        yield from (f"the {kind} job {id} never ended" for id, kind in self._open.items())
        for job in self.ended:
            expected = self._expected.get(job["kind"], job["result"])
            if job["status"] == "done" and job["result"] != expected:
                yield f"the {job['kind']} job {job['id']} gave {job['result']}"
            elif job["error"] and not any(each in job["error"]["detail"] for each in _EXCUSES):
                yield f"the {job['kind']} job {job['id']} failed: {job['error']['detail']}"

    def _work(self):
        stack = self._service.stack
        with Client(stack.url, stack.api_key, retries=0) as client:
            while not self._stopping.wait(0.5):
                self._is_between_rounds = False
                with suppress(UnavailableError):
                    for id in [*self._open]:
                        if (job := client.request("GET", f"/v1/jobs/{id}"))["ended_at"]:
                            self.ended.append(job)
                            del self._open[id]
                    if self.working and len(self._open) < 2:
                        job = client.request("POST", "/v1/jobs", self._next_request())
                        self._open[job["id"]] = job["kind"]
                self._is_between_rounds = True
                time.sleep(0.5)

    def _next_request(self):
        now, draw = datetime.now(UTC), self._random.random()
        if "archive" not in self._open.values() and (draw < 0.4 or not self.ended):
            return {"kind": "archive", "opened_before": now}
        if draw < 0.55:
            start = now - timedelta(seconds=self._random.uniform(20, 120))
            end = start + timedelta(seconds=5)
            return {"kind": "bring-back", "opened_from": start, "opened_before": end}
        return self._random.choice(_STEADY)
