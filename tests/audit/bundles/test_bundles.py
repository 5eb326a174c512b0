"""Bundles, and what is found in one whose unsigned manifest has been brought into line."""

import csv
import hashlib
import json
import shutil
from pathlib import Path

import pytest
from typer.testing import CliRunner

from probewise.cli.audit import audit
from tests.support.commands import run
from tests.support.service import until

pytestmark = pytest.mark.slow
RELEASED = Path(__file__).parents[2] / "released"


@pytest.fixture(scope="module")
def exported(store, tmp_path_factory):
    folder = tmp_path_factory.mktemp("exported") / "bundle"
    assert store.command("audit", "export", "--out", folder, "--csv").returncode == 0
    return folder


@pytest.fixture
def bundle(exported, tmp_path):
    return shutil.copytree(exported, tmp_path / "bundle")


def verify(bundle, key=None, *more):
    done = CliRunner().invoke(
        audit, ["verify", str(bundle), *(["--public-key", key] * bool(key)), *more]
    )
    assert done.exception is None or isinstance(done.exception, SystemExit), done.exception
    return done.exit_code, done.stdout


def doctor(bundle, edits, **stated):
    """`edits` maps a file's name to a function of its text."""
    for name, edit in edits.items():
        (bundle / name).write_bytes(edit((bundle / name).read_bytes().decode()).encode())
    manifest = json.loads((bundle / "manifest.json").read_text())
    events = [json.loads(line) for line in (bundle / "events.jsonl").read_bytes().splitlines()]
    manifest["sha256"] = {
        name: hashlib.sha256((bundle / name).read_bytes()).hexdigest()
        for name in manifest["sha256"]
    }
    manifest |= {"events": len(events), "cases": sum(e["type"] == "opened" for e in events)}
    (bundle / "manifest.json").write_text(json.dumps(manifest | stated))


def without(text):
    return lambda content: "".join(line for line in content.splitlines(True) if text not in line)


NO_SEALS = dict.fromkeys(["proofs.jsonl", "checkpoints.jsonl"], lambda content: "")


@pytest.mark.parametrize(
    "selection", [(), ("--case", "CASE"), ("--from", "2001-01-01", "--before", "2999-01-01T00:00Z")]
)
def test_a_bundle_verifies_and_replays_without_a_database_until_it_is_changed(
    store, tmp_path, selection
):
    bundle = tmp_path / "bundle"
    options = [store.case if option == "CASE" else option for option in selection]
    assert store.command("audit", "export", "--out", bundle, "--csv", *options).returncode == 0
    status, said = verify(bundle, store.stack.public_key)
    assert (status, "partial" in said) == (0, bool(selection))
    assert run("audit", "replay", bundle).returncode == 0
    assert (json.loads((bundle / "manifest.json").read_text())["cases"] == 1) == (
        "--case" in selection
    )
    with (bundle / "events.csv").open(encoding="utf-8-sig", newline="") as file:
        cells = {cell for row in csv.reader(file) for cell in row}
    assert "'=HYPERLINK(0)" in cells
    assert not any(cell.startswith(("=", "+", "-", "@")) for cell in cells)

    lines = (bundle / "events.jsonl").read_text().splitlines(keepends=True)
    last = max(index for index, line in enumerate(lines) if store.case in line)
    lines[last] = lines[last].replace('"label":"sick"', '"label":"well"')
    doctor(bundle, {"events.jsonl": lambda content: "".join(lines)})
    status, said = verify(bundle)
    assert (status, f"case {store.case}, event " in said) == (1, True)


@pytest.mark.parametrize("stated", [{}, {"whole": False}, {"software": None}])
@pytest.mark.parametrize("with_key", [True, False])
def test_a_bundle_without_its_seals_fails(store, bundle, stated, with_key):
    doctor(bundle, NO_SEALS, **stated)
    status, said = verify(bundle, with_key and store.stack.public_key)
    assert (status, "no checkpoint" in said or "have no seal" in said) == (1, True)


@pytest.mark.parametrize("stated", [{}, {"software": None}, {"unsealed": "ALL"}])
def test_one_case_without_its_proofs_fails_under_the_key_whatever_the_manifest_says(
    store, bundle, stated
):
    count = len(store.history({"id": store.case}))
    stated = {name: value and count for name, value in stated.items()}
    doctor(bundle, {"proofs.jsonl": without(store.case)}, whole=False, **stated)
    status, said = verify(bundle, store.stack.public_key)
    assert (status, f"{count} events have no seal" in said) == (1, True)


