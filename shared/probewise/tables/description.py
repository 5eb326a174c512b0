"""The `[table]` part of a problem file: how to read the table of past cases."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict

from probewise.terms.blanks import Blank
from probewise.terms.fields import Category
from probewise.wording import validated

TABLE = "table"
_Words = Annotated[
    tuple[Category, ...],
    BeforeValidator(lambda raw: raw if isinstance(raw, list | tuple) else [raw]),
]
_Columns = Annotated[
    tuple[str, ...], BeforeValidator(lambda raw: raw.split(",") if isinstance(raw, str) else raw)
]


class TableDescription(BaseModel):
    """The fields are the options of `train` that have the same names. No model keeps them."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    label: str | None = None
    long: _Columns | None = None
    time: str | None = None
    group: str | None = None
    sampled: str | None = None
    given_label: str | None = None
    given_label_codes: dict[Category, Category] = {}  # what the column holds -> the label
    blank: Blank | None = None
    positive: _Words = ()
    where: _Words = ()
    ignore: _Words = ()
    missing: _Words = ()
    unobtainable: _Words = ()
    decimal: Literal[".", ","] | None = None
    encoding: str | None = None
    sheet: str | None = None

    @staticmethod
    def of(problem: Mapping[str, Any], **options: Any) -> "TableDescription":
        """Read a problem file's description. `options` outrank it, and add to its lists."""
        stated = validated(TableDescription, problem.get(TABLE, {}), [TABLE])
        given = validated(TableDescription, {k: v for k, v in options.items() if v})
        changes = {name: getattr(given, name) for name in given.model_fields_set}
        for name in changes.keys() & {"where", "ignore", "missing", "unobtainable"}:
            changes[name] = (*getattr(stated, name), *changes[name])
        return stated.model_copy(update=changes)
