"""`probewise audit change-key` and `accept-restore`. They run where the signing key is."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from probewise.cli.database import unit_of_work
from probewise.cli.output import complain, say
from probewise.config.settings import Settings
from probewise.errors import InputError

if TYPE_CHECKING:
    from probewise.audit.sealing.sealer import Sealer
    from probewise.store.unit_of_work import UnitOfWork

Reason = Annotated[str, Option(metavar="TEXT", help="Why. Auditors are shown it for good.")]


def change_key(
    reason: Reason,
    old_key: Annotated[
        Path | None,
        Option(metavar="FILE", help="The old key, if you have put a new one in its place."),
    ] = None,
    lost: Annotated[bool, Option("--lost", help="The old key is gone.")] = False,
) -> None:
    """Sign with another key from now on. It is made, unless you have put one in place."""
    from probewise.usecases import signing

    if old_key and lost:
        raise InputError("give the old key or --lost, not both", field="--old-key")
    with _sealing() as (work, sealer):
        change, retired_file = signing.change_key(
            work, sealer, _checked(reason), old_key_file=old_key, lost=lost
        )
    say(f"The public key is now {change.public_key}. Give {sealer.key_file} to every worker.")
    if retired_file:
        say(f"The old key is in {retired_file}. Destroy it once the new one is backed up.")
    if lost:
        say("The old key cannot vouch for the new one, so tell your auditors the new one.")


def accept_restore(reason: Reason) -> None:
    """Let the workers seal a store that was restored from a backup, and record that it was."""
    from probewise.usecases import signing

    with _sealing() as (work, sealer):
        restore = signing.accept_restore(work, sealer, _checked(reason))
    kept = f"checkpoint {restore.checkpoint}" if restore.checkpoint else "its beginning"
    say(f"Recorded that the store goes on from {kept}. Tell your auditors what was lost.")


@contextmanager
def _sealing() -> Iterator[tuple["UnitOfWork", "Sealer"]]:
    """What is recorded within it is sealed in the same transaction, if nothing else is amiss."""
    from probewise.audit.sealing.sealer import Sealer, SealingRefusedError
    from probewise.usecases.signing import resume_sealing

    settings, checkpoint = Settings(), None
    if settings.signing_key_file is None:
        raise InputError("set PROBEWISE_SIGNING_KEY_FILE as the workers have it")
    sealer = Sealer(settings.signing_key_file, settings.last_checkpoint_file)
    with unit_of_work() as work:
        yield work, sealer
        try:
            checkpoint = resume_sealing(work, sealer)
        except SealingRefusedError as refusal:
            complain(f"WARNING: The workers still refuse to seal: {refusal}.")
    sealer.remember(checkpoint)


def _checked(reason: str) -> str:
    from probewise.intake.documents import check_text

    check_text(reason, "--reason")
    if not reason.strip() or len(reason) > 2000:
        raise InputError("must have 1 to 2,000 characters", field="--reason")
    return reason.strip()
