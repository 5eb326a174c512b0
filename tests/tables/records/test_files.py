"""No file in a folder of test records is passed over unseen, and none takes all the memory."""

import gzip
import resource
import subprocess

import pytest

from docs.examples.stdf_writer import Writer
from probewise.config.caps import caps
from probewise.errors import InputError
from tests.support.commands import COMMAND, run
from tests.support.openhtf_records import phase, record, within

LOT = Writer(lot="B").part(1, 6).closed()


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("old/notes.txt", b"rerun", "'old/notes.txt', which is neither.* --ignore old/notes.txt"),
        ("old/b.stdf", LOT[:-9], "old/b.stdf: this STDF file is cut off.* --ignore old/b.stdf"),
        ("old/b.stdf", b"", "old/b.stdf: this STDF file is cut off"),
        ("old/b.json", b"{}", "both STDF .* and OpenHTF"),
    ],
)
def test_a_file_that_is_not_understood_is_named_and_can_be_left_out(
    read, tmp_path, name, content, cause
):
    (tmp_path / "old").mkdir()
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=cause):
        read(Writer().part(1, 5))
    for entry in (name, name.removeprefix("old/"), "old", "old/*"):
        assert read(ignore=[entry])[0]["1 t"].tolist() == [5]


def test_a_misspelt_entry_of_ignore_is_refused(read):
    with pytest.raises(InputError, match=r"unknown column 'b\.stdf'"):
        read(Writer().part(1, 5), ignore=["b.stdf"])


def test_linked_folders_are_read_once_and_the_systems_own_files_not_at_all(
    read, tmp_path_factory, tmp_path
):
    elsewhere = tmp_path_factory.mktemp("elsewhere")
    (elsewhere / "without a suffix").write_bytes(LOT)
    (tmp_path / "linked").symlink_to(elsewhere)
    (elsewhere / "loop").symlink_to(tmp_path)
    for name in (".DS_Store", "._0.stdf", "Thumbs.db"):
        (tmp_path / name).write_bytes(b"\0\5\26\7")
    table, notes = read(Writer().part(1, 5))
    assert (table["1 t"].tolist(), notes) == ([5, 6], "")


def test_a_copy_of_a_record_counts_once(read):
    unit = record("A", phase("p", v=within(5, 0, 10)), start_time_millis=1)
    table, notes = read(unit, unit, unit | {"start_time_millis": 2})
    assert (len(table), "001.json is a copy of 000.json" in notes) == (2, True)


def test_few_readings_that_make_too_many_cells_are_refused(tmp_path):
    log = Writer()
    for serial in range(20):
        log.pir().ptr(serial, 5, "t").prr(serial)
    (tmp_path / "a.stdf").write_bytes(log.closed())
    cap = {"PROBEWISE_MAX_TABLE_CELLS": "100"}
    refused = run("evaluate", tmp_path, "--price-each", "1", environment=cap)
    assert "too many cells in the table" in refused.stderr


def test_a_table_may_have_just_as_many_attributes_as_the_cap(read, monkeypatch):
    monkeypatch.setitem(vars(caps()), "max_attributes", 2)
    assert list(read(Writer().part(1, 5, 5))[0])[-3:] == ["1 t", "2 t", "outcome"]
    with pytest.raises(InputError, match="PROBEWISE_MAX_ATTRIBUTES"):
        read(Writer().part(1, 5, 5, 5))


@pytest.mark.slow
def test_a_small_file_of_110_million_readings_is_refused_in_little_memory(tmp_path):
    log = Writer()
    start = len(log.content)
    log.pir().mpr(1, [0] * 1000, "pins", (-1, 1)).prr(1)
    thousand_parts = gzip.compress(log.content[start:] * 1000)
    (tmp_path / "a.stdf.gz").write_bytes(gzip.compress(log.content[:start]) + thousand_parts * 110)
    refused = subprocess.run(
        [COMMAND, "evaluate", tmp_path / "a.stdf.gz", "--price-each", "1"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (400_000_000,) * 2),
        env={"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
    )
    assert (refused.returncode, "PROBEWISE_MAX_TABLE_CELLS" in refused.stderr) == (2, True)


def test_readings_that_the_memory_cannot_hold_are_refused_beforehand(read, monkeypatch):
    monkeypatch.setattr(resource, "getrlimit", lambda _: (50_000, 50_000))
    with pytest.raises(InputError, match="1,000 readings need about"):
        read(Writer().pir().mpr(1, [0] * 1000, "pins", (-1, 1)).prr(1))
