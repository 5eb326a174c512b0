"""`probewise audit`."""

import json
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option, Typer

from probewise.cli.database import unit_of_work
from probewise.cli.output import progress, say
from probewise.cli.reading import moment
from probewise.errors import InputError
from probewise.wording import quoted, validated

if TYPE_CHECKING:
    from probewise.audit.checkpoints import Checkpoint
    from probewise.audit.record import Source

audit = Typer(name="audit", help="Verify, replay and export the histories.")
Bundle = Annotated[
    Path | None, Argument(help="A bundle from export. Without it, PROBEWISE_DATABASE_URL is read.")
]
_MOST_FINDINGS = 100


@audit.command()
def verify(
    bundle: Bundle = None,
    public_key: Annotated[
        list[str] | None,
        Option(
            metavar="HEX", envvar="PROBEWISE_PUBLIC_KEY", help="A key that may sign checkpoints."
        ),
    ] = None,
    checkpoint: Annotated[
        list[Path] | None,
        Option(
            metavar="FILE", help="A checkpoint that you kept; finds a store that was rolled back."
        ),
    ] = None,
) -> None:
    """Check that no history has been changed. Exits 1, naming case and event, if one has."""
    from probewise.audit.verify import Verification

    earlier = [_read_checkpoint(path) for path in checkpoint or ()]
    trusted = {key.strip().lower() for key in public_key or ()} or {c.public_key for c in earlier}
    if wrong := [key for key in trusted if not re.fullmatch("[0-9a-f]{64}", key)]:
        raise InputError(f"{quoted(wrong[0])} is not 64 hexadecimal digits", field="--public-key")
    with _source(bundle) as source:
        check = Verification(source, set(trusted), earlier)
        faults, seconds = _report("Verifying", check.findings)
    say(
        f"Checked {check.events:,} events of {check.cases:,} cases against {check.checkpoints:,} "
        f"checkpoints ({check.events / seconds:,.0f} events a second). "
        f"{check.unsealed:,} events are not sealed yet."
    )
    if not trusted and check.trusted:
        say(f"The key {min(check.trusted)} was taken on trust; give --public-key to be sure of it.")
    _conclude(faults, "Nothing has been changed.")


@audit.command()
def replay(bundle: Bundle = None) -> None:
    """Run every recorded decision again. Exits 1 if any comes out differently."""
    from probewise.audit.replay import Replay

    with _source(bundle) as source:
        again = Replay(source)
        faults, seconds = _report("Replaying", again.findings)
        say(
            f"Replayed {again.decisions:,} decisions ({source.event_count() / seconds:,.0f} "
            f"events a second)."
        )
    _conclude(faults, "All came out as recorded.")


@audit.command()
def export(
    out: Annotated[Path, Option(metavar="FOLDER", help="A new folder for the bundle.")],
    case: Annotated[str | None, Option(metavar="ID", help="Only this case.")] = None,
    start: Annotated[
        str | None,
        Option("--from", metavar="TIME", help="Cases with an event from this time on (UTC)."),
    ] = None,
    end: Annotated[
        str | None, Option("--before", metavar="TIME", help="Cases with an event before this time.")
    ] = None,
    csv: Annotated[bool, Option("--csv", help="Add events.csv, for spreadsheets.")] = False,
) -> None:
    """Write events, models, checkpoints and proofs, to be checked without a database."""
    from probewise.audit.bundle import write_bundle
    from probewise.audit.database import DatabaseSource
    from probewise.store.scans import Selection

    if case and (start or end):
        raise InputError("give one case or a period, not both", field="--case")
    period = moment(start, "--from") if start else None, moment(end, "--before") if end else None
    started = time.perf_counter()
    with unit_of_work(snapshot=True) as work, progress("Exporting") as report:
        selection = Selection(case and work.case(case).case.id, *period)
        manifest = write_bundle(
            DatabaseSource(work.connection, selection), out, report, with_csv=csv
        )
    rate = manifest.events / (time.perf_counter() - started)
    say(
        f"Wrote {manifest.events:,} events of {manifest.cases:,} cases to {out} ({rate:,.0f} "
        f"events a second)."
    )


@contextmanager
def _source(bundle: Path | None) -> Iterator["Source"]:
    from probewise.audit.bundle import BundleSource
    from probewise.audit.database import DatabaseSource

    if bundle:
        yield BundleSource(bundle)
    else:
        with unit_of_work(snapshot=True) as work:
            yield DatabaseSource(work.connection)


def _report(
    title: str, findings: Callable[[Callable[[float], None]], Iterator[str]]
) -> tuple[int, float]:
    started, count = time.perf_counter(), 0
    with progress(title) as report:
        for count, finding in enumerate(findings(report), start=1):
            if count <= _MOST_FINDINGS:
                say(finding, "red")
    return count, time.perf_counter() - started


def _conclude(faults: int, if_none: str) -> None:
    if faults:
        say(
            f"FAILED: {faults:,} findings"
            + f", of which the first {_MOST_FINDINGS} are shown" * (faults > _MOST_FINDINGS),
            "bold red",
        )
        raise Exit(1)
    say(if_none, "green")


def _read_checkpoint(path: Path) -> "Checkpoint":
    from probewise.audit.checkpoints import Checkpoint
    from probewise.learn.files.disk import naming

    with naming(path):
        try:
            document = json.loads(path.read_bytes())
        except ValueError:
            raise InputError("this is not JSON; keep what /v1/checkpoints/latest sends") from None
        checkpoint = validated(Checkpoint, document)
        if not checkpoint.is_signed():
            raise InputError("its signature is wrong")
    return checkpoint