def test_a_bundle_that_admits_to_having_no_seals_is_not_said_to_be_unchanged(bundle):
    doctor(bundle, NO_SEALS, unsealed=json.loads((bundle / "manifest.json").read_text())["events"])
    status, said = verify(bundle)
    assert status == 0
    assert said.endswith("but none is sealed, so all may be rewritten.\n")


@pytest.mark.parametrize(
    "edit",
    [
        lambda content: content.replace("Labelled sick", "Labelled well", 1),
        lambda content: content.replace("key:revoked", "key:admin", 1),
        without("Cancelled. Reason: spilt"),
        lambda content: content[: content.rindex("\n", 0, -1) + 1],
        lambda content: content + '"a further row"\r\n',
    ],
)
def test_an_edited_spreadsheet_fails_at_its_line(store, exported, bundle, edit):
    doctor(bundle, {"events.csv": edit})
    before, after = (
        (folder / "events.csv").read_bytes().split(b"\n") for folder in (exported, bundle)
    )
    line = next(n for n, (a, b) in enumerate(zip(before, after, strict=False), start=1) if a != b)
    status, said = verify(bundle, store.stack.public_key)
    assert (status, said.split("\n")[0]) == (
        1,
        f"events.csv, line {line}: it does not say what the events say",
    )


def test_a_spreadsheet_is_checked_though_the_manifest_leaves_it_out_and_other_files_are_named(
    bundle,
):
    (bundle / "summary.csv").write_text("All is well.")
    assert "Anything in 'summary.csv', which no export writes." in verify(bundle)[1]
    manifest = json.loads((bundle / "manifest.json").read_text())
    del manifest["sha256"]["events.csv"]
    doctor(bundle, {"events.csv": without("spilt")}, sha256=manifest["sha256"])
    assert "events.csv, line " in verify(bundle)[1]


def test_a_case_that_is_left_out_fails_a_whole_bundle_and_a_partial_one_says_that_it_may_be(
    store, bundle, tmp_path
):
    doctor(
        bundle, dict.fromkeys(["events.jsonl", "proofs.jsonl", "events.csv"], without(store.case))
    )
    status, said = verify(bundle, store.stack.public_key)
    assert (status, "chains, and" in said) == (1, True)
    doctor(bundle, {}, whole=False)
    status, said = verify(bundle, store.stack.public_key)
    assert (status, "Nothing has been changed" in said) == (0, False)
    assert (
        "This bundle is partial: cases may have been left out" in said.partition("Not proved:")[2]
    )


def test_a_partial_bundle_needs_the_models_and_the_terms_of_its_cases(bundle):
    doctor(bundle, {"revisions.jsonl": without('"revision": 2,')}, whole=False)
    assert "revision 2 of clinic: it is missing" in verify(bundle)[1]


def test_the_message_that_a_webhook_got_serves_as_a_kept_checkpoint(store, bundle, tmp_path):
    latest = store.get("/v1/checkpoints/latest")
    calls = store.receiver.calls
    body = until(
        lambda: [b for b, _ in calls["/hooks/all?token=1"] if latest["root"].encode() in b]
    )[0]
    assert json.loads(body)["type"] == "probewise.checkpoint"
    assert json.loads(body)["data"]["checkpoint"] == latest
    assert store.get("/v1/webhooks/1/deliveries")["items"][0]["type"] == "probewise.checkpoint"
    (tmp_path / "kept.json").write_bytes(body)
    status, said = verify(bundle, None, "--checkpoint", str(tmp_path / "kept.json"))
    assert (status, f"signing key after checkpoint {latest['number']}." in said) == (0, True)


@pytest.mark.parametrize(
    ("edits", "found"),
    [
        ({}, None),
        (NO_SEALS, "there is no checkpoint"),
        (
            {"events.csv": lambda content: content.replace("Labelled sick", "Labelled well")},
            "events.csv",
        ),
    ],
)
def test_a_bundle_of_the_first_release_is_held_to_its_own_wording(tmp_path, edits, found):
    """It was exported while cases ran, so its last events have no seal."""
    release = RELEASED / "0.1.0-busy"
    shutil.unpack_archive(release / "bundle.tar.gz", tmp_path, filter="data")
    doctor(tmp_path / "bundle", edits)
    status, said = verify(tmp_path / "bundle", (release / "public-key.txt").read_text())
    assert status == bool(found)
    assert (found or "What is sealed in this bundle is intact.") in said
