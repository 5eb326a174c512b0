"""A killed worker's temporary files do not outlive the next worker's start."""

import subprocess
import sys
from pathlib import Path

from probewise.worker.jobs.folders import RunnerFolder, remove_abandoned

ABANDON = """
import os, pathlib
from probewise.worker.jobs.folders import RunnerFolder
pathlib.Path(RunnerFolder().path, "events.jsonl").write_text("a history")
os.kill(os.getpid(), 9)
"""


def test_only_the_folder_of_a_killed_worker_is_removed(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    in_use, other = RunnerFolder(), tmp_path / "other"
    other.mkdir()
    (tmp_path / "probewise-job-link").symlink_to(other)
    kept = {Path(in_use.path, "events.jsonl"), other / "events.jsonl"}
    for path in kept:
        path.write_text("a history")
    subprocess.run([sys.executable, "-c", ABANDON], check=False)
    assert len(set(tmp_path.glob("probewise-job-????????/events.jsonl")) - kept) == 1
    remove_abandoned()
    assert {path.resolve() for path in tmp_path.glob("*/events.jsonl")} == kept
    in_use.remove()
    assert not Path(in_use.path).exists()
