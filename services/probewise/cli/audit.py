"""`probewise audit`."""

import re
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option, Typer

from probewise.cli import archiving, signing
from probewise.cli.database import unit_of_work
from probewise.cli.output import complain, progress, say
from probewise.cli.reading import moment
from probewise.disk import write_bytes
from probewise.errors import InputError
from probewise.wording import counted, one_line, quoted

if TYPE_CHECKING:
    from probewise.audit.record import Source
    from probewise.audit.sealing.checkpoints import Checkpoint
    from probewise.store.rows import Sealing

audit = Typer(
    name="audit",
    help="Verify, replay, export and archive the histories, and look after their seals.",
)
audit.command()(archiving.archive)
audit.command()(archiving.bring_back)
audit.command()(signing.change_key)
audit.command()(signing.accept_restore)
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
    since: Annotated[
        Path | None,
        Option(metavar="FILE", help="Check only what is new since this checkpoint of yours."),
    ] = None,
    keep: Annotated[
        Path | None,
        Option(metavar="FILE", help="If all is well, write the last checkpoint here."),
    ] = None,
) -> None:
    """Check the histories, and all that follows from them. Exits 1, naming what was changed."""
    from probewise.audit.sealing.checkpoints import read_checkpoint
    from probewise.audit.verifying import verdict
    from probewise.audit.verifying.parallel import cores_for
    from probewise.audit.verifying.verify import Verification

    if since and bundle:
        raise InputError("is for the database, and a bundle is checked whole", field="--since")
    kept = [read_checkpoint(path) for path in (*(checkpoint or ()), *filter(None, [since]))]
    trusted = {key.strip().lower() for key in public_key or ()} or {c.public_key for c in kept}
    if wrong := [key for key in trusted if not re.fullmatch("[0-9a-f]{64}", key)]:
        raise InputError(f"{quoted(wrong[0])} is not 64 hexadecimal digits", field="--public-key")
    refusals = {} if bundle else _refusals_to_seal()
    with _source(bundle, kept[-1] if since else None) as source:
        check = Verification(source, trusted, kept, cores_for(source))
        faults, seconds = _report("Verifying", check.findings)
    for refusal in refusals.values():
        say(f"A worker refuses to seal: {refusal}.", "red")
    faults += "rolled_back" in refusals  # only a worker remembers what is gone
    seen, last = check.seen, check.checkpoints.last
    say(
        f"Checked {seen.events:,} events of {seen.cases:,} cases against "
        f"{counted(check.checkpoints.count, 'checkpoint')} ({seen.events / seconds:,.0f} events a "
        f"second). {seen.unsealed:,} events are not sealed yet."
    )
    if wait := verdict.longest_wait(check):
        say(one_line(wait))
    _say_list("Recorded:", verdict.recorded(check), "yellow")
    if not faults:
        _say_list("Proved:", verdict.proved(check))
        _say_list("Not proved:", verdict.not_proved(check))
    _conclude(faults, verdict.conclusion(check))
    if keep and last:
        write_bytes(keep, last.model_dump_json().encode())
        say(f"Wrote checkpoint {last.number} to {keep}. The next check can take it as --since.")


@audit.command()
def replay(bundle: Bundle = None) -> None:
    """Run every recorded decision again. Exits 1 if any comes out differently."""
    from probewise.audit.verifying.replay import Replay

    with _source(bundle) as source:
        again = Replay(source)
        faults, seconds = _report("Replaying", again.findings)
        say(
            f"Replayed {again.decisions:,} decisions ({again.events / seconds:,.0f} "
            f"events a second)."
        )
    _conclude(faults, "All came out as recorded.")


@audit.command()
def export(
    out: Annotated[Path, Option(metavar="FOLDER", help="A new folder for the bundle.")],
    case: Annotated[str | None, Option(metavar="ID", help="Only this case.")] = None,
    start: Annotated[
        str | None,
        Option("--from", metavar="TIME", help="Cases with an event from this time on."),
    ] = None,
    end: Annotated[
        str | None, Option("--before", metavar="TIME", help="Cases with an event before this time.")
    ] = None,
    csv: Annotated[bool, Option("--csv", help="Add events.csv, for spreadsheets.")] = False,
    wait: Annotated[
        float, Option(min=0, metavar="SECONDS", help="How long to wait for the events' seals.")
    ] = 60,
) -> None:
    """Write events, models, checkpoints and proofs, to be checked without a database."""
    from probewise.audit.bundles.export import require_empty, wait_for_seals, write_bundle
    from probewise.audit.database import DatabaseSource
    from probewise.store.archive_files import ArchiveFiles
    from probewise.store.scans import ChainFilter

    if case and (start or end):
        raise InputError("give one case or a period, not both", field="--case")
    period = moment(start, "--from") if start else None, moment(end, "--before") if end else None
    require_empty(out)
    with unit_of_work() as work, progress("Waiting for seals") as report:
        selection = ChainFilter([work.case(case).case.id] if case else None, *period)
        is_sealed = wait_for_seals(work.connection, selection, wait, report)
    started = time.perf_counter()
    with unit_of_work(snapshot=True) as work, progress("Exporting") as report:
        source = DatabaseSource(work.connection, selection, ArchiveFiles(work.settings.archive_url))
        manifest = write_bundle(source, out, report, with_csv=csv, sealed_only=is_sealed)
    rate = manifest.events / (time.perf_counter() - started)
    say(
        f"Wrote {manifest.events:,} events of {manifest.cases:,} cases to {out} ({rate:,.0f} "
        f"events a second)."
    )
    if manifest.unsealed:
        complain(
            f"WARNING: {manifest.unsealed:,} of them are not sealed, so the bundle will fail under "
            "--public-key. See that a worker seals (/readyz), or give a longer --wait."
        )


def _refusals_to_seal() -> dict["Sealing", str]:
    from probewise.audit.sealing.sealer import REFUSALS
    from probewise.usecases.monitoring import sealing_refusals

    with unit_of_work() as work:
        refusals = sealing_refusals(work)
    return {reason: text for reason, text in REFUSALS.items() if reason in refusals}


def _say_list(title: str, items: Iterable[str], style: str = "") -> None:
    if lines := [f"- {one_line(item)}" for item in items]:
        say("\n".join(["", title, *lines]), style)


@contextmanager
def _source(bundle: Path | None, since: "Checkpoint | None" = None) -> Iterator["Source"]:
    from probewise.audit.bundles.bundle import BundleSource
    from probewise.audit.database import DatabaseSource
    from probewise.audit.verifying.verify import new_since
    from probewise.store.archive_files import ArchiveFiles

    if bundle:
        yield BundleSource(bundle)
    else:
        with unit_of_work(snapshot=True) as work:
            selection = new_since(work.connection, since) if since else None
            yield DatabaseSource(
                work.connection, selection, ArchiveFiles(work.settings.archive_url)
            )


def _report(
    title: str, findings: Callable[[Callable[[float], None]], Iterator[str]]
) -> tuple[int, float]:
    started, count = time.perf_counter(), 0
    with progress(title) as report:
        for count, finding in enumerate(findings(report), start=1):
            if count <= _MOST_FINDINGS:
                say(one_line(finding), "red")
    return count, time.perf_counter() - started


def _conclude(faults: int, if_none: str) -> None:
    say()
    if faults:
        failed = f"FAILED: {counted(faults, 'finding')}"
        if faults > _MOST_FINDINGS:
            failed += f", of which the first {_MOST_FINDINGS} are shown"
        say(failed, "bold red")
        raise Exit(1)
    say(if_none, "green")
