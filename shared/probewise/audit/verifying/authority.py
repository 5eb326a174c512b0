"""Checks that each event's actor had the right to it: a live key, with the role and the reach."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

from probewise.audit.earlier_releases import leaves_requests_undated
from probewise.audit.record import CLOCK_SLACK
from probewise.cases import administration as changes
from probewise.cases import events
from probewise.cases.history.chain import SYSTEM, Event, instant
from probewise.wording import quoted

_Right = Literal["instrument", "operator", "admin"]
_ROLES_WITH: dict[_Right, tuple[str, ...]] = {
    "instrument": ("instrument", "operator", "admin"),
    "operator": ("operator", "admin"),
    "admin": ("admin",),
}
_UNDER_WAY = timedelta(minutes=1)  # from the check of a request's key to the receipt of its input
_NEVER = "9999"  # sorts after every time
_ASKED_BY_OPERATORS = (
    events.Labelled | events.OrderPlaced | events.ValueConfirmed | events.RequestIgnored
)
_SET_BY_THE_SERVICE = {"mode", "mode_until", "live_share", "reinstated"}


@dataclass
class Key:
    created: changes.KeyCreated
    created_at: str
    usable_from: str
    usable_until: str  # with the time for a request that was under way
    ends_at: str
    revoked_at: str | None = None

    def end(self, time: datetime) -> None:
        self.ends_at = min(self.ends_at, instant(time))
        self.usable_until = min(self.usable_until, instant(time + _UNDER_WAY))


class Keys:
    """The API keys, as the administrative history has made and revoked them."""

    def __init__(self) -> None:
        self.by_name: dict[str, Key] = {}

    def apply(self, change: changes.KeyCreated | changes.KeyRevoked, time: str) -> None:
        moment = datetime.fromisoformat(time)
        if isinstance(change, changes.KeyRevoked):
            self.by_name[change.name].revoked_at = time
            self.by_name[change.name].end(moment)
            return
        key = Key(change, time, instant(moment - CLOCK_SLACK), _NEVER, _NEVER)
        if change.expires_at:
            key.end(datetime.fromisoformat(change.expires_at))
        self.by_name[change.name] = key

    def can_be_revoked(self, name: str) -> bool:
        return name in self.by_name and self.by_name[name].revoked_at is None

    def refusal_of_administrative(self, event: Event) -> str | None:
        """Say why the actor may not have written an administrative event, or return None.

        The keys must stand as they did just before the event.
        """
        change, actor = event.data, event.actor
        if not isinstance(change, changes.AdministrativeChange):
            return "it does not belong in the administrative history"
        if actor == SYSTEM:
            return None if _may_the_service(change) else "the service does not do this by itself"
        if isinstance(change, changes.MaxMissExceeded | changes.TestReinstated):
            return "only workers write this"
        is_signature = isinstance(change, changes.ModelSigned)
        if actor.partition(":")[0] == "cli" and not is_signature:  # it has the database's password
            return None
        if isinstance(change, changes.SigningKeyChanged | changes.StoreRestored):
            return "only a command writes this"
        key = self._key_of(actor)
        if key is None:
            return f"its actor {quoted(actor)} is no key that had been made"
        if key.revoked_at or event.time > key.usable_until:
            return f"its actor {quoted(actor)} had expired or been revoked"
        if isinstance(
            change, changes.HeldResubmitted | changes.HeldDiscarded | changes.CaseRetried
        ):
            return _lack_of_role(key, "operator")  # the event does not name the problem
        is_switch = isinstance(change, changes.ProblemRevised) and [*change.changes] == [
            "unavailable"
        ]
        return _lack_of_role(
            key, "operator" if is_switch or is_signature else "admin"
        ) or _lack_of_reach(key, getattr(change, "problem", None))

    def refusals_in(self, history: Sequence[Event]) -> Iterator[tuple[int, str]]:
        """Yield each event of a case that its actor had no right to cause, with the reason.

        The history must conform. An input is judged as of its receipt.
        """
        opened = history[0].data
        assert isinstance(opened, events.CaseOpened)
        may_be_undated, cancels_by_right = True, None
        for event in history:
            change = event.data
            if isinstance(change, events.DecisionMade):
                may_be_undated = leaves_requests_undated(change)
            if isinstance(change, events.CaseSuperseded) or (change is opened and opened.station):
                cancels_by_right = event.actor, event.time
            # A sender cancels an order only on the way to a label or a cancellation.
            if event.actor == SYSTEM or isinstance(change, events.OrderCancelled):
                continue
            right: _Right = "instrument"
            if isinstance(change, _ASKED_BY_OPERATORS) or (
                isinstance(change, events.CaseCancelled)
                and cancels_by_right != (event.actor, event.time)
            ):
                right = "operator"
            # A request without a date came after the opening, at least.
            asked_at = getattr(change, "received_at", None) or (
                opened.received_at if may_be_undated else None
            )
            if refusal := self._refusal(event, right, opened.problem, asked_at):
                yield event.sequence, refusal

    def _refusal(
        self, event: Event, right: _Right, problem: str, asked_at: str | None
    ) -> str | None:
        actor = event.actor
        if actor.startswith(("stream:", "mllp:")):
            return None if right == "instrument" else f"its actor {quoted(actor)} may not do this"
        key = self._key_of(actor)
        if key is None or event.time < key.usable_from:
            return f"its actor {quoted(actor)} is no key that had been made"
        has_ended = asked_at > key.usable_until if asked_at else event.time > key.ends_at
        if has_ended:
            return f"its actor {quoted(actor)} had expired or been revoked"
        return _lack_of_role(key, right) or _lack_of_reach(key, problem)

    def _key_of(self, actor: str) -> Key | None:
        kind, _, name = actor.partition(":")
        return self.by_name.get(name) if kind == "key" else None


def _may_the_service(change: changes.AdministrativeChange) -> bool:
    if isinstance(change, changes.ProblemRevised):
        return bool(change.changes) and change.changes.keys() <= _SET_BY_THE_SERVICE
    return isinstance(
        change, changes.MaxMissExceeded | changes.TestReinstated | changes.HeldDiscarded
    )


def _lack_of_role(key: Key, right: _Right) -> str | None:
    if key.created.role in _ROLES_WITH[right]:
        return None
    return f"it needs the role {right}, and the key {key.created.name} has {key.created.role}"


def _lack_of_reach(key: Key, problem: str | None) -> str | None:
    """Say why a key does not reach the problem, or return None.

    What belongs to no problem is only for a key that reaches all.
    """
    if key.created.problems is None or problem in key.created.problems:
        return None
    return f"it is beyond the problems of the key {key.created.name}"
