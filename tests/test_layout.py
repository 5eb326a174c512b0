import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


def test_probewise_stays_a_namespace_package():
    parts = list(ROOT.glob("*/probewise"))
    assert len(parts) == 4
    assert not [part for part in parts if (part / "__init__.py").exists()]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("module", "heavy"),
    [
        ("probewise.client", {"sklearn", "celery", "numpy", "sqlalchemy"}),
        ("probewise.station", {"sklearn", "celery", "pandas", "sqlalchemy", "fastapi"}),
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
