"""The options that `train` and `evaluate` share, and the reading of what they name."""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NoReturn

import typer
from typer import Argument, Option

from probewise.cli.learning.options import TERMS, Confidence, MaxMiss, TableOptions, Words, option
from probewise.cli.output import say
from probewise.cli.reading import pairs
from probewise.errors import InputError
from probewise.wording import quoted

if TYPE_CHECKING:
    from probewise.learn import AcquisitionClassifier
    from probewise.tables.description import TableDescription
    from probewise.tables.past_cases import PastCases
    from probewise.terms.problem import Problem


@dataclass
class Sources(TableOptions):
    table: Annotated[
        Path, Argument(help="Past cases: CSV (also gzipped), a workbook, or a tester's records.")
    ]
    label: Annotated[
        str | None,
        Option(
            metavar="COLUMN",
            help="The column of true labels, unless a test or a tester gives them.",
        ),
    ] = None
    prices: Annotated[
        Path | None,
        option(TERMS, "FILE", "CSV of attribute,cost; optionally group,cost_in_group."),
    ] = None
    price_each: Annotated[
        str | None, option(TERMS, "AMOUNT", "The price of every test that has no other.")
    ] = None
    limits: Annotated[
        Path | None, option(TERMS, "FILE", "CSV of attribute,low,high: the values that pass.")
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
    sites: Annotated[
        int | None, option(TERMS, "N", "Units that a tester tests at once; by default as logged.")
    ] = None
    known: Annotated[
        Words, option(TERMS, "NAME", "An attribute that is in hand at the opening. Repeat it.")
    ] = None
    subgroups: Annotated[
        Words,
        option(TERMS, "ATTRIBUTE[=CUT,...]", "Figures for each category or range.", "--subgroup"),
    ] = None
    max_miss: MaxMiss = None
    confidence: Confidence = None

    @property
    def files(self) -> list[Path | None]:
        return [self.table, self.labels, self.prices, self.limits, self.problem_file]

    @property
    def _holds_records(self) -> bool:
        from probewise.disk import naming
        from probewise.tables.table import holds_records

        with naming(self.table):
            return holds_records(self.table)

    @property
    def _cuts(self) -> dict[str, list[float]] | None:
        """The attributes that --subgroup names, each with its cuts."""
        cuts = {}
        for given in self.subgroups or ():
            name, _, numbers = given.partition("=")
            try:
                cuts[name.strip()] = [float(each) for each in numbers.split(",") if each.strip()]
            except ValueError:
                why = f"{quoted(given)} is not ATTRIBUTE or ATTRIBUTE=CUT,..., as in age=40,65"
                raise InputError(why, field="--subgroup") from None
        return cuts or None

    def _described(self, problem: "Problem") -> "TableDescription":
        from probewise.tables.records.headings import COLUMNS
        from probewise.tables.stated_terms import OUTCOME

        table = self.described(self.problem_file, self.label)
        is_verdict = table.label and COLUMNS.meaning(table.label) == "verdict" and not self.labels
        if (table.label and not (is_verdict and self._holds_records)) or problem.label_from:
            return table
        if not self._holds_records:
            raise InputError("is missing; name the column of true labels", field="--label")
        return table.model_copy(update={"label": OUTCOME})

    def for_training(self) -> tuple["AcquisitionClassifier", "PastCases"]:
        from probewise.learn import AcquisitionClassifier
        from probewise.tables.prices import read_prices
        from probewise.tables.spec_limits import read_spec_limits
        from probewise.tables.stated_terms import StatedTerms
        from probewise.terms.blanks import NOT_ORDERED
        from probewise.training.drafting import names_its_attributes, problem_from_arguments

        prices = self.prices and read_prices(self.prices, self.decimal, self.encoding)
        if prices:
            prices["tests"] = self._not_ignored(prices["tests"])
        limits = self.limits and read_spec_limits(self.limits, self.decimal, self.encoding)
        estimator = AcquisitionClassifier(
            prices,
            pairs(self.error_costs, "--error-cost", "LABEL=COST"),
            problem=self.problem_file,
            limits=limits and self._not_ignored(limits),
            price_each=self.price_each,
            sites=self.sites,
            max_miss=pairs(self.max_miss, "--max-miss", "LABEL=RATE"),
            confidence=self.confidence,
            known=self.known,
            subgroups=self._cuts,
            random_state=self.seed,
        )
        declared = problem_from_arguments(estimator.get_params(deep=False))
        table = self._described(declared)
        estimator.set_params(blank=table.blank or NOT_ORDERED)
        is_named = names_its_attributes(estimator.get_params(deep=False))
        only_priced = is_named and not (self.write_prices or self._holds_records)
        reading = self._for_reading(declared, limits or {})
        past = self.read(self.table, table, reading, only_priced=only_priced)
        stated = StatedTerms.of(past.X)
        if self.write_prices or not (declared.tests or self.price_each or stated.has_times):
            self._offer_price_list(past, declared)
        has_unpriced = not self.price_each and len(declared.used_attributes) < past.X.shape[1]
        if stated.has_times and has_unpriced:
            past.notes.append("A test that has no price costs its time in the records, in seconds.")
        return estimator, past

    def _for_reading(self, declared: "Problem", limits: dict[str, Any]) -> "Problem":
        """Tell a reader of test records the user's spec limits, which outrank the tester's."""
        from probewise.tables.spec_limits import spec_limits_given

        if not (limits and self._holds_records):
            return declared
        attributes = dict(declared.attributes)
        for name, given in spec_limits_given(limits).items():
            attributes[name] = attributes.get(name, given).model_copy(
                update={"limits": given.limits}
            )
        return declared.replaced(attributes=attributes)

    def _not_ignored(self, by_name: dict[str, Any]) -> dict[str, Any]:
        from probewise.tables.ignored import Ignored

        ignored = Ignored(self.ignore or ())
        return {name: each for name, each in by_name.items() if not ignored.covers(name)}

    def for_scoring(self, model: Path) -> tuple["AcquisitionClassifier", "PastCases"]:
        from probewise.learn import AcquisitionClassifier
        from probewise.learn.estimator import model_of
        from probewise.tables.description import TABLE
        from probewise.tables.problem_file import problem_document
        from probewise.terms.blanks import NOT_ORDERED

        is_for_the_table = TABLE in problem_document(self.problem_file)  # and nothing else is read
        terms = (
            self.prices,
            self.price_each,
            self.error_costs,
            self.write_prices,
            self.known,
            self.sites,
        )
        if any(terms) or (self.problem_file and not is_for_the_table):
            raise InputError("a model brings its own prices and costs; give none", field="--model")
        if self.limits:
            raise InputError("a model brings its own spec limits; give none", field="--model")
        if self.max_miss or self.confidence:
            raise InputError("a model brings its own maximum miss rate; give none", field="--model")
        estimator = AcquisitionClassifier.load(model)
        problem = model_of(estimator).problem
        table = self._described(problem)
        estimator.set_params(blank=table.blank or NOT_ORDERED, subgroups=self._cuts)
        return estimator, self.read_for_model(self.table, table, problem)

    def _offer_price_list(self, past: "PastCases", declared: "Problem") -> NoReturn:
        from probewise.tables.prices import write_empty_prices
        from probewise.tables.stated_terms import StatedTerms
        from probewise.training.drafting import refuse_dates

        refuse_dates(
            declared, past.X.drop(columns=list(StatedTerms.of(past.X).attributes), errors="ignore")
        )
        path, usual = self.write_prices, Path("prices.csv")
        can_ask = not path and sys.stdin.isatty() and sys.stderr.isatty() and not usual.exists()
        if can_ask and typer.confirm(
            f"There are no prices. Write {usual} to fill in?", True, err=True
        ):
            path = usual
        if not path:
            raise InputError(
                "there are no prices; give --prices FILE, or tests in the problem file, or one "
                "price for all with --price-each. To get a price list to fill in, add "
                f"--write-prices {usual}"
            )
        logged = StatedTerms.of(past.X).tests.items()
        tests = {column: name for name, test in logged for column in test.attributes}
        write_empty_prices(path, dict.fromkeys(tests.get(name, name) for name in past.X.columns))
        say(f"Wrote {path}. Fill in each cost, 0 for what is free, and give it as --prices {path}.")
        raise typer.Exit(0 if self.write_prices else 2)
