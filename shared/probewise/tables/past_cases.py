"""Reads what `train` and `evaluate` are given: the results, and all that describes each case."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import pandas as pd

from probewise.disk import naming
from probewise.errors import InputError
from probewise.progress import Progress
from probewise.tables.defined_labels import defined_labels, unlabelled_note
from probewise.tables.frames import units_of
from probewise.tables.grid import Grid
from probewise.tables.last_case import LAST_CASE, newest_of
from probewise.tables.layout import Layout, column_named
from probewise.tables.long import case_ids
from probewise.tables.stated_terms import OUTCOME
from probewise.tables.table import cases_meeting, open_table, read_rows
from probewise.terms.values import category_text, folded
from probewise.wording import listed, quoted, unknown

_EXPORTED = ("case_id", "reference", "fully_tested", "given_label", "outcome")
_GIVEN_LABEL = "given_label"
_ROWS_TO_FIND_LABELS = 2000


@dataclass(frozen=True)
class Roles:
    """The columns that describe a case, and are not its attributes."""

    label: str | None  # None where the problem's `label_from` gives the labels
    time: str | None = None
    group: str | None = None
    sampled: str | None = None
    given: str | None = None
    case_id: str | None = None  # in the service's own export

    @property
    def named(self) -> dict[str, str]:
        return {role: column for role, column in vars(self).items() if column}


@dataclass
class PastCases:
    X: pd.DataFrame
    y: pd.Series
    about: dict[str, pd.Series]  # by role, for the roles other than the label
    notes: list[str]

    def rename(self, columns: dict[str, str]) -> None:
        units = {columns.get(name, name): unit for name, unit in units_of(self.X).items()}
        self.X = self.X.rename(columns=columns)
        self.X.attrs["units"] = units

    def decode_given_labels(self, codes: Mapping[str, str]) -> None:
        """Turn codes, such as 1 for yes, into the labels that were given at the time."""
        if "given" not in self.about:
            raise InputError("needs the column of given_label", field="given_label_codes")
        labels = {folded(code): label for code, label in codes.items()}
        self.about["given"] = self.about["given"].map(
            lambda code: labels.get(folded(category_text(code)), code), na_action="ignore"
        )

    def merge_labels(self, positive: Collection[str]) -> None:
        """Turn these labels into `positive`, and all others into `negative`."""
        spellings = {folded(label): label for label in self.y.dropna().unique()}
        for label in positive:
            if folded(label) not in spellings:
                raise unknown("label", label, sorted(spellings.values()), "--positive")

        positives = set(map(folded, positive))
        if "positive" not in spellings:  # the labels that were given may be merged already
            positives.add("positive")

        def merged(label: str) -> str:
            return "positive" if folded(label) in positives else "negative"

        self.y = self.y.map(merged, na_action="ignore")
        if "given" in self.about:
            self.about["given"] = self.about["given"].map(merged, na_action="ignore")


def read_past_cases(
    path: Path,
    roles: Roles,
    layout: Layout,
    labels: Path | None,
    progress: Progress,
    *,
    with_unlabelled: bool = False,
) -> PastCases:
    """Read a table of past cases, with their labels.

    `labels` is a second file, with a row for each case and the column of labels. `with_unlabelled`
    keeps the cases that lack a label, and defines none.
    """
    for role, column in roles.named.items():
        if layout.ignored.covers(column):
            raise InputError(f"the column of the {role} cannot be left out", field="--ignore")
    layout = replace(layout, label=roles.label, time=roles.time, suggests_long=True)
    with naming(path):
        grid = open_table(path, layout)
    grid.report_to(progress)
    exported = _exported_columns(grid.header)
    roles, unused = _with_usual_columns(roles, grid.header, exported, layout)
    if grid.stated:
        roles, unused = _with_columns_of_records(roles, grid, layout)
    layout = replace(layout, about=[*roles.named.values()], ignore=[*layout.ignore, *unused])
    if labels:
        table = _read_both(path, grid, labels, layout)
    else:
        with naming(path):
            if roles.label and not layout.long:
                column_named(roles.label, grid.header)
            table = read_rows(grid, layout)
    with naming(path):
        table = cases_meeting(table, grid.header, layout, grid.notes)
        columns = {role: column_named(name, list(table)) for role, name in roles.named.items()}
    with naming(labels or path):
        may_lack = bool(exported or layout.long or labels or layout.problem.label_from)
        y = table[columns["label"]] if roles.label else pd.Series(None, table.index, object)
        if not with_unlabelled:
            y = y if roles.label else defined_labels(layout.problem, table)
            y = _without_blanks(y, may_lack, grid.notes, is_defined=not roles.label)
    table = table.loc[y.index]
    about = {role: table[name] for role, name in columns.items()}
    case = [column_named(layout.long[0], grid.header)] if layout.long else []
    about.pop("label", None)
    only_filters = layout.filtered - layout.priced if layout.only_priced else set()
    filters = [name for name in table if folded(name) in only_filters]
    X = table.drop(columns=list({*columns.values(), *case, *filters} & set(table)))
    if "case_id" in about:
        X.attrs[LAST_CASE] = newest_of(about["case_id"])
    return PastCases(X, y, about, [f"{path.name}: {note}" for note in grid.notes])


def label_columns(path: Path, layout: Layout) -> list[str]:
    """Find the columns, other than attributes, that mostly hold the problem's labels."""
    with naming(path):
        grid = open_table(path, layout)
        labels = set(map(folded, layout.problem.labels))
        rows = (cells for _, cells in islice(grid.rows, _ROWS_TO_FIND_LABELS))
        return [
            name
            for name, *cells in zip(grid.header, *rows, strict=True)
            if folded(name) not in {*layout.priced, _GIVEN_LABEL}
            and not layout.ignored.covers(name)
            and _mostly_among(labels, cells)
        ]


