"""Brings the cases that earlier releases stored up to date, once, as a part of the migration."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from decimal import Decimal
from functools import partial
from itertools import islice

from sqlalchemy import Connection

from probewise.cases.history.chain import ADMINISTRATION, Event
from probewise.cases.state import Case
from probewise.cases.totals.standing import CaseAmounts, TotalsGroup, standing_of
from probewise.errors import ConflictError
from probewise.store import scans, tables, totals
from probewise.store.catalog import Catalog
from probewise.store.writes import WriteBatch, rows_of

NEEDED_BEFORE = "0008"
"""The cases of a store whose schema is older than this must be folded again."""

_CASES_AT_ONCE = 500
_SAVE_STATES = f"""
    UPDATE cases SET state = new.state FROM {rows_of(tables.cases)} new WHERE cases.id = new.id
"""


def refold_cases(connection: Connection) -> None:
    """Fold each case from its events, and count what testing everything would have cost it.

    This needs the present state machine and the present schema, so it follows the last migration.
    """
    catalog, cases = Catalog(model_bytes=0), _folded(connection)
    while some := list(islice(cases, _CASES_AT_ONCE)):
        with WriteBatch(connection) as batch:
            batch.change(_SAVE_STATES, [{"id": case.id, "state": case.to_json()} for case in some])
            totals.add_cases(batch, _full_spends(connection, catalog, some))


def _folded(connection: Connection) -> Iterator[Case]:
    for chain in scans.chains(connection, scans.ChainFilter(), derived=False):
        if chain.case_id == ADMINISTRATION or not chain.events:
            continue
        try:
            yield Case.from_events([Event.from_body(row.body) for row in chain.events])
        except (ValueError, LookupError, TypeError):
            raise ConflictError(
                f"the history of case {chain.case_id} cannot be read, so nothing was migrated; "
                "run `probewise audit verify` with the release that you have, and restore a backup"
            ) from None


def _full_spends(
    connection: Connection, catalog: Catalog, cases: Sequence[Case]
) -> dict[TotalsGroup, CaseAmounts]:
    spends: dict[TotalsGroup, Decimal] = defaultdict(Decimal)
    for case in cases:
        compare_spend = partial(
            catalog.compared_spend, connection, case.problem, case.model_version
        )
        group, amounts = standing_of(case, compare_spend)
        spends[group] += amounts.full_spend
    return {group: CaseAmounts(full_spend=spend) for group, spend in spends.items()}
