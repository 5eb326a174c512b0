"""Runs the `bash` and `python` examples of each page, in order, on a real stack."""

import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from probewise.config.caps import Caps
from probewise.config.settings import Settings
from tests.conftest import missing, own_service

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLE = re.compile(r"^```(bash|python)\n(.*?)^```", re.M | re.S)


@pytest.fixture(scope="module")
def environment():
    with own_service() as service:
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        yield os.environ | service.stack.environment | {"PATH": path}


@pytest.mark.parametrize(
    "page", [p for p in PAGES if EXAMPLE.search(p.read_text())], ids=lambda page: page.name
)
def test_the_examples_work(page, environment, tmp_path):
    shutil.copytree(ROOT / "docs/examples", tmp_path, dirs_exist_ok=True)
    if "curl" in page.read_text() and not shutil.which("curl"):
        missing("curl")
    examples = EXAMPLE.findall(page.read_text())
    for language, command in (
        ("python", [sys.executable, "-c"]),
        ("bash", ["bash", "-euo", "pipefail", "-c"]),
    ):
        program = "".join(text for kind, text in examples if kind == language)
        done = subprocess.run(
            [*command, program], cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_page_on_events_is_the_one_that_make_docs_writes():
    page = runpy.run_path(ROOT / "docs/write_events.py")["page"]()
    assert (ROOT / "docs/events.md").read_text() == page


def test_every_setting_is_documented():
    text = (ROOT / "docs/operations.md").read_text()
    assert [
        name
        for name in [*Settings.model_fields, *Caps.model_fields]
        if f"`{name.upper()}`" not in text
    ] == []