def label_column(path: Path, layout: Layout) -> str:
    if len(found := label_columns(path, layout)) == 1:
        return found[0]
    with naming(path):
        raise InputError(
            f"{'more than one' if found else 'no'} column holds the labels "
            f"{listed(layout.problem.labels)}; name that of the true ones with --label"
        )


def _mostly_among(labels: set[str], cells: list[object]) -> bool:
    filled = [text for cell in cells if (text := folded(category_text(cell)))]
    return sum(text in labels for text in filled) > len(filled) / 2


def _exported_columns(header: list[str]) -> dict[str, str]:
    """What the last columns are called, if the table is the service's own export."""
    last = header[-len(_EXPORTED) :]
    names = dict(zip(_EXPORTED, last, strict=False))
    fits = len(last) == len(_EXPORTED) and all(n in (e, f"case_{e}") for e, n in names.items())
    return names if fits else {}


def _with_usual_columns(
    roles: Roles, header: list[str], exported: dict[str, str], layout: Layout
) -> tuple[Roles, list[str]]:
    """`roles` with the columns that are known by name, and the export's columns without a role."""
    taken = {*map(folded, roles.named.values()), *layout.priced}
    free = [
        name for name in header if folded(name) not in taken and not layout.ignored.covers(name)
    ]

    def if_free(name: str | None) -> str | None:
        return next((column for column in free if folded(column) == name), None)

    roles = replace(
        roles,
        sampled=roles.sampled or if_free(exported.get("fully_tested")),
        given=roles.given or if_free(exported.get(_GIVEN_LABEL, _GIVEN_LABEL)),
        case_id=if_free(exported.get("case_id")),
    )
    return roles, [n for n in exported.values() if n in free and n not in roles.named.values()]


