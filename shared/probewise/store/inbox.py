"""Inputs that have been acknowledged and wait for a worker."""

from collections.abc import Collection, Iterable
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import Connection, func, select, text, update

from probewise.cases.history.chain import SYSTEM
from probewise.cases.inputs import Check, Input
from probewise.store.connection.prepared import Prepared
from probewise.store.queries import all_as, among, columns_for
from probewise.store.rows import ClaimedCase, InboxDepth, InboxRow
from probewise.store.tables import inbox
from probewise.store.writes import WriteBatch, rows_of

IN_THE_ARCHIVE = "the case is in the archive"
"""The fault of inputs that only wait for their case to be brought back. A cause may follow it."""

IS_QUARANTINED = inbox.c.fault != IN_THE_ARCHIVE
_WAITS_FOR_THE_ARCHIVE = inbox.c.fault.startswith(IN_THE_ARCHIVE)
_ADD = f"""
    INSERT INTO inbox (case_id, problem, actor, input, received_at)
    SELECT case_id, problem, actor, input, coalesce(received_at, now()) FROM {rows_of(inbox)}
"""
# FOR UPDATE would block those who only refer to the case.
_CLAIM = """
    SELECT cases.id::text, cases.problem, cases.model_version, cases.state, cases.archive,
           (SELECT max(revision) FROM revisions
            WHERE problem = cases.problem AND model_version = cases.model_version) AS revision
    FROM ({}) waiting, LATERAL (
        SELECT * FROM cases WHERE id = waiting.case_id FOR NO KEY UPDATE SKIP LOCKED
    ) cases
    LIMIT :most
"""
_CLAIM_OLDEST = Prepared(
    text(
        _CLAIM.format("""
        SELECT case_id FROM (
            SELECT case_id, id FROM inbox
            WHERE problem = :problem AND fault IS NULL ORDER BY id LIMIT :look
        ) oldest
        GROUP BY case_id ORDER BY min(id)
    """)
    )
)
_CLAIM_THESE = text(_CLAIM.format("SELECT unnest(CAST(:ids AS uuid[])) AS case_id"))
_INPUTS_LOOKED_AT = 8  # for each case that is wanted, since other workers hold some
_LEAST_LOOKED_AT = 500
_WAITING_PROBLEMS = Prepared(
    text("""
    SELECT name FROM problems, LATERAL (
        SELECT id FROM inbox WHERE problem = name AND fault IS NULL ORDER BY id LIMIT 1
    ) oldest
    ORDER BY id
""")
)

_INPUTS = Prepared(
    select(*columns_for(InboxRow, inbox, now=func.statement_timestamp()))
    .where(among(inbox.c.case_id, ()))
    .order_by(inbox.c.id)
)

# These ask for a look at a case as long as there is cause, and the case itself decides. So a
# deadline fires once, and an order that was placed while its test went down is still found.
_CHECK = """
    INSERT INTO inbox (case_id, problem, actor, input)
    SELECT DISTINCT case_id, problem, :actor, :input FROM (
        SELECT orders.case_id, orders.problem FROM {}
        AND orders.status = 'open'
        AND NOT EXISTS (SELECT FROM inbox WHERE case_id = orders.case_id)
        LIMIT 5000
    ) due
"""
_OVERDUE = text(_CHECK.format("orders WHERE deadline <= now()"))
_UNAVAILABLE = text(
    _CHECK.format("""(
        SELECT problem, model_version, unnest(unavailable) AS test FROM (
            SELECT DISTINCT ON (problem, model_version) * FROM revisions
            ORDER BY problem, model_version, revision DESC
        ) current
    ) down
    JOIN orders USING (problem, test) JOIN cases ON cases.id = orders.case_id
    WHERE cases.model_version = down.model_version""")
)
_WAITED_TOO_LONG = text("""
    INSERT INTO inbox (case_id, problem, actor, input)
    SELECT id, problem, :actor, :input FROM cases
    WHERE waits_until <= now() AND NOT EXISTS (SELECT FROM inbox WHERE case_id = cases.id)
    LIMIT 5000
""")


class NewInput(NamedTuple):
    case_id: str
    problem: str
    actor: str
    input: Input
    received_at: datetime | None = None  # if not now


