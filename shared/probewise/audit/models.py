"""The models and the terms in what an audit reads."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import groupby
from operator import attrgetter

from probewise.audit.record import Source
from probewise.cases.events import CaseOpened
from probewise.cases.history.chain import Event
from probewise.cases.releases import as_run_by
from probewise.cases.unit_records.expanding import expanded
from probewise.deciding.case_mode import CaseMode
from probewise.deciding.model import Model
from probewise.policies.model_file import ModelFile
from probewise.terms.problem import Problem


class Models:
    """Reads each when it is first needed, and keeps the latest few."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._definitions = {(name, number): text for name, number, text in source.revisions()}
        self.terms, self.model = lru_cache(64)(self._terms), lru_cache(16)(self._model)

    def with_derived(self, events: Iterable[Event]) -> Iterator[Event]:
        """Yield the events of whole histories, and after a compact case's those of its record.

        A derived event has no hash here, and a derived decision only what the record says of it.
        """
        for _, of_case in groupby(events, key=attrgetter("case_id")):
            first, *rest = of_case
            if not rest and isinstance(opened := first.data, CaseOpened) and opened.record:
                journal = expanded(first, self.terms(opened.problem, opened.record.revision))
                rest = [each._replace(hash="") for each in journal.events]
            yield from (first, *rest)

    def _terms(self, problem: str, revision: int) -> Problem:
        return Problem.model_validate_json(self._definitions[problem, revision])

    def _model(
        self, problem: str, version: int, revision: int, mode: CaseMode, software: str
    ) -> Model:
        trained = ModelFile.from_bytes(self._source.model_file(problem, version)).model
        return as_run_by(software, trained.under(self.terms(problem, revision)).in_mode(mode))
