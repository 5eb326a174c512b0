"""Small builders that the queries share."""

from collections.abc import Collection
from typing import Any, NamedTuple, TypeVar

from sqlalchemy import ColumnElement, Result, Select, Table, any_, bindparam
from sqlalchemy.dialects.postgresql import ARRAY

Query = Select[*tuple[Any, ...]]
_Row = TypeVar("_Row", bound=NamedTuple)


def columns_for(
    shape: type[NamedTuple], table: Table, **others: ColumnElement[Any]
) -> list[ColumnElement[Any]]:
    """A column for each of the shape's fields, in order: from `others`, or else from `table`."""
    return [others[name].label(name) if name in others else table.c[name] for name in shape._fields]


def all_as(shape: type[_Row], result: Result[*tuple[Any, ...]]) -> list[_Row]:
    return list(map(shape._make, result.all()))


def first_as(shape: type[_Row], result: Result[*tuple[Any, ...]]) -> _Row | None:
    return next(iter(all_as(shape, result)), None)


def among(column: ColumnElement[Any], values: Collection[Any]) -> ColumnElement[bool]:
    """`column IN values`, as the one parameter `among`: the statement suits any number."""
    return column == any_(bindparam("among", list(values), ARRAY(column.type)))
