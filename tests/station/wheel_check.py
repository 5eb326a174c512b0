"""A station that has only the wheel probewise-station. `.ci/station` installs it, and runs this."""

import json
import os
import subprocess

from probewise.policies.registry import POLICIES
from tests.support.samples import Blend, clinic, records, trained, with_limit, work_up

STATION = """
import json, sys
from probewise.learn import Policy, register_policy
from probewise.station import Station

try:
    from probewise.learn import read_table
except ImportError as error:
    assert "needs the whole of probewise" in str(error)

problems, rows = json.load(sys.stdin)
labels = {}
for problem in problems:
    with Station(problem, spool="spool") as station:
        labels[problem] = [station.run(None, row.get).label for row in rows]
        assert station.flush()
print(json.dumps(labels))
"""


def test_every_policy_decides_as_the_library_does_and_its_reports_replay(service, tmp_path):
    models = {name: trained(name) for name in POLICIES}
    models |= {"blend": trained(Blend()), "max-miss": with_limit()}
    for name, model in models.items():
        service.publish(name, model)
    rows = records(clinic(8, seed=1)[0])
    done = subprocess.run(
        [os.environ["STATION_PYTHON"], "-I", "-c", STATION],
        input=json.dumps([list(models), rows]),
        env=os.environ | service.stack.environment,
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert json.loads(done.stdout) == {
        name: [work_up(model, row)[1].label for row in rows] for name, model in models.items()
    }
    reported = {name: len(list(service.client.cases(problem=name))) for name in models}
    assert reported == dict.fromkeys(models, len(rows))
