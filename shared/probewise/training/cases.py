"""The cases that a user hands to training or to an evaluation, checked and encoded once."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import pandas as pd
from numpy.typing import NDArray
from sklearn.utils import check_random_state

from probewise.deciding.arrays import Flags, Floats, Indices
from probewise.tables.defined_labels import defined_labels, unlabelled_note
from probewise.tables.frames import as_frame, encode_frame
from probewise.tables.stated_terms import StatedTerms
from probewise.tables.times import read_times
from probewise.terms.blanks import Blank, checked_blank
from probewise.terms.problem import Problem
from probewise.terms.problem_checks import checked
from probewise.training.definition import refuse_contradictions, with_found_definition
from probewise.training.drafting import attribute_columns, drafted
from probewise.training.implausible import implausible_values, refuse_piles
from probewise.training.labels import Labels, read_labels, rows_for_problem
from probewise.training.past_table import PastTable, group_codes, marks, per_case
from probewise.training.program import with_program_found
from probewise.training.replay.practice import given_labels
from probewise.training.subgroups import with_cuts
from probewise.training.trainer import Trainer
from probewise.training.tuning.holding_out import hold_out


class About(NamedTuple):
    """What describes the cases besides their values, as `AcquisitionClassifier.fit` takes it."""

    sampled: Any = None
    given: Any = None
    time: Any = None
    groups: Any = None
    fit_only: Any = None


@dataclass(frozen=True)
class TrainingCases:
    table: PastTable
    frame: pd.DataFrame  # the attributes' columns, not encoded
    source: Any  # X as the user gave it
    classes: NDArray[Any]  # the labels, of the type that y had
    about: About
    blank: Blank
    seed: int
    notes: list[str]  # on values that can hardly be right, and on how the labels came about

    @classmethod
    def of(cls, arguments: Mapping[str, Any], X: Any, y: Any, about: About) -> Self:
        """Read cases for a new model. `arguments` are those of the estimator."""
        frame, declared = attribute_columns(arguments, X)
        stated, notes = StatedTerms.of(X), list[str]()
        is_whole = frame.shape[1] == as_frame(X).shape[1]
        if y is None and declared.label_from:
            frame, y, about, notes = _with_defined_labels(declared, frame, about)
        labels = read_labels(y, frame)
        problem = drafted(declared, arguments, stated, frame, labels)
        source = X if is_whole and not notes else frame
        cases = cls._encoded(problem, arguments, source, frame, labels, about)
        refuse_piles(cases.table, frame.index, stated.attributes)
        if problem.program:
            cases = replace(
                cases, table=replace(cases.table, problem=with_program_found(cases.table))
            )
        if problem.label_from:
            return replace(cases, notes=[*notes, *cases.notes])
        table, found = with_found_definition(cases.table)
        return replace(cases, table=table, notes=[*cases.notes, *found])

    @classmethod
    def for_model(
        cls,
        problem: Problem,
        classes: NDArray[Any],
        arguments: Mapping[str, Any],
        X: Any,
        y: Any,
        about: About,
    ) -> Self:
        """Read cases for a model that is trained already, and has this problem and these labels."""
        notes: list[str] = []
        if arguments["subgroups"]:
            asked = problem.replaced(subgroups=problem.subgroups | dict(arguments["subgroups"]))
            cuts = with_cuts(asked, as_frame(X, list(problem.attributes)))
            problem = checked(problem.replaced(subgroups=cuts))
        if y is None and problem.label_from:
            frame = as_frame(X, list(problem.attributes))
            X, y, about, notes = _with_defined_labels(problem, frame, about)
        frame, codes = rows_for_problem(problem, X, y)
        cases = cls._encoded(problem, arguments, X, frame, Labels(codes, classes), about)
        return replace(cases, notes=[*notes, *cases.notes])

    @classmethod
    def _encoded(
        cls,
        problem: Problem,
        arguments: Mapping[str, Any],
        source: Any,
        frame: pd.DataFrame,
        labels: Labels,
        about: About,
    ) -> Self:
        blank, cells = checked_blank(arguments["blank"]), encode_frame(problem, frame)
        sampled = marks(about.sampled, frame, "sampled")
        table = PastTable.of_cells(problem, cells, labels.codes, blank, sampled)
        if problem.label_from:
            refuse_contradictions(table, frame.index)
        seed = int(check_random_state(arguments["random_state"]).randint(2**31))
        notes = list(implausible_values(problem, cells, frame.index))
        return cls(table, frame, source, labels.classes, about, blank, seed, notes)

    @cached_property
    def given(self) -> Indices | None:
        return given_labels(self.about.given, self.frame, self.table.problem)

    @cached_property
    def groups(self) -> Indices | None:
        return group_codes(self.about.groups, self.frame)

    @cached_property
    def moments(self) -> pd.Series | None:
        """Each case's time, as it was written."""
        return None if self.about.time is None else per_case(self.about.time, self.frame, "time")

    @cached_property
    def times(self) -> Floats | None:
        zone = self.table.problem.time_zone
        return None if self.moments is None else read_times(self.moments, zone)

    @cached_property
    def fit_only(self) -> Flags:
        return marks(self.about.fit_only, self.frame, "fit_only")

    def trainer(self) -> Trainer:
        """Make the trainer for these cases. Under a maximum miss rate, it holds some out."""
        table, given, fit_only = self.table, self.given, self.fit_only
        split = None
        if table.problem.max_miss:
            split = hold_out(table, self.seed, self.times, self.groups, fit_only)
        return Trainer(table, self.source, self.seed, given, split, self.groups, self.times)


def _with_defined_labels(
    problem: Problem, frame: pd.DataFrame, about: About
) -> tuple[pd.DataFrame, pd.Series, About, list[str]]:
    """Label the cases by `label_from`, and leave out those without a result, with a note."""
    labels = defined_labels(problem, frame)
    kept = labels.notna().to_numpy()
    if kept.all():
        return frame, labels, about, []
    parts = (
        None if each is None else per_case(each, frame, name)[kept]
        for name, each in about._asdict().items()
    )
    note = unlabelled_note(int((~kept).sum()), len(kept), is_defined=True)
    return frame[kept], labels[kept], About(*parts), [note]
