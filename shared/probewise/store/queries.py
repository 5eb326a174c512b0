"""Small builders that the queries share."""

from collections.abc import Collection
from typing import Any, NamedTuple, TypeVar

from sqlalchemy import (
    ColumnElement,
    Connection,
    Result,
    Select,
    Table,
    any_,
    bindparam,
    cast,
    func,
    select,
)
from sqlalchemy.dialects.postgresql import ARRAY

from probewise.store.rows import Place

MOST_COUNTED = 100_000
Query = Select[*tuple[Any, ...]]
_Row = TypeVar("_Row", bound=NamedTuple)


def columns_for(
    shape: type[NamedTuple], table: Table, **others: ColumnElement[Any]
) -> list[ColumnElement[Any]]:
    """List a column for each of the shape's fields, in order.

    It comes from `others`, or else from `table`.
    """
    return [others[name].label(name) if name in others else table.c[name] for name in shape._fields]


def all_as(shape: type[_Row], result: Result[*tuple[Any, ...]]) -> list[_Row]:
    return list(map(shape._make, result.all()))


def first_as(shape: type[_Row], result: Result[*tuple[Any, ...]]) -> _Row | None:
    return next(iter(all_as(shape, result)), None)


def among(column: ColumnElement[Any], values: Collection[Any]) -> ColumnElement[bool]:
    """Build `column IN values` with the one parameter `among`, so that it suits any number.

    The subquery hides the values from the planner, which would otherwise plan anew for each call.
    """
    kind = ARRAY(column.type)
    return column == any_(
        cast(select(bindparam("among", list(values), kind)).scalar_subquery(), kind)
    )


def count(connection: Connection, query: Query) -> int:
    counted = select(func.count()).select_from(query.limit(MOST_COUNTED).subquery())
    return connection.execute(counted).scalar_one()


def place_of(connection: Connection, keys: Query, passed: Query | None, size: int) -> Place:
    """Work out where a page stands in its list.

    `keys` selects a list's keys, and `passed` those before the page, the nearest first.
    """
    if passed is None:
        return Place(count(connection, keys), 0, None)
    previous = connection.execute(passed.offset(size).limit(1)).first()
    return Place(
        count(connection, keys), count(connection, passed), tuple(previous) if previous else None
    )
