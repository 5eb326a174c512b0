import json
import math
import os
import re
import shutil
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import httpx
import pytest
import yaml

from probewise.cli.stack.processes import Child, free_port
from tests.conftest import missing
from tests.support.metrics import samples
from tests.support.samples import clinic, records, trained, with_limit
from tests.support.service import ROW, until

pytestmark = pytest.mark.slow
DEPLOY = Path(__file__).parents[2] / "deploy"


def program(name):
    return shutil.which(name) or missing(name)


def test_every_api_gives_the_same_true_totals_also_after_one_has_died(service, problem):
    port = free_port()
    second = service.stack.service("api-2", "api", "--port", str(port))
    service.act(
        service.finish(service.open(problem, values={"scan": 3}), ROW), "outcome", label="well"
    )
    service.open(problem)
    service.post(
        "/v1/results", items=[{"problem": "<free text>", "reference": "secret", "values": ROW}]
    )
    second.wait_until(lambda: free_port(port) is None)
    seen = samples(
        httpx.get(f"http://127.0.0.1:{port}/metrics", headers=service.http.headers).text, problem
    )
    second.send(signal.SIGKILL)
    text = service.http.get(f"/v1/cases/{problem}") and service.http.get("/metrics").text
    assert samples(text, problem) == seen
    expected = {
        ("cases_opened_total",): 2,
        ("cases_finished_total", "sick"): 1,
        ("cases", "waiting"): 1,
        ("cases", "labelled"): 1,
        ("orders_total", "age"): 2,
        ("results_total", "final"): 5,
        ("spend_total", "fee", "blood"): 2.1,
        ("compared_spend", "every_test", "1"): 13.37,
        ("baseline_spend", "every_test", "1"): 13.37,  # the scan came with the case
        ("outcomes", "sick", "well"): 1,
        ("time_to_label_seconds_count",): 1,
    }
    assert {key: seen[key] for key in expected} == expected
    assert not re.search(rf"free text|secret|[0-9a-f]{{8}}-[0-9a-f]{{4}}|/cases/{problem}", text)
    if shutil.which("promtool"):
        assert (
            subprocess.run(["promtool", "check", "metrics"], input=text, text=True).returncode == 0
        )


def test_values_that_were_not_ordered_save_nothing(service, name):
    def against_every_test():
        seen = samples(service.http.get("/metrics").text, name)
        return [seen[each, "every_test", "1"] for each in ("compared_spend", "baseline_spend")]

    service.open(service.publish(name, trained("none")), values=ROW)
    assert against_every_test() == [0, 0]
    case = service.open(name, values={"glucose": 131.5})
    assert against_every_test() == [0, 36.1]  # age, colour, iron and scan; the blood was drawn
    service.result(case, attribute="scan", value=2.9)
    assert against_every_test() == [0, 6.1]


def test_drift_shows_a_shifted_instrument_and_not_the_policys_own_choosing(service, name):
    service.publish(name, trained("auto"))
    rows = {str(n): row for n, row in enumerate(records(clinic(400, seed=4)[0]))}
    service.open_many(name, rows, lambda n: {"age": rows[n]["age"] + 15} if int(n) < 100 else {})
    while orders := service.all_orders(name):
        service.client.post_results(
            {
                "order_id": o.id,
                "id": o.id,
                "values": {
                    o.test: rows[o.reference][o.test]
                    + (15 if o.test == "age" else type(rows[o.reference][o.test])())
                },
            }
            for o in orders
        )
    assert all(case.finished for case in service.client.cases(problem=name, limit=1000))
    drift = samples(service.http.get("/metrics").text, name)
    assert (
        drift["drift", "age"] > 0.3 > 0.15 > max(drift["drift", "glucose"], drift["drift", "scan"])
    )


def test_logs_are_json_and_carry_the_case_id(service, problem):
    case = service.finish(service.open(problem))
    logs = list((service.stack.folder / "logs").glob("worker-*.log"))
    (line,) = until(
        lambda: [
            line for log in logs for line in log.read_text().splitlines() if case["id"] in line
        ]
    )
    assert (
        json.loads(line).items()
        >= {"event": "label", "case_id": case["id"], "level": "info"}.items()
    )


def test_the_alert_rules_pass_their_unit_tests():
    done = subprocess.run(
        [program("promtool"), "test", "rules", "alerts.test.yml"],
        cwd=DEPLOY / "prometheus",
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr


def test_a_real_prometheus_gets_data_for_every_query_of_the_dashboard(service, name, tmp_path):
    config = yaml.safe_load((DEPLOY / "prometheus/prometheus.yml").read_text())
    config |= {
        "global": {"scrape_interval": "3s"},
        "rule_files": [str(DEPLOY / "prometheus/alerts.yml")],
    }
    del config["alerting"]
    config["scrape_configs"][0] |= {
        "authorization": {"credentials": service.key("metrics")},
        "static_configs": [{"targets": [service.stack.url.removeprefix("http://")]}],
    }
    (tmp_path / "prometheus.yml").write_text(yaml.safe_dump(config))
    address = f"127.0.0.1:{free_port()}"
    options = [
        f"--config.file={tmp_path}/prometheus.yml",
        f"--storage.tsdb.path={tmp_path}/data",
        f"--web.listen-address={address}",
    ]
    prometheus = Child(
        "prometheus", [program("prometheus"), *options], tmp_path / "log", os.environ
    )
    panels = json.loads((DEPLOY / "grafana/dashboards/probewise.json").read_text())["panels"]
    empty = {
        re.sub(r"\$__\w+", "1m", t["expr"]).replace("$problem", name)
        for panel in panels
        for t in panel["targets"]
    }
    service.publish(name, with_limit())

    def all_answered():
        service.client.run(name, None, ROW.get)
        for query in list(empty):
            with suppress(httpx.HTTPError):
                found = http.get("/api/v1/query", params={"query": query}).raise_for_status().json()
                if any(
                    math.isfinite(float(series["value"][1])) for series in found["data"]["result"]
                ):
                    empty.remove(query)
        return not empty

    prometheus.start()
    try:
        with httpx.Client(base_url=f"http://{address}") as http, suppress(AssertionError):
            until(all_answered)
    finally:
        prometheus.reap(0)
    assert empty == set()