def _with_columns_of_records(roles: Roles, grid: Grid, layout: Layout) -> tuple[Roles, list[str]]:
    """Give roles to the known columns of test records, and list those without one.

    A record's outcome is also the label that was given at the time.
    """
    assert grid.stated
    if folded(roles.label or "") == OUTCOME:
        roles = replace(roles, given=roles.given or OUTCOME)
    else:  # the spec limits say nothing of another label
        grid.stated = grid.stated.without_spec_limits()
    group = grid.stated.group
    if (
        group
        and not roles.group
        and not layout.ignored.covers(group)
        and group not in layout.priced
    ):
        roles = replace(roles, group=group)
        grid.notes.append(f"Validation keeps each {group} together.")
    taken = {*map(folded, roles.named.values()), *layout.priced}
    return roles, [name for name in grid.stated.about if name not in taken]


def _read_both(path: Path, grid: Grid, labels: Path, layout: Layout) -> pd.DataFrame:
    """The cases of the first file, with the columns of the second."""
    with naming(labels):
        second = open_table(labels, replace(layout, long=None, sheet=None))
        if layout.label:
            column_named(layout.label, second.header)
        shared = [name for name in second.header if folded(name) in map(folded, grid.header)]
        if layout.long:
            in_first = layout.long[0]
            key = next((n for n in shared if folded(n) == folded(in_first)), second.header[0])
        elif len(shared) == 1:
            in_first = key = shared[0]
        else:
            raise InputError(
                "it must share one column with the table, which names the case; it shares "
                + (listed(shared) or "none")
            )
        own = layout.ignored.matching(second.header)
        as_wide = replace(layout, long=None, about=[*layout.about, key], suggests_long=False)
        by_case = read_rows(second, replace(as_wide, ignore=own, where=()))
        by_case[key] = case_ids(by_case[key].fillna(""))
        by_case = by_case.drop_duplicates()
        if (twice := by_case[key].duplicated()).any():
            raise InputError(
                f"row {twice.idxmax()} contradicts an earlier row of its case; if it differs "
                "only in a column that is not needed, leave that out with --ignore"
            )
    with naming(path):
        in_both = layout.ignored.matching(grid.header)
        rest = [name for name in layout.ignore if name not in own or name in in_both]
        table = read_rows(grid, replace(layout, about=[*layout.about, in_first], ignore=rest))
        in_first = column_named(in_first, grid.header)
        ids = case_ids(table[in_first].fillna(""))
    with naming(labels):
        if both := set(map(folded, by_case.columns.drop(key))) & set(map(folded, table)):
            raise InputError(
                f"the table has a column {listed(sorted(both))} too; remove one, or leave both "
                "out with --ignore"
            )
        if not ids.isin(by_case[key]).any():
            raise InputError(
                f"it names none of the table's cases: it has {quoted(by_case[key].iloc[0])}, and "
                f"the table {quoted(ids.iloc[0])}"
            )
    if without_results := int((~by_case[key].isin(ids)).sum()):
        grid.notes.append(
            f"{without_results:,} cases of {labels.name} have no row here, and are left out. If "
            "they were never tested, give each a row without a value."
        )
    grid.notes += [f"In {labels.name}: {note}" for note in second.notes]
    joined = pd.concat([table, by_case.set_index(key).reindex(ids).set_axis(table.index)], axis=1)
    joined.attrs["units"] = units_of(table) | units_of(by_case)
    is_described = layout.long or folded(in_first) in layout.descriptions
    if grid.stated:
        grid.stated.attach_to(joined)
    return joined if is_described else joined.drop(columns=in_first)


def _without_blanks(
    labels: pd.Series, may_lack: bool, notes: list[str], *, is_defined: bool
) -> pd.Series:
    lacking = labels.isna()
    if lacking.all():
        raise InputError(f"no case has a label in column {quoted(labels.name)}")
    if lacking.any() and not may_lack:
        raise InputError(
            f"row {lacking.idxmax()} has no label ({lacking.sum()} rows in all); "
            "give one, or remove the row"
        )
    if lacking.any():
        notes.append(unlabelled_note(int(lacking.sum()), len(labels), is_defined=is_defined))
    return labels[~lacking]
