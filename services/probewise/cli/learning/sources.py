"""The options that `train` and `evaluate` share, and the reading of what they name."""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer
from typer import Argument, Option

from probewise.cli.learning.options import TERMS, Confidence, MaxMiss, TableOptions, Words, option
from probewise.cli.output import say
from probewise.cli.reading import pairs
from probewise.errors import InputError

if TYPE_CHECKING:
    from probewise.learn import AcquisitionClassifier
    from probewise.learn.files.past_cases import PastCases
    from probewise.learn.problem import Problem


@dataclass
class Sources(TableOptions):
    table: Annotated[
        Path, Argument(help="Past cases: CSV (also gzipped), a workbook, or OpenHTF records.")
    ]
    label: Annotated[str, Option(metavar="COLUMN", help="The column of true labels.")]
    prices: Annotated[
        Path | None,
        option(TERMS, "FILE", "CSV of attribute,cost; optionally group,cost_in_group."),
    ] = None
    error_costs: Annotated[
        Words,
        option(
            TERMS, "LABEL=COST", "The cost of getting this label wrong. Repeat it.", "--error-cost"
        ),
    ] = None
    problem_file: Annotated[
        Path | None, option(TERMS, "FILE", "TOML with panels, units, deadlines, rules, budgets.")
    ] = None
    write_prices: Annotated[
        Path | None, option(TERMS, "FILE", "Only write a price list for the table, to fill in.")
    ] = None
    max_miss: MaxMiss = None
    confidence: Confidence = None

    @property
    def files(self) -> list[Path | None]:
        return [self.table, self.labels, self.prices, self.problem_file]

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
            pairs(self.error_costs, "--error-cost", "LABEL=COST"),
            problem=self.problem_file,
            max_miss=pairs(self.max_miss, "--max-miss", "LABEL=RATE"),
            confidence=self.confidence,
            blank=self.blank,
            random_state=self.seed,
        )
        declared = problem_from_arguments(estimator.get_params(deep=False))
        past = self.read(self.table, self.label, declared)
        if self.write_prices or not declared.tests:
            self._offer_price_list(past, declared)
        return estimator, past

    def for_scoring(self, model: Path) -> tuple["AcquisitionClassifier", "PastCases"]:
        from probewise.learn import AcquisitionClassifier
        from probewise.learn.estimator import model_of

        if self.prices or self.error_costs or self.problem_file or self.write_prices:
            raise InputError("a model brings its own prices and costs; give none", field="--model")
        if self.max_miss or self.confidence:
            raise InputError("a model brings its own limit on misses; give none", field="--model")
        estimator = AcquisitionClassifier.load(model).set_params(blank=self.blank)
        return estimator, self.read_for_model(self.table, self.label, model_of(estimator).problem)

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
