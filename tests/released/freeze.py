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
from probewise.cli.stack.programs import postgres_folder
from probewise.learn import AcquisitionClassifier, Auto, evaluate
from probewise.learn.policies import POLICIES
from tests.conftest import own_service
from tests.samples import ERROR_COSTS, PRICES, clinic, records
from tests.service.driver import ROW, cloud_event, until

EXAMPLES = Path(__file__).parents[2] / "docs/examples"


def freeze_models(folder):
    """Every policy on a table with blanks, and the default one under every kind of term."""
    X, y = clinic(160, blanks=0.08)
    models = {
        policy: AcquisitionClassifier(PRICES, ERROR_COSTS, policy, random_state=0).fit(X, y)
        for policy in POLICIES
    }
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
    (folder / "models").mkdir()
    for name, model in models.items():
        figures = evaluate(model, X, y, policies=["auto", "all"]) if name == "auto" else None
        model.save(folder / f"models/{name}.probewise", evaluation=figures)
        lines = [
            json.dumps({"values": case, **replayed_fields(model.decide(case))}) for case in cases
        ]
        (folder / f"models/{name}.jsonl").write_text("\n".join(lines) + "\n")


def freeze_store(folder):
    with own_service() as service:
        service.client.publish("clinic", folder / "models/auto.probewise")
        service.client.publish("terms", folder / "models/auto-with-terms.probewise")
        service.key("auditor")
        _run_cases(service)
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
