"""The options that say how to read a table of past cases, for every command that takes one."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Option

from probewise.cli.output import progress
from probewise.cli.reading import Decimal, Encoding, Sheet
from probewise.errors import InputError
from probewise.wording import listed

if TYPE_CHECKING:
    from probewise.tables.description import TableDescription
    from probewise.tables.past_cases import PastCases
    from probewise.terms.problem import Problem

TERMS, _TABLE = "Prices, costs and constraints", "What the table holds"
Words = list[str] | None
Command = Callable[..., None]


def option(panel: str, metavar: str, text: str, *names: str) -> Any:
    return Option(*names, metavar=metavar, help=text, rich_help_panel=panel)


MaxMiss = Annotated[
    Words, option(TERMS, "LABEL=RATE", "Miss at most this share of the label, as in sick=2%.")
]
Confidence = Annotated[
    str | None, option(TERMS, "SHARE", "At which --max-miss must be shown; 95% by default.")
]


@dataclass(kw_only=True)
class TableOptions:
    long: Annotated[
        str | None,
        option(_TABLE, "COLUMNS", "For one row per result: CASE,ATTRIBUTE,VALUE and perhaps UNIT."),
    ] = None
    labels: Annotated[
        Path | None, option(_TABLE, "FILE", "A second table, with each case's id and label.")
    ] = None
    blank: Annotated[
        Literal["not-ordered", "unobtainable"] | None,
        option(
            _TABLE,
            "MEANING",
            "not-ordered by default; unobtainable if a blank was paid for, and failed.",
        ),
    ] = None
    missing: Annotated[
        Words, option(_TABLE, "WORD", "A further word for a blank, or COLUMN=WORD. Repeat it.")
    ] = None
    unobtainable: Annotated[
        Words, option(_TABLE, "WORD", "A further word for a test that failed. Repeat it.")
    ] = None
    time: Annotated[
        str | None, option(_TABLE, "COLUMN", "Dates or times: validate on the later cases.")
    ] = None
    group: Annotated[
        str | None, option(_TABLE, "COLUMN", "Lots or patients: keep each together in validation.")
    ] = None
    sampled: Annotated[
        str | None,
        option(_TABLE, "COLUMN", "Says yes for cases that were fully tested at random."),
    ] = None
    given_label: Annotated[
        str | None,
        option(_TABLE, "COLUMN", "The labels given at the time, for the baseline's errors."),
    ] = None
    positive: Annotated[
        Words, option(_TABLE, "LABEL", "Merge these labels into positive, the rest into negative.")
    ] = None
    ignore: Annotated[
        Words, option(_TABLE, "COLUMN", "Leave this column, test or file out; * is any text.")
    ] = None
    where: Annotated[
        Words, option(_TABLE, "CONDITION", "Use only such rows, as in 'age < 50'. Repeat it.")
    ] = None
    seed: Annotated[
        int, Option(min=0, max=2**32 - 1, help="The same seed gives the same result.")
    ] = 0
    decimal: Decimal = None
    encoding: Encoding = None
    sheet: Sheet = None

    def described(self, problem_file: Path | None, label: str | None) -> "TableDescription":
        """Join these options with the `[table]` of a problem file, which they outrank."""
        from probewise.tables.description import TableDescription
        from probewise.tables.problem_file import problem_document

        names = TableDescription.model_fields.keys() & {
            field.name for field in fields(TableOptions)
        }
        options = {name: getattr(self, name) for name in names}
        return TableDescription.of(problem_document(problem_file), label=label, **options)

    def read(
        self,
        path: Path,
        table: "TableDescription",
        problem: "Problem",
        *,
        only_priced: bool,
        with_unlabelled: bool = False,
    ) -> "PastCases":
        from probewise.tables.layout import Layout
        from probewise.tables.past_cases import Roles, read_past_cases

        if table.positive and problem.label_from:
            raise InputError(
                "has no use beside label_from, which names both labels", field="--positive"
            )
        layout = Layout.described(table, problem, only_priced=only_priced)
        roles = Roles(table.label, table.time, table.group, table.sampled, table.given_label)
        with progress("Reading") as report:
            past = read_past_cases(
                path, roles, layout, self.labels, report, with_unlabelled=with_unlabelled
            )
        if table.given_label_codes:
            past.decode_given_labels(table.given_label_codes)
        if table.positive:
            past.merge_labels(table.positive)
        return past

    def read_for_model(
        self,
        path: Path,
        table: "TableDescription",
        problem: "Problem",
        *,
        with_unlabelled: bool = False,
    ) -> "PastCases":
        """Read only the attributes of a trained model's `problem`, as it spells them."""
        from probewise.tables.stated_terms import StatedTerms
        from probewise.training.drafting import spelled

        attributes = list(problem.attributes)
        past = self.read(path, table, problem, only_priced=True, with_unlabelled=with_unlabelled)
        past.rename({column: spelled(column, attributes) for column in past.X})
        # Where only results make columns, a test that never ran has none.
        may_lack_some = table.long or (StatedTerms.of(past.X).attributes and past.X.shape[1])
        if may_lack_some and (absent := [name for name in attributes if name not in past.X]):
            past.notes.append(f"The table has no result of {listed(absent)}.")
            past.X = past.X.reindex(columns=attributes)
        return past


def refuse_to_overwrite(path: Path, field: str, *inputs: Path | None) -> None:
    if path.is_dir() or any(path.resolve() == given.resolve() for given in inputs if given):
        raise InputError(f"{path} is a folder or one of the inputs", field=field)


def with_options(kind: type[TableOptions]) -> Callable[[Command], Command]:
    """Show Typer the fields of `kind` as parameters, in place of the command's first."""

    def decorate(command: Command) -> Command:
        own = list(inspect.signature(command).parameters.values())[1:]
        shared = inspect.signature(kind).parameters.values()
        of_tables = [each for each in shared if each.kind == each.KEYWORD_ONLY]
        leading = [each for each in shared if each not in of_tables]
        parameters = [each.replace(kind=each.KEYWORD_ONLY) for each in (*leading, *own, *of_tables)]

        @wraps(command)
        def run(**given: Any) -> None:
            command(kind(**{field.name: given.pop(field.name) for field in fields(kind)}), **given)

        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {each.name: each.annotation for each in parameters}
        return run

    return decorate
