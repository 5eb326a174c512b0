"""Runs the `bash` and `python` examples of each page, in order, on one real stack.

A `text` block is what the page's examples print, with … for any part that is left out. Blocks in
other languages, such as `sh`, are not run. `make docs` checks the links.
"""

import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from functools import cache
from itertools import groupby
from pathlib import Path

import pytest
import yaml

from probewise.config.caps import Caps
from probewise.config.settings import Settings
from tests.conftest import missing, own_service

ROOT = Path(__file__).parent.parent
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.rglob("*.md"))]
EXAMPLE = re.compile(r"^```(bash|python)\n(.*?)^```", re.M | re.S)
OUTPUT = re.compile(r"^```text\n(.*?)^```", re.M | re.S)
# A page that links here goes on with the README's model and problem, and trains none of its own.
QUICK_START = "README.md#run-cases"


def name_of(page):
    return str(page.relative_to(ROOT))


def script_of(text):
    """One shell script. Python blocks that follow one another are one program in it."""
    parts = []
    for language, blocks in groupby(EXAMPLE.findall(text), key=lambda block: block[0]):
        code = "".join(code for _, code in blocks)
        parts.append(code if language == "bash" else f"python -c {shlex.quote(code)}\n")
    return "".join(parts)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Runs a page's examples, once, and returns the finished process."""
    folder = tmp_path_factory.mktemp("examples")
    shutil.copytree(DOCS / "examples", folder, dirs_exist_ok=True)
    with own_service() as service:
        postgres = Path(service.stack.children["postgres"].command[0]).parent
        path = os.pathsep.join(
            map(str, [Path(sys.executable).parent, postgres, os.environ["PATH"]])
        )
        environment = os.environ | service.stack.environment | {"PATH": path}
        environment["OWNER_DATABASE_URL"] = service.stack.owner_database_url

        @cache
        def run_page(page):
            command = ["bash", "-euo", "pipefail", "-c", script_of(page.read_text())]
            return subprocess.run(
                command, cwd=folder, env=environment, capture_output=True, text=True
            )

        yield run_page


@pytest.mark.slow
@pytest.mark.parametrize("page", [p for p in PAGES if EXAMPLE.search(p.read_text())], ids=name_of)
def test_the_examples_work_and_print_what_the_page_says(page, run):
    text = page.read_text()
    if not shutil.which("curl"):
        missing("curl")
    if QUICK_START in text:
        run(ROOT / "README.md")
    done = run(page)
    assert done.returncode == 0, done.stdout + done.stderr
    printed = " ".join(done.stdout.split())
    for shown in "…".join(OUTPUT.findall(text)).split("…"):
        assert " ".join(shown.split()) in printed, done.stdout


@pytest.mark.parametrize("writer", ["write_commands.py", "write_events.py"])
def test_a_generated_page_is_the_one_that_make_docs_writes(writer):
    module = runpy.run_path(DOCS / writer)
    assert module["PATH"].read_text() == module["page"]()


def test_every_setting_is_documented():
    text = (DOCS / "reference/settings.md").read_text()
    assert [
        name
        for name in [*Settings.model_fields, *Caps.model_fields]
        if f"`{name.upper()}`" not in text
    ] == []


def test_the_operators_guide_has_a_section_for_every_alert():
    groups = yaml.safe_load((ROOT / "deploy/prometheus/alerts.yml").read_text())["groups"]
    alerts = {rule["alert"] for group in groups for rule in group["rules"]}
    guide = (DOCS / "guides/operator.md").read_text()
    assert set(re.findall(r"^### `(Probewise\w+)`$", guide, re.M)) == alerts
