"""Writes what users can store with a release, for the tests that every later release must pass.

Run it once, on the commit that is released: `python -m tests.released.freeze`. It needs `pg_dump`.
The folder that it writes is never changed afterwards.
"""

import gzip
import json
import shutil
import subprocess
import warnings
from importlib.metadata import version
from pathlib import Path

import numpy as np

from probewise.cases.decisions import replayed_fields
from probewise.cli.stack.processes import free_port
from probewise.cli.stack.programs import postgres_folder
from probewise.learn import AcquisitionClassifier, Auto, evaluate
from probewise.policies.registry import POLICIES
from probewise.station import Station
from tests.conftest import own_service
from tests.support.samples import (
    ERROR_COSTS,
    GOOD_UNIT,
    PRICES,
    clinic,
    estimator,
    fit_line,
    records,
    with_limit,
)
from tests.support.service import ROW, cloud_event, until

EXAMPLES = Path(__file__).parents[2] / "docs/examples"


def freeze_models(folder):
    """Every policy on a table with blanks, and the default one under every kind of term."""
    X, y = clinic(160, blanks=0.08)
    models = {policy: estimator(policy).fit(X, y) for policy in POLICIES}
    models["with-miss-limit"] = with_limit()
    blend = AcquisitionClassifier(PRICES, ERROR_COSTS, Auto("blend"), random_state=0).fit(X, y)
    models |= {"auto-blend": blend, "auto-blend-in-rounds": blend.amend(round_cost=6, max_rounds=2)}
    models["auto-in-rounds"] = models["auto"].amend(round_cost=6, max_rounds=2)
    with_terms = AcquisitionClassifier(problem=folder / "problem.toml", random_state=0)
    models["auto-with-terms"] = with_terms.fit(X.replace("jaune pâle", "yellow"), y)
    rng = np.random.default_rng(0)
    cases = [
        {str(name): row[name] for name in rng.permutation(X.columns)[: number % 6]}
        for number, row in enumerate(records(clinic(22, seed=1, blanks=0.1)[0]))
    ]
    cases += [{"glucose": "<70", "colour": "mauve"}, {"iron": 1.5, "colour": "red"}]
    cases += [ROW | {"glucose": 26123002}, ROW | {"scan": None}]
    units = [{}, {"ripple": 60}, {"ripple": None}, GOOD_UNIT, GOOD_UNIT | {"ripple": -900}]
    (folder / "models").mkdir()
    for name, model in models.items():
        figures = evaluate(model, X, y, policies=["auto", "all"]) if name == "auto" else None
        _freeze_model(folder / f"models/{name}.probewise", model, cases, figures)
    _freeze_model(folder / "models/line.probewise", fit_line(), units)


def _freeze_model(path, model, cases, figures=None):
    model.save(path, evaluation=figures)
    lines = [json.dumps({"values": case, **replayed_fields(model.decide(case))}) for case in cases]
    path.with_suffix(".jsonl").write_text("\n".join(lines) + "\n")


def freeze_store(folder):
    with own_service() as service:
        service.client.publish("clinic", folder / "models/auto.probewise")
        service.client.publish("terms", folder / "models/auto-with-terms.probewise")
        for problem, model in (("blend", "auto-blend"), ("limited", "with-miss-limit")):
            service.client.publish(problem, folder / f"models/{model}.probewise")
        service.client.publish("line", folder / "models/line.probewise")
        service.key("auditor")
        _run_cases(service)
        _run_doubtful_cases(service)
        _run_line(service, folder / "spool")
        until(lambda: not service.sql("SELECT 1 FROM unsealed"))
        exported = service.command("audit", "export", "--out", folder / "bundle", "--csv")
        assert exported.returncode == 0, exported.stderr
        (folder / "bundle").chmod(0o755)
        answers = {
            "public_key": service.stack.public_key,
            "checkpoint": service.get("/v1/checkpoints/latest"),
            "cases": [
                {"case": service.settled(case["id"]), "events": service.history(case)}
                for case in service.get("/v1/cases")["items"]
            ],
            "held": service.held(),
            "spend": service.get("/v1/spend")["items"],
            "savings": service.get("/v1/problems/clinic/savings")["items"],
        }
        (folder / "answers.json").write_text(json.dumps(answers) + "\n")
        (folder / "database.sql.gz").write_bytes(gzip.compress(_dump(service), mtime=0))