def add(batch: WriteBatch, inputs: Iterable[NewInput]) -> None:
    rows = [
        {
            "case_id": case_id,
            "problem": problem,
            "actor": actor,
            "input": given.model_dump_json(exclude_none=True),
            "received_at": received_at,
        }
        for case_id, problem, actor, given, received_at in inputs
    ]
    batch.change(_ADD, rows)


def add_checks(connection: Connection) -> int:
    """Ask for a look at each case that is overdue, or has an order for a test that is down."""
    given = {"actor": SYSTEM, "input": Check().model_dump_json()}
    queries = _OVERDUE, _UNAVAILABLE, _WAITED_TOO_LONG
    return sum(connection.execute(query, given).rowcount for query in queries)


def waiting_problems(connection: Connection) -> list[str]:
    """List the problems that have inputs, the one that has waited longest first."""
    return [name for (name,) in _WAITING_PROBLEMS.rows(connection)]


def claim_cases(connection: Connection, problem: str, most: int) -> list[ClaimedCase]:
    """Lock up to `most` cases that have inputs and that no other worker holds, the oldest first."""
    look = max(_INPUTS_LOOKED_AT * most, _LEAST_LOOKED_AT)
    return _CLAIM_OLDEST.all_as(ClaimedCase, connection, problem=problem, most=most, look=look)


def claim_again(connection: Connection, case_ids: list[str]) -> list[ClaimedCase]:
    """Lock those of these cases that no other worker holds."""
    claimed = connection.execute(_CLAIM_THESE, {"ids": case_ids, "most": len(case_ids)})
    return all_as(ClaimedCase, claimed)


def inputs_of(connection: Connection, case_ids: Collection[str]) -> list[InboxRow]:
    """Fetch the inputs of these cases, in order of arrival.

    A worker reads them after it has the lock, so that none is stale.
    """
    return _INPUTS.all_as(InboxRow, connection, among=list(case_ids))


def remove(batch: WriteBatch, ids: Collection[int]) -> None:
    statement = f"DELETE FROM inbox WHERE id = ANY(ARRAY(SELECT id FROM {rows_of(inbox)}))"
    batch.change(statement, [{"id": id} for id in ids])


def quarantine(connection: Connection, case_id: str, fault: str | None) -> None:
    """Keep a case's inputs from the workers or, with no fault, give them back."""
    connection.execute(update(inbox).where(inbox.c.case_id == case_id).values(fault=fault))


def waiting_for_archive(
    connection: Connection, after: str, most: int, *, with_failed: bool
) -> list[str]:
    """List the next archived cases that have inputs. `with_failed` adds those tried in vain."""
    is_due = _WAITS_FOR_THE_ARCHIVE if with_failed else inbox.c.fault == IN_THE_ARCHIVE
    query = select(inbox.c.case_id).distinct().where(is_due, inbox.c.case_id > after)
    return list(connection.scalars(query.order_by(inbox.c.case_id).limit(most)))


def release_from_archive(
    connection: Connection, case_ids: Collection[str], failure: str | None = None
) -> None:
    """Give the workers the inputs that wait for these cases, or else note the `failure`."""
    waiting = update(inbox).where(among(inbox.c.case_id, case_ids), _WAITS_FOR_THE_ARCHIVE)
    connection.execute(waiting.values(fault=failure and f"{IN_THE_ARCHIVE}, and {failure}"))


def depth(connection: Connection, problem: str, most: int) -> int:
    """Count the inputs that wait for a problem, counted up to `most`."""
    waiting = select(inbox.c.id).where(inbox.c.problem == problem, inbox.c.fault.is_(None))
    return connection.execute(
        select(func.count()).select_from(waiting.limit(most).subquery())
    ).scalar_one()


def depths(connection: Connection) -> list[InboxDepth]:
    is_live = inbox.c.fault.is_(None)
    oldest = func.extract("epoch", func.now() - func.min(inbox.c.received_at).filter(is_live))
    columns = columns_for(
        InboxDepth,
        inbox,
        inputs=func.count().filter(is_live),
        oldest_seconds=func.coalesce(oldest, 0),
        cases_set_aside=func.count(inbox.c.case_id.distinct()).filter(IS_QUARANTINED),
    )
    return all_as(InboxDepth, connection.execute(select(*columns).group_by(inbox.c.problem)))
