"""Says what a verification without findings has proved, and what it has not."""

from collections.abc import Iterator
from datetime import timedelta

from probewise.audit.bundles.bundle import BundleSource
from probewise.audit.record import place
from probewise.audit.verifying.verify import Verification
from probewise.cases.history.chain import ADMINISTRATION, Event
from probewise.wording import counted, listed, quoted


def longest_wait(check: Verification) -> str | None:
    wait = check.seen.longest_wait
    if wait is None:
        return None
    return f"The longest wait for a seal was {_duration(wait.length)} ({wait.place})."


def recorded(check: Verification) -> Iterator[str]:
    """Yield what an auditor must know of, although it was done in the proper way."""
    for signed, event in check.administration.signatures:
        comment = f" The comment is {quoted(signed.comment, 200)}." if signed.comment else ""
        yield (
            f"{_who(event)} signed version {signed.version} of {signed.problem} as "
            f"{signed.meaning}: SHA-256 {signed.sha256}, with the terms of revision "
            f"{signed.revision}.{comment}"
        )
    for restore, event in check.administration.restores:
        kept = f"checkpoint {restore.checkpoint}" if restore.checkpoint else "its beginning"
        lost = f", up to checkpoint {restore.lost_checkpoint} at least"
        is_later = (restore.lost_checkpoint or 0) > (restore.checkpoint or 0)  # or another store's
        yield (
            f"{_who(event)} accepted a restore, for the reason {quoted(restore.reason, 200)}. What "
            f"the store had after {kept} is gone{lost if is_later else ''}."
        )
    for change, event in check.administration.key_changes:
        how = "" if change.previous_signature else " The old key was declared lost."
        yield (
            f"{_who(event)} changed the signing key to {change.public_key}, for the reason "
            f"{quoted(change.reason, 200)}.{how}"
        )
    if archives := [*check.administration.archives.values()]:
        yield (
            f"Cases were archived in {counted(len(archives), 'bundle')}. "
            f"{_who(archives[-1].event)} wrote the last."
        )


def proved(check: Verification) -> Iterator[str]:
    source, last = check.source, check.checkpoints.last
    if last and check.since:
        yield (
            f"Checkpoint {last.number}, of {_time(last.time)}, follows from your checkpoint "
            f"{check.since}. No event that was sealed in between has been changed or removed."
        )
    elif last:
        how = "changed or removed" if source.is_whole else "changed"
        yield (
            f"No event has been {how} since it was sealed. The last checkpoint here is number "
            f"{last.number}, of {_time(last.time)}."
        )
    yield "The service could have written each history, and each key in it had the right."
    yield "The models and their terms are those that the events record."
    if check.derived and source.is_whole:
        yield "Cases, orders, references, feed, totals, keys and webhooks agree with the events."
    elif check.derived:
        yield "The rows of these cases, the keys and the webhooks agree with the events."
    if archived := check.seen.archived:
        yield f"The archive holds the whole histories of {counted(archived, 'case')}."
    if isinstance(source, BundleSource) and source.has_csv:
        yield "events.csv says what the events say."


def not_proved(check: Verification) -> Iterator[str]:
    source = check.source
    if check.since:
        yield (
            f"Anything about what was sealed up to checkpoint {check.since}, the totals, the feed "
            "as a whole, or held messages. Of the archive's earlier bundles, only the manifests "
            "were read. Verify without --since from time to time."
        )
    elif not source.is_whole:
        yield (
            "That it is complete. This bundle is partial: cases may have been left out, and a "
            "history may have been cut back to an earlier seal."
        )
    yield from _what_seals_leave_open(check)
    yield "Who wrote an event. Whoever can write to the database can add one in a live key's name."
    yield "That the model gave each decision. `probewise audit replay` shows that."
    if check.derived:
        yield (
            "What no event records: messages that are still held, waiting inputs, receipts, "
            "leases, FHIR Observations, sessions, delivery logs, timings and traffic."
        )
    if check.derived and (time := check.derived.feed.pruned_before):
        yield f"That the messages which the feed lacks, up to {_time(time)}, were only pruned."
    if isinstance(source, BundleSource) and (others := source.other_files()):
        yield f"Anything in {listed(others)}, which no export writes."


def conclusion(check: Verification) -> str:
    if not check.checkpoints.last:
        return "The events agree with each other, but none is sealed, so all may be rewritten."
    if check.since:
        return f"What is new since checkpoint {check.since} is intact, within the limits above."
    if not check.source.is_whole:
        return "What is sealed in this partial bundle is intact."
    if check.seen.unsealed and isinstance(check.source, BundleSource):
        return "What is sealed in this bundle is intact."
    return "Nothing has been changed. This holds within the limits above."


def _what_seals_leave_open(check: Verification) -> Iterator[str]:
    if oldest := check.seen.oldest_unsealed:
        yield (
            f"That the {check.seen.unsealed:,} events without a seal are as they were written. The "
            f"oldest is of {_time(oldest.time)} ({place(oldest.case_id, oldest.sequence)})."
        )
    if key := check.signers.taken_on_trust:
        yield f"Who signed. The key {key} was taken on trust; give --public-key to be sure of it."
    if check.signers.unrecorded_changes:
        yield "Why the signing key has changed. No event records that."
    met = [each.number for each in check.kept if each not in check.checkpoints.not_met]
    if (check.source.is_whole or check.since) and check.checkpoints.last:
        since = f" after checkpoint {max(met)}" if met else "; give --checkpoint to find that"
        yield f"That it was not rolled back, or rewritten by a holder of the signing key{since}."
    for kept in check.checkpoints.not_met:
        yield f"That it agrees with your checkpoint {kept.number}, which is not in it."


def _who(event: Event) -> str:
    where = place(ADMINISTRATION, event.sequence)
    return f"On {_time(event.time)}, {quoted(event.actor)} ({where})"


def _time(instant: str) -> str:
    return f"{instant[:19].replace('T', ' ')} UTC"


def _duration(length: timedelta) -> str:
    for name, unit in (("days", timedelta(days=1)), ("hours", timedelta(hours=1))):
        if length >= 2 * unit:
            return f"{length / unit:,.1f} {name}"
    return f"{length.total_seconds():,.1f} seconds"
