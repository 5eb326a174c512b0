import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from probewise.cases.releases import SOFTWARE

ROOT = Path(__file__).parent.parent
WHOLE = tomllib.loads((ROOT / "pyproject.toml").read_text())
STATION = tomllib.loads((ROOT / "deploy/station/pyproject.toml").read_text())


def test_probewise_stays_a_namespace_package():
    parts = list(ROOT.glob("*/probewise"))
    assert len(parts) == 4
    assert not [part for part in parts if (part / "__init__.py").exists()]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("module", "heavy"),
    [
        ("probewise.client", {"sklearn", "celery", "numpy", "sqlalchemy"}),
        ("probewise.station", {"sklearn", "scipy", "celery", "pandas", "sqlalchemy", "fastapi"}),
        ("probewise.cli.main", {"sklearn", "celery", "numpy", "sqlalchemy", "fastapi"}),
        ("probewise.worker.app", {"sklearn", "pandas", "fastapi"}),
        ("probewise.api.app", {"sklearn", "pandas", "matplotlib", "probewise.worker"}),
    ],
)
def test_heavy_libraries_load_only_where_they_are_used(module, heavy):
    loaded = subprocess.check_output(
        [sys.executable, "-c", f"import sys, {module}; print(*sys.modules)"], text=True
    )
    assert not heavy & set(loaded.split())


def test_decisions_name_the_release_that_is_built():
    assert WHOLE["project"]["version"] == SOFTWARE


def test_the_station_wheel_asks_for_the_same_versions_as_the_whole():
    assert set(STATION["project"]["dependencies"]) < set(WHOLE["project"]["dependencies"])


def test_the_station_wheel_uses_nothing_that_only_unix_has():
    shipped = STATION["tool"]["hatch"]["build"]["targets"]["wheel"]["force-include"]
    parts = [ROOT / "deploy/station" / part for part in shipped]
    files = [file for part in parts for file in ([part] if part.is_file() else part.rglob("*.py"))]
    unix = re.compile(
        r"(import|from) (fcntl|grp|pwd|resource|termios)\b|os\.(fork|gete?uid|register_at_fork)"
        r"|signal\.(SIGALRM|setitimer)"
    )
    assert len(files) > 100
    assert [file.name for file in files if unix.search(file.read_text())] == []
