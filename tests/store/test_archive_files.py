"""The archive's files in a store that is no folder. fsspec's own, in memory, stands in for one."""

import shutil

import fsspec
import pytest
from fsspec.implementations.local import LocalFileSystem
from pydantic import SecretStr

from probewise.cases.state import Archived
from probewise.config.settings import Settings
from probewise.errors import InputError
from probewise.store.archive_files import ArchiveFiles

BUNDLE = "2027-03-01-0123456789abcdef"


def test_histories_are_read_back_by_their_places_and_a_missing_bundle_is_named(tmp_path, name):
    (tmp_path / "events.jsonl").write_text("one\ntwo\nthr\u00e9e\nfour\n")
    (tmp_path / "manifest.json").write_text("{}")
    files = ArchiveFiles(SecretStr(f"memory://{name}"))
    with pytest.raises(InputError, match="bucket that does not exist"):
        files.require()
    files.store(BUNDLE, tmp_path)
    ArchiveFiles(SecretStr(f"memory://{name}/a/new/folder")).require()
    places = [Archived(BUNDLE, 4, 11), Archived(BUNDLE, 0, 4), Archived(BUNDLE[:-1] + "0", 0, 4)]
    found = files.histories([*places, outside := Archived("../other", 0, 4)], patience=10)
    fsspec.filesystem("memory").rm(f"/{name}", recursive=True)
    assert [found[place] for place in places[:2]] == [["two", "thr\u00e9e"], ["one"]]
    assert f"bundle {places[2].bundle} cannot be read" in str(found[places[2]])
    assert "no bundle has such a name" in str(found[outside])


@pytest.mark.parametrize("url", ["archive", "memory://archive"])
def test_a_place_that_would_not_last_is_refused(url):
    with pytest.raises(InputError, match="PROBEWISE_ARCHIVE_URL"):
        Settings(archive_url=url)


def test_a_writer_that_dies_leaves_the_file_as_another_has_written_it(tmp_path, monkeypatch):
    def die(source, draft):
        draft.write(b"o")
        raise SystemExit

    source, stored = tmp_path / "source", tmp_path / BUNDLE / "events.jsonl"
    for path in (source / "events.jsonl", stored):
        path.parent.mkdir()
        path.write_text("one\n")
    monkeypatch.setattr(LocalFileSystem, "exists", lambda *_: False)  # as it was when it looked
    monkeypatch.setattr(shutil, "copyfileobj", die)
    with pytest.raises(SystemExit):
        ArchiveFiles(SecretStr(str(tmp_path))).store(BUNDLE, source)
    assert (stored.read_text(), sorted(tmp_path.iterdir())) == ("one\n", [stored.parent, source])
