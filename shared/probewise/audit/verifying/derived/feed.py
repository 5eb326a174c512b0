"""The feed, and the messages that wait for it in the outbox."""

from collections.abc import Iterator, Sequence

import orjson
from sqlalchemy import Connection

from probewise.audit.earlier_releases import message_as_written_then
from probewise.audit.record import CLOCK_SLACK, UNREADABLE
from probewise.audit.sealing.checkpoints import Checkpoint
from probewise.audit.verifying.administration import Administration
from probewise.cases import announcements
from probewise.cases.announcements import Announcement, announce, event_id_in
from probewise.cases.history.chain import Event, instant
from probewise.cases.state import Case
from probewise.store import retention, scans, seals
from probewise.store.scans import MessageRow

Reinstated = dict[str, tuple[Event, Announcement]]
"""The events that have reinstated a test, each with its message, by the event's id."""


class FeedCheck:
    def __init__(self, connection: Connection, administration: Administration) -> None:
        self._connection = connection
        self._reinstated = administration.reinstated
        self._failed_cases = {each.change.case_id for each in self._reinstated}
        self._pruned = retention.feed_position(connection)
        first_kept = scans.first_numbered_after(connection, self._pruned)
        self.pruned_before = (
            instant(first_kept + CLOCK_SLACK) if self._pruned and first_kept else ""
        )
        """The message of an earlier event may be gone."""

    def faults_in(
        self, case: Case, history: Sequence[Event], rows: Sequence[MessageRow]
    ) -> Iterator[tuple[int, str]]:
        """Yield the faults in the feed's messages about one case.

        `rows` are in the order of their events.
        """
        found = {row.sequence: row for row in rows}
        for event in history:
            expected, row = announce(case, event), found.pop(event.sequence, None)
            if row and not (expected and _is_same(row, expected)):
                yield event.sequence, f"{_name(row)} does not say what the event says"
            elif expected and not row and event.time > self.pruned_before:
                yield event.sequence, "its message is missing from the feed"
        for row in found.values():
            yield case.sequence, f"{_name(row)} announces an event that the case does not have"
        positions = [row.position for row in rows if row.position is not None]
        if positions != sorted(positions) or len({row.sequence for row in rows}) < len(rows):
            yield case.sequence, "its messages stand in the feed out of order, or twice"

    def other_findings(self, reinstated: Reinstated) -> Iterator[str]:
        """Yield the feed's remaining faults, given what `reinstated_by` has of every case."""
        awaited = dict(reinstated)
        if not scans.is_feed_whole_after(self._connection, self._pruned):
            yield f"the feed: it has a gap after position {self._pruned}"
        for row in scans.other_messages(self._connection):
            try:
                is_sound = self._is_sound(row, awaited)
            except UNREADABLE:
                is_sound = False
            if not is_sound:
                yield f"{_name(row)}: the service did not write it so"
        for event, _ in awaited.values():
            if event.time > self.pruned_before:
                yield f"the feed: it lacks the message of administrative event {event.sequence}"

    def reinstated_by(self, case: Case) -> Reinstated:
        if case.id not in self._failed_cases:
            return {}
        own = (event for change, event in self._reinstated if change.case_id == case.id)
        return {event.id: (event, message) for event in own if (message := announce(case, event))}

    def _is_sound(self, row: MessageRow, awaited: Reinstated) -> bool:
        body = orjson.loads(row.body)
        if row.type == announcements.TEST_REINSTATED:
            return _is_same(row, awaited.pop(event_id_in(body["id"]))[1])
        if row.type == announcements.CHECKPOINT:
            signed = seals.checkpoint(self._connection, body["data"]["checkpoint"]["number"])
            return _is_same(row, Checkpoint.model_validate_json(signed or "").announcement())
        # These follow from no event. It is enough that they cannot pass for another type.
        is_answer = row.type in (announcements.RECEIPT, announcements.REFUSAL)
        return is_answer and body["type"] == row.type and row.sequence is None


def _is_same(row: MessageRow, expected: Announcement) -> bool:
    columns = row.type, row.problem, row.case_id, row.sequence
    if columns != (expected.type, expected.problem, expected.case_id, expected.sequence):
        return False
    if row.body == expected.body:
        return True
    try:
        found = orjson.loads(row.body)
        return bool(found == message_as_written_then(orjson.loads(expected.body), found))
    except UNREADABLE:
        return False


def _name(row: MessageRow) -> str:
    return (
        "a message in the outbox" if row.position is None else f"message {row.position} of the feed"
    )
