"""The options that `train` and `evaluate` share, and the reading of what they name."""

import inspect
import sys
from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, NoReturn

import typer
from typer import Argument, Option

from probewise.cli.output import progress, say
from probewise.cli.reading import Decimal, Encoding, Sheet
from probewise.errors import InputError
from probewise.wording import listed, quoted

if TYPE_CHECKING:
    from probewise.learn import AcquisitionClassifier
    from probewise.learn.files.past_cases import PastCases
    from probewise.learn.problem import Problem

_TERMS, _TABLE = "Prices and costs", "What the table holds"
Words = list[str] | None


def _option(panel: str, metavar: str, text: str, *names: str) -> Any:
    return Option(*names, metavar=metavar, help=text, rich_help_panel=panel)


@dataclass
class Sources:
    table: Annotated[
        Path, Argument(help="Past cases: CSV (also gzipped), a workbook, or OpenHTF records.")
    ]
    label: Annotated[str, Option(metavar="COLUMN", help="The column of true labels.")]
    prices: Annotated[
        Path | None,
        _option(_TERMS, "FILE", "CSV of attribute,cost; optionally group,cost_in_group."),
    ] = None
    error_costs: Annotated[
        Words,
        _option(
            _TERMS, "LABEL=COST", "The cost of getting this label wrong. Repeat it.", "--error-cost"
        ),
    ] = None
    problem_file: Annotated[
        Path | None, _option(_TERMS, "FILE", "TOML with panels, units, deadlines, rules, budgets.")
    ] = None
    write_prices: Annotated[
        Path | None, _option(_TERMS, "FILE", "Only write a price list for the table, to fill in.")
    ] = None
    long: Annotated[
        str | None,
        _option(
            _TABLE, "COLUMNS", "For one row per result: CASE,ATTRIBUTE,VALUE and perhaps UNIT."
        ),
    ] = None
    labels: Annotated[
        Path | None, _option(_TABLE, "FILE", "A second table, with each case's id and label.")
    ] = None
    blank: Annotated[
        Literal["not-ordered", "unobtainable"],
        _option(
            _TABLE, "MEANING", "not-ordered; or unobtainable, if a blank was paid for and failed."
        ),
    ] = "not-ordered"
    missing: Annotated[Words, _option(_TABLE, "WORD", "A further word for a blank. Repeat it.")] = (
        None
    )
    unobtainable: Annotated[
        Words, _option(_TABLE, "WORD", "A further word for a test that failed. Repeat it.")
    ] = None
    time: Annotated[
        str | None, _option(_TABLE, "COLUMN", "Dates or times: validate on the later cases.")
    ] = None
    group: Annotated[
        str | None, _option(_TABLE, "COLUMN", "Lots or patients: keep each together in validation.")
    ] = None
    sampled: Annotated[
        str | None,
        _option(_TABLE, "COLUMN", "Says yes for cases that were fully tested at random."),
    ] = None
    given_label: Annotated[
        str | None, _option(_TABLE, "COLUMN", "The labels given at the time, for today's errors.")
    ] = None
    positive: Annotated[
        Words, _option(_TABLE, "LABEL", "Merge these labels into positive, the rest into negative.")
    ] = None
    ignore: Annotated[Words, _option(_TABLE, "COLUMN", "Leave this column or test out.")] = None
    seed: Annotated[
        int, Option(min=0, max=2**32 - 1, help="The same seed gives the same result.")
    ] = 0
    decimal: Decimal = None
    encoding: Encoding = None
    sheet: Sheet = None

    def refuse_to_overwrite(self, path: Path, option: str, *others: Path | None) -> None:
        inputs = (self.table, self.labels, self.prices, self.problem_file, *others)
        if path.is_dir() or any(path.resolve() == given.resolve() for given in inputs if given):
            raise InputError(f"{path} is a folder or one of the inputs", field=option)

    def for_training(self) -> tuple["AcquisitionClassifier", "PastCases"]:
        from probewise.learn import AcquisitionClassifier
        from probewise.learn.arguments import problem_from_arguments
        from probewise.learn.files.prices import read_prices
        from probewise.learn.values import folded

        prices = self.prices and read_prices(self.prices, self.decimal, self.encoding)
        if prices:
            ignored = set(map(folded, self.ignore or ()))
            prices["tests"] = {n: t for n, t in prices["tests"].items() if folded(n) not in ignored}
        estimator = AcquisitionClassifier(
            prices,
            self._error_costs(),
            problem=self.problem_file,
            blank=self.blank,
            random_state=self.seed,
        )
        declared = problem_from_arguments(estimator.get_params(deep=False))
        past = self._read(declared)
        if self.write_prices or not declared.tests:
            self._offer_price_list(past, declared)
        return estimator, past

    def for_scoring(self, model: Path) -> tuple["AcquisitionClassifier", "PastCases"]:
        from probewise.learn import AcquisitionClassifier
        from probewise.learn.drafting import spelled
        from probewise.learn.estimator import model_of

        if self.prices or self.error_costs or self.problem_file or self.write_prices:
            raise InputError("a model brings its own prices and costs; give none", field="--model")
        estimator = AcquisitionClassifier.load(model).set_params(blank=self.blank)
        attributes = list(model_of(estimator).problem.attributes)
        past = self._read(model_of(estimator).problem, only_priced=True)
        past.rename({column: spelled(column, attributes) for column in past.X})
        if self.long and (absent := [name for name in attributes if name not in past.X]):
            past.notes.append(f"The table has no result of {listed(absent)}.")
            past.X = past.X.reindex(columns=attributes)
        return estimator, past

    def _read(self, problem: "Problem", *, only_priced: bool = False) -> "PastCases":
        from probewise.learn.files.layout import Layout
        from probewise.learn.files.past_cases import Roles, read_past_cases

        layout = Layout(
            long=None if self.long is None else self.long.split(","),
            ignore=self.ignore or (),
            missing=self.missing or (),
            unobtainable=self.unobtainable or (),
            problem=problem,
            only_priced=only_priced,
            decimal=self.decimal,
            encoding=self.encoding,
            sheet=self.sheet,
        )
        roles = Roles(self.label, self.time, self.group, self.sampled, self.given_label)
        with progress("Reading") as report:
            past = read_past_cases(self.table, roles, layout, self.labels, report)
        if self.positive:
            past.merge_labels(self.positive)
        return past

    def _offer_price_list(self, past: "PastCases", declared: "Problem") -> NoReturn:
        from probewise.learn.drafting import refuse_dates
        from probewise.learn.files.prices import write_empty_prices

        refuse_dates(declared, past.X)
        path, usual = self.write_prices, Path("prices.csv")
        can_ask = not path and sys.stdin.isatty() and sys.stderr.isatty() and not usual.exists()
        if can_ask and typer.confirm(
            f"There are no prices. Write {usual} to fill in?", True, err=True
        ):
            path = usual
        if not path:
            raise InputError(
                "there are no prices; give --prices FILE, or tests in the problem file. "
                f"To get a price list to fill in, add --write-prices {usual}"
            )
        write_empty_prices(path, past.X.columns)
        say(f"Wrote {path}. Fill in each cost, 0 for what is free, and give it as --prices {path}.")
        raise typer.Exit(0 if self.write_prices else 2)

    def _error_costs(self) -> dict[str, str]:
        costs: dict[str, str] = {}
        for given in self.error_costs or ():
            label, _, cost = given.rpartition("=")
            if not label or label in costs:
                why = "is given twice" if label else "is not LABEL=COST"
                raise InputError(f"{quoted(given)} {why}", field="--error-cost")
            costs[label] = cost
        return costs


def with_sources(command: Callable[..., None]) -> Callable[..., None]:
    """Shows Typer the fields of `Sources` as parameters, in place of the command's first."""
    shared = inspect.signature(Sources).parameters.values()
    _, *own = inspect.signature(command).parameters.values()
    parameters = [each.replace(kind=each.KEYWORD_ONLY) for each in (*shared, *own)]

    @wraps(command)
    def run(**given: Any) -> None:
        command(
            Sources(**{field.name: given.pop(field.name) for field in fields(Sources)}), **given
        )

    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in parameters}
    return run
