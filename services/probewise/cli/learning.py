"""`probewise train` and `probewise evaluate`."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from probewise._wording import quoted, unknown
from probewise.cli.output import AsJson, complain, progress, say, say_json, say_table
from probewise.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from probewise.learn import AcquisitionClassifier

_READING = "If the table is misread"
Table = Annotated[
    Path, Argument(help="Past cases: CSV, a workbook, or a folder of OpenHTF records.")
]
Label = Annotated[str, Option(metavar="COLUMN", help="The column of true labels.")]
Prices = Annotated[
    Path | None, Option(help="CSV of attribute,cost; optionally group,cost_in_group.")
]
ErrorCosts = Annotated[
    list[str] | None,
    Option(
        "--error-cost",
        metavar="LABEL=COST",
        help="The cost of getting a case of this label wrong. Repeat it.",
    ),
]
ProblemFile = Annotated[
    Path | None, Option(help="TOML with panels, units, deadlines, rules, budgets.")
]
Positive = Annotated[
    list[str] | None,
    Option(metavar="LABEL", help="Merge these labels into positive, and the rest into negative."),
]
Ignore = Annotated[list[str] | None, Option(metavar="COLUMN", help="Leave this column out.")]
Seed = Annotated[int, Option(min=0, max=2**32 - 1, help="The same seed gives the same result.")]
Decimal = Annotated[
    str | None,
    Option(metavar="MARK", help='The decimal mark, "." or ",".', rich_help_panel=_READING),
]
Encoding = Annotated[str | None, Option(help="Such as cp1250.", rich_help_panel=_READING)]
Sheet = Annotated[str | None, Option(help="The workbook's sheet.", rich_help_panel=_READING)]


@dataclass
class _Sources:
    table: Path
    label: str
    prices: Path | None
    error_costs: list[str] | None
    problem_file: Path | None
    positive: list[str] | None
    ignore: list[str] | None
    seed: int
    decimal: str | None
    encoding: str | None
    sheet: str | None

    def read(self) -> tuple["AcquisitionClassifier", "pd.DataFrame", "pd.Series"]:
        from probewise.learn import AcquisitionClassifier, read_table
        from probewise.learn.files.prices import read_prices
        from probewise.learn.values import folded

        ignore = self.ignore or []
        ignored = {folded(name) for name in ignore}
        if folded(self.label) in ignored:
            raise InputError("the label's column cannot be left out", field="--ignore")
        prices = self.prices and read_prices(self.prices, self.decimal, self.encoding)
        if prices:
            prices["tests"] = {
                name: t for name, t in prices["tests"].items() if folded(name) not in ignored
            }
        estimator = AcquisitionClassifier(
            prices, self._error_costs(), problem=self.problem_file, random_state=self.seed
        )
        declared = estimator._declared().attributes
        frame = read_table(
            self.table,
            label=self.label,
            categories=[
                name for name, a in declared.items() if a.categories or a.kind == "category"
            ],
            ignore=ignore,
            decimal=self.decimal,
            encoding=self.encoding,
            sheet=self.sheet,
        )
        labels = frame.pop(self.label)
        if (blank := labels.isna()).any():
            raise InputError(
                f"row {blank.idxmax()} has no label ({blank.sum()} rows in all); "
                "give one, or remove the row",
                field=str(self.table),
            )
        if self.positive:
            spellings = {folded(label): label for label in labels.unique()}
            for label in self.positive:
                if folded(label) not in spellings:
                    raise unknown("label", label, sorted(spellings.values()), "--positive")
            is_positive = labels.isin([spellings[folded(label)] for label in self.positive])
            labels = is_positive.map({True: "positive", False: "negative"})
        return estimator, frame, labels

    def _error_costs(self) -> dict[str, str]:
        costs: dict[str, str] = {}
        for given in self.error_costs or ():
            label, _, cost = given.rpartition("=")
            if not label or label in costs:
                why = "is given twice" if label else "is not LABEL=COST"
                raise InputError(f"{quoted(given)} {why}", field="--error-cost")
            costs[label] = cost
        return costs


def train(
    table: Table,
    label: Label,
    out: Annotated[Path, Option(metavar="MODEL", help="The model file to write.")],
    prices: Prices = None,
    error_costs: ErrorCosts = None,
    policy: Annotated[
        str | None, Option(metavar="NAME", help="The policy; auto by default.")
    ] = None,
    problem_file: ProblemFile = None,
    positive: Positive = None,
    ignore: Ignore = None,
    with_evaluation: Annotated[
        bool,
        Option("--evaluate", help="Also cross-validate, and keep the report in the model file."),
    ] = False,
    seed: Seed = 0,
    decimal: Decimal = None,
    encoding: Encoding = None,
    sheet: Sheet = None,
) -> None:
    """Train a model from past cases, a price list and the cost of each error."""
    if out.is_dir() or any(
        out.resolve() == given.resolve() for given in (table, prices, problem_file) if given
    ):
        raise InputError(f"{out} is a folder or one of the inputs", field="--out")
    sources = _Sources(
        table,
        label,
        prices,
        error_costs,
        problem_file,
        positive,
        ignore,
        seed,
        decimal,
        encoding,
        sheet,
    )
    estimator, frame, labels = sources.read()
    with progress("Training") as report:
        estimator.set_params(policy=policy or estimator.policy).fit(frame, labels, progress=report)
    figures = None
    if with_evaluation:
        figures = _evaluated(estimator, frame, labels, [str(estimator.policy)], folds=5)
        _say_figures(figures)
    estimator.save(out, evaluation=figures)
    problem = estimator._model.problem
    kinds = [attribute.kind for attribute in problem.attributes.values()]
    counts = ", ".join(f"{count:,} {name}" for name, count in sorted(labels.value_counts().items()))
    say(f"Trained {estimator.policy} on {len(frame):,} cases: {counts}.")
    say(
        f"Attributes: {kinds.count('number')} numbers, {kinds.count('category')} categories; "
        f"{int(frame.isna().sum().sum()):,} empty cells. "
        f"Testing everything costs {problem.full_price:,.2f}."
    )
    say(f"Wrote {out}. Next: probewise publish {out} --problem NAME")


def evaluate(
    table: Table,
    label: Label,
    prices: Prices = None,
    error_costs: ErrorCosts = None,
    policy: Annotated[
        list[str] | None, Option(metavar="NAME", help="Compare these with all and none. Repeat it.")
    ] = None,
    problem_file: ProblemFile = None,
    positive: Positive = None,
    ignore: Ignore = None,
    folds: Annotated[int, Option(min=2)] = 5,
    as_json: AsJson = False,
    report: Annotated[
        Path | None, Option(metavar="HTML", help="Write a self-contained page.")
    ] = None,
    seed: Seed = 0,
    decimal: Decimal = None,
    encoding: Encoding = None,
    sheet: Sheet = None,
) -> None:
    """Cross-validate the policies on your table: what would each cost per case?"""
    sources = _Sources(
        table,
        label,
        prices,
        error_costs,
        problem_file,
        positive,
        ignore,
        seed,
        decimal,
        encoding,
        sheet,
    )
    figures = _evaluated(*sources.read(), policy, folds)
    if as_json:
        say_json(figures)
    else:
        _say_figures(figures)
    if report:
        from probewise.learn.evaluation.report import render_report
        from probewise.learn.files.disk import write_bytes

        write_bytes(report, render_report(figures, table.name).encode())
        complain(f"Wrote {report}.")


def _evaluated(
    estimator: "AcquisitionClassifier",
    frame: "pd.DataFrame",
    labels: "pd.Series",
    policies: list[str] | None,
    folds: int,
) -> dict[str, Any]:
    from probewise.learn.evaluation import figures

    chosen = [*policies, "all", "none"] if policies else figures.USUAL
    with progress("Cross-validating") as report:
        return figures.evaluate(
            estimator, frame, labels, policies=chosen, folds=folds, progress=report
        )


def _say_figures(figures: dict[str, Any]) -> None:
    def cost(interval: dict[str, float]) -> str:
        return f"{interval['mean']:,.2f} ±{interval['high'] - interval['mean']:,.2f}"

    def errors(by_label: dict[str, dict[str, int]]) -> str:
        lines = []
        for label, counts in by_label.items():
            referred = f" ({counts['referred']} referred)" if counts["referred"] else ""
            lines.append(f"{label} {counts['wrong']}/{counts['cases']}{referred}")
        return ", ".join(lines)

    say(f"Cost per case, with 95% intervals: {figures['cases']:,} cases, {figures['folds']} folds.")
    say_table(
        ["Policy", "Total", "Spend", "Error cost", "Tests", "Wrong, by true label"],
        (
            [
                row["policy"],
                *(cost(row[key]) for key in ("total_cost", "spend", "error_cost")),
                f"{row['tests_per_case']:.1f}",
                errors(row["errors_by_label"]),
            ]
            for row in figures["policies"]
        ),
        numbers_from=1,
    )
