"""Inputs that have been acknowledged and wait for a worker."""

from collections.abc import Collection, Iterable, Sequence

from sqlalchemy import Connection, func, select, text, update

from probewise.cases.events import SYSTEM
from probewise.cases.inputs import Check, Input
from probewise.store import database
from probewise.store.database import Record
from probewise.store.tables import inbox

# Each problem's oldest inputs take turns, so that a backlog on one does not starve another.
# FOR UPDATE would block those who only refer to the case.
_CLAIM = text("""
    SELECT cases.id::text, cases.problem, cases.model_version, cases.state,
           (SELECT max(revision) FROM revisions
            WHERE problem = cases.problem AND model_version = cases.model_version) AS revision
    FROM (
        SELECT case_id, min(turn) AS turn
        FROM problems, LATERAL (
            SELECT case_id, row_number() OVER (ORDER BY id) AS turn FROM inbox
            WHERE problem = problems.name AND fault IS NULL ORDER BY id LIMIT :look
        ) oldest
        GROUP BY case_id ORDER BY turn
    ) waiting, LATERAL (
        SELECT * FROM cases WHERE id = waiting.case_id FOR NO KEY UPDATE SKIP LOCKED
    ) cases
    LIMIT :most
""")

_INPUTS = (
    select(inbox, func.statement_timestamp().label("now"))
    .where(database.among(inbox.c.case_id, ()))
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


def add(connection: Connection, inputs: Iterable[tuple[str, str, str, Input]]) -> None:
    """Each is (case id, problem, actor, input)."""
    rows = [
        {
            "case_id": case_id,
            "problem": problem,
            "actor": actor,
            "input": given.model_dump_json(exclude_none=True),
        }
        for case_id, problem, actor, given in inputs
    ]
    database.insert_rows(connection, inbox, rows)


def add_checks(connection: Connection) -> int:
    """Ask for a look at each case with an order that is overdue or whose test is unavailable."""
    given = {"actor": SYSTEM, "input": Check().model_dump_json()}
    return sum(connection.execute(query, given).rowcount for query in (_OVERDUE, _UNAVAILABLE))


def claim_cases(connection: Connection, most: int) -> Sequence[Record]:
    """Lock up to `most` cases that have inputs and that no other worker holds."""
    return connection.execute(_CLAIM, {"most": most, "look": 8 * most}).all()


def inputs_of(connection: Connection, case_ids: Collection[str]) -> Sequence[Record]:
    """In order of arrival, each with the time now. Read after the lock, so that none is stale."""
    return connection.execute(_INPUTS, {"among": list(case_ids)}).all()


def remove(connection: Connection, ids: Collection[int]) -> None:
    sql = f"DELETE FROM inbox WHERE id = ANY(ARRAY(SELECT id FROM {database.rows_as(inbox)}))"
    database.execute_with_rows(connection, sql, [{"id": id} for id in ids])


def set_aside(connection: Connection, case_id: str, fault: str | None) -> None:
    """Keep a case's inputs from the workers or, with no fault, give them back."""
    connection.execute(update(inbox).where(inbox.c.case_id == case_id).values(fault=fault))


def backlog(connection: Connection, problem: str, most: int) -> int:
    """The inputs that wait for a problem, counted up to `most`."""
    waiting = select(inbox.c.id).where(inbox.c.problem == problem, inbox.c.fault.is_(None))
    return connection.execute(
        select(func.count()).select_from(waiting.limit(most).subquery())
    ).scalar_one()


def depths(connection: Connection) -> Sequence[Record]:
    """Per problem: inputs that wait, the age of the oldest in seconds, and cases set aside."""
    live = inbox.c.fault.is_(None)
    oldest = func.extract("epoch", func.now() - func.min(inbox.c.received_at).filter(live))
    query = select(
        inbox.c.problem,
        func.count().filter(live).label("depth"),
        func.coalesce(oldest, 0).label("age"),
        func.count(inbox.c.case_id.distinct()).filter(~live).label("set_aside"),
    )
    return connection.execute(query.group_by(inbox.c.problem)).all()