def _run_cases(service):
    service.open("clinic", reference="waiting", values={"age": 58})
    labelled = service.finish(service.open("clinic", reference="labelled"))
    labelled = service.result(labelled, attribute="glucose", value="<140", status="corrected")
    service.act(labelled, "outcome", label="sick")
    service.finish(service.open("clinic", reference="unobtainable"), ROW | {"glucose": None})
    service.act(service.open("clinic", reference="cancelled"), "cancel", reason="tube broken")
    service.act(service.open("clinic", reference="by hand"), "label", label="well", reason="seen")
    service.amend("clinic", prices={"scan": "25.00"}, fully_tested_share=1)
    service.act(service.finish(service.open("clinic", reference="sample")), "outcome", label="sick")
    service.open("terms", reference="hard limit", values={"iron": 1.5, "colour": "red"})
    service.amend("terms", mode="refer-everything")
    service.open("terms", reference="referred", values={"colour": "green"})
    early = {"problem": "clinic", "reference": "not opened", "attribute": "iron", "value": 9.5}
    service.send(cloud_event(early))
    service.send(cloud_event(early | {"reference": "waiting", "value": "high"}))


def _run_doubtful_cases(service):
    """Histories on which one release's rules are most likely to differ from another's."""
    for problem in ("blend", "limited"):
        rows = {
            "ordinary": ROW,
            "barcode": ROW | {"glucose": 26123002, "iron": 26123003},
            "no scan": {"age": 52, "colour": "red", "glucose": 110, "iron": 13.5, "scan": None},
        }
        for name, row in rows.items():
            case = service.finish(service.open(problem, reference=f"{problem}, {name}"), row)
            service.act(case, "outcome", label="sick")
    withdrawn = service.finish(service.open("blend", reference="cancelled with a label"))
    service.act(withdrawn, "cancel", reason="wrong patient")
    ahead = service.open("blend", reference="dated in the future")
    service.result(ahead, attribute="scan", value=2.9, observed_at="2099-01-01T00:00:00Z")
    service.result(ahead, attribute="scan", value=-1.0, observed_at="2020-01-01T00:00:00Z")
    service.amend("blend", unavailable=["scan"])
    service.finish(service.open("blend", reference="scan is down"), ROW | {"glucose": 105})


def _run_line(service, spool):
    """Units that were reported, and a spool of units that were not."""

    def run_units(station, prefix):
        for number in range(8):
            station.run(f"{prefix}-{number}", GOOD_UNIT.get)
        station.run(f"{prefix}-failed", (GOOD_UNIT | {"ripple": 60}).get)
        station.run(f"{prefix}-no-reading", (GOOD_UNIT | {"ripple": None}).get)
        for number in range(4):
            station.run(f"{prefix}-far-{number}", (GOOD_UNIT | {"ripple": -900}).get)
        with station.start(f"{prefix}-given-up") as unit:
            unit.record(20)

    service.amend("line", fully_tested_share=0.4)
    options = {"api_key": service.stack.api_key, "name": "bench", "spool": spool}
    with Station("line", service.stack.url, **options) as station:
        run_units(station, "sent")
        station.start("sent-0").cancel("a retest that was given up")
    until(lambda: not list(service.client.cases(problem="line", status="deciding")))
    with Station("line", f"http://127.0.0.1:{free_port()}", **options) as station:
        run_units(station, "spooled")
    for lock in spool.rglob("*.lock"):
        lock.unlink()


def _dump(service):
    """Plain SQL that needs no psql. The workers' rows would name the machine."""
    options = ["--inserts", "--exclude-table-data=workers", service.stack.owner_database_url]
    dump = subprocess.check_output([postgres_folder(None) / "pg_dump", *options])
    return b"\n".join(line for line in dump.split(b"\n") if not line.startswith(b"\\"))


def main():
    folder = Path(__file__).parent / version("probewise")
    folder.mkdir()
    shutil.copy(EXAMPLES / "problem.toml", folder)
    with warnings.catch_warnings(action="ignore"):
        freeze_models(folder)
    freeze_store(folder)


if __name__ == "__main__":
    main()
