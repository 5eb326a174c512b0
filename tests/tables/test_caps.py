"""Small files that stand for huge tables. Each is read in a process with little memory."""

import gzip
import os
import subprocess
import sys
import zipfile

import openpyxl
import pytest

from probewise.tables.grid import read_grid

READ = """
import resource, sys
from pathlib import Path
from probewise.errors import LimitError
from probewise.tables.grid import read_grid

resource.setrlimit(resource.RLIMIT_DATA, (400_000_000,) * 2)
for path in sys.argv[1:]:
    try:
        read_grid(Path(path))
    except LimitError as error:
        print(error)
"""


def workbook(path, *strays):
    book = openpyxl.Workbook()
    book.active.title = "cases"
    for row in (["age", "label"], [61, "sick"]):
        book.active.append(row)
    notes = book.create_sheet("notes")
    for cell in strays:
        notes[cell] = "x"
    book.save(path)
    return path


def refusals(*paths, **limits):
    environment = os.environ | {"OMP_NUM_THREADS": "1", **limits}
    command = [sys.executable, "-c", READ, *paths]
    done = subprocess.run(command, capture_output=True, text=True, env=environment, check=True)
    return done.stdout.splitlines()


@pytest.mark.slow
def test_a_stray_cell_is_refused_with_its_sheet_and_another_sheet_can_be_named(tmp_path):
    strays = [("A1", "BZ1048576"), ("XFD1048576",), ("A1", "F1048576"), ("A1", "XFD1048576")]
    paths = [workbook(tmp_path / f"{n}.xlsx", *cells) for n, cells in enumerate(strays)]
    assert ["'notes'" in line and "Ctrl+End" in line for line in refusals(*paths)] == [True] * 4
    assert list(read_grid(paths[0], sheet="cases").rows) == [(2, [61, "sick"])]


@pytest.mark.parametrize(
    ("limit", "most"),
    [("PROBEWISE_MAX_TABLE_BYTES", "1000000"), ("PROBEWISE_MAX_TABLE_CELLS", "3")],
)
def test_packed_files_are_measured_by_what_they_hold(tmp_path, limit, most):
    content = b"1,2\n" * 500_000
    (tmp_path / "table.csv.gz").write_bytes(gzip.compress(content))
    with zipfile.ZipFile(workbook(tmp_path / "table.xlsx"), "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/padding.xml", content)
    assert [limit in line for line in refusals(*tmp_path.iterdir(), **{limit: most})] == [True] * 2
