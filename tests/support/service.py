"""Drives a running stack from outside, as its users do."""

import json
import time
from contextlib import suppress
from uuid import uuid4

import httpx
import psycopg

from probewise.broker import EVENTS, RESULTS
from probewise.broker.clients import redis_client
from probewise.client import Client
from tests.support import samples
from tests.support.commands import run

ROW = {"age": 61, "colour": "red", "glucose": 131.5, "iron": 11.2, "scan": 2.9}
_TLS = httpx.create_ssl_context()  # each client would read all certificates anew


def until(condition, seconds=60):
    """The first truthy value of `condition`. The longer that takes, the less often it asks."""
    started = time.monotonic()
    while not (value := condition()):
        waited = time.monotonic() - started
        assert waited < seconds, "the condition never held"
        time.sleep(min(0.02 + waited / 4, 0.25))
    return value


def cloud_event(data, subject=None, *, type="probewise.result", id=None, source="lab"):
    event = {
        "specversion": "1.0",
        "id": id or str(uuid4()),
        "source": source,
        "type": type,
        "data": data,
    }
    return event | ({"subject": subject} if subject else {})


class Service:
    def __init__(self, stack):
        self.stack = stack
        self.http = self.http_as(stack.api_key)
        self.client = Client(stack.url, stack.api_key)
        self.redis = redis_client(stack.redis_url)
        self._database = None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for connection in filter(None, (self.http, self.client, self.redis, self._database)):
            connection.close()

    def http_as(self, key):
        return httpx.Client(
            base_url=self.stack.url,
            headers={"Authorization": f"Bearer {key}"},
            timeout=90,
            verify=_TLS,
        )

    def key(self, role, **limits):
        return self.post("/v1/keys", name=f"{role}-{uuid4().hex[:8]}", role=role, **limits)["key"]

    def command(self, *arguments, **options):
        return run(*arguments, environment=self.stack.environment, **options)

    def sql(self, statement, *parameters):
        """As the database's superuser."""
        cursor = self._fresh_session().execute(statement, parameters or None)
        return None if cursor.description is None else cursor.fetchall()

    def get(self, path, **params):
        return _checked(self.http.get(path, params=params))

    def post(self, path, /, **body):
        return _checked(self.http.post(path, json=body))

    def amend(self, problem, **changes):
        return _checked(self.http.patch(f"/v1/problems/{problem}", json=changes))

    def publish(self, problem, model=None, *, shadow=False, **options):
        path = self.stack.folder / f"{uuid4()}.probewise"
        (model or samples.trained("all")).save(path, **options)
        self.client.publish(problem, path, shadow=shadow)
        return problem

    def model(self, problem, version):
        return self.get(f"/v1/problems/{problem}/models")["items"][version - 1]

    def sign(self, problem, version, key, meaning="approved"):
        seen = {name: self.model(problem, version)[name] for name in ("sha256", "revision")}
        with self.http_as(key) as signer:
            path = f"/v1/problems/{problem}/models/{version}/signatures"
            return _checked(signer.post(path, json={"key": key, "meaning": meaning, **seen}))

    def open(self, problem, **body):
        return self.settled(self.post("/v1/cases", problem=problem, **body)["id"])

    def open_many(self, problem, references, values=lambda reference: {}):
        """In one go over the stream, which costs far less than a POST each."""
        with self.redis.pipeline() as pipeline:
            for reference in references:
                data = {"problem": problem, "reference": reference, "values": values(reference)}
                event = cloud_event(data, type="probewise.open")
                pipeline.xadd(RESULTS, {"event": json.dumps(event)})
            entries = pipeline.execute()
        count = "SELECT count(*) FROM case_references WHERE problem = %s AND reference = ANY(%s)"
        until(lambda: self.sql(count, problem, list(references)) == [(len(entries),)])

    def settled(self, case_id):
        case = self.get(f"/v1/cases/{case_id}", wait=60)
        assert case["status"] != "deciding"
        return case

    def all_settled(self, problem):
        until(
            lambda: not self.get("/v1/cases", problem=problem, status="deciding", limit=1)["items"]
        )

    def all_orders(self, problem):
        """The open ones, once no case is deciding."""
        self.all_settled(problem)
        return list(self.client.orders(problem=problem, limit=1000))

    def result(self, case, **body):
        self.post(f"/v1/cases/{case['id']}/results", **body)
        return self.settled(case["id"])

    def act(self, case, action, **body):
        self.post(f"/v1/cases/{case['id']}/{action}", **body)
        return self.settled(case["id"])

    def finish(self, case, row=ROW):
        while case["status"] == "waiting":
            order = open_orders(case)[0]
            case = self.result(case, values={name: row[name] for name in order["attributes"]})
        return case

    def history(self, case, *types):
        events = self.get(f"/v1/cases/{case['id']}/events")["items"]
        return [event for event in events if not types or event["type"] in types]

    def job(self, kind, **request):
        """Start a job, and return it once it has ended."""
        return self.ended(self.post("/v1/jobs", kind=kind, **request))

    def ended(self, job):
        path = f"/v1/jobs/{job['id']}"
        return until(lambda: (now := self.get(path, wait=30))["ended_at"] and now, 180)

    def archive(self, problem, **choice):
        job = self.job(
            "archive", problem=problem, **{"opened_before": "2999-01-01T00:00Z", **choice}
        )
        assert job["status"] == "done", job["error"]
        return job["result"]

    def held(self, **filters):
        return list(self.client.items("/v1/held", **filters))

    def send(self, event):
        """Add an entry to the results stream, and return its receipt."""
        fields = {"event": event if isinstance(event, str | bytes) else json.dumps(event)}
        return self.receipt(self.redis.xadd(RESULTS, fields))

    def receipt(self, entry):
        def receipts():
            found = (m for m in self._mentioning(entry) if m["type"] == "probewise.receipt")
            return [m["data"] for m in found if m["data"]["entry"] == entry.decode()]

        return until(receipts)[0]

    def stream(self, type=None, case=None):
        messages = self._mentioning((case["id"] if case else type or "").encode())
        return [
            m
            for m in messages
            if type in (None, m["type"]) and (case is None or m.get("subject") == case["id"])
        ]

    def _fresh_session(self):
        """Signing in costs more than most queries, so a sound connection is kept."""
        if self._database:
            with suppress(psycopg.OperationalError):
                self._database.execute("DISCARD ALL")
                return self._database
        url = self.stack.owner_database_url
        self._database = psycopg.connect(url, autocommit=True, prepare_threshold=None)
        return self._database

    def _mentioning(self, text):
        """Of the events stream, which grows too long to parse whole at each look."""
        bodies = (fields[b"event"] for _, fields in self.redis.xrange(EVENTS))
        return [json.loads(body) for body in bodies if text in body]


def open_orders(case):
    return [order for order in case["orders"] if order["status"] == "open"]


def _checked(response):
    assert response.is_success, response.text
    return response.json()
