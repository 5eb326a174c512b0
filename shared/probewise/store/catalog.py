"""Keeps problem revisions and models in memory. Both are immutable, so they never go stale."""

from collections.abc import Callable, Hashable, Mapping
from decimal import Decimal
from threading import Lock
from typing import NamedTuple, TypeVar

from cachetools import LRUCache
from sqlalchemy import Connection

from probewise.learn.files.model import ModelFile
from probewise.learn.miss_limit.evidence import LimitEvidence
from probewise.learn.model import Model
from probewise.learn.practice import Practice
from probewise.learn.problem import Problem
from probewise.learn.profile import Profile, expected_shares
from probewise.learn.values import Value
from probewise.store import problems

_Key = TypeVar("_Key", bound=Hashable)
_Kept = TypeVar("_Kept")


class _Summary(NamedTuple):
    """The small parts of a model that metrics and reports read for every model."""

    profile: Profile
    practice: Practice | None
    limit_evidence: LimitEvidence | None


class Catalog:
    def __init__(self) -> None:
        self._problems: LRUCache[tuple[str, int], Problem] = LRUCache(512)
        self._files: LRUCache[tuple[str, int], ModelFile] = LRUCache(16)
        self._models: LRUCache[tuple[str, int], Model] = LRUCache(16)
        self._summaries: LRUCache[tuple[str, int], _Summary] = LRUCache(4096)
        self._today_spends: LRUCache[Hashable, Decimal | None] = LRUCache(512)
        self._lock = Lock()

    def problem(self, connection: Connection, name: str, revision: int) -> Problem:
        def load() -> Problem:
            return problems.get_terms(connection, name, revision)

        return self._kept(self._problems, (name, revision), load)

    def file(self, connection: Connection, name: str, version: int) -> ModelFile:
        def load() -> ModelFile:
            return ModelFile.from_bytes(problems.model_file(connection, name, version))

        return self._kept(self._files, (name, version), load)

    def model(self, connection: Connection, name: str, version: int, revision: int) -> Model:
        def load() -> Model:
            trained = self.file(connection, name, version).model
            return trained.under(self.problem(connection, name, revision))

        return self._kept(self._models, (name, revision), load)

    def profile(self, connection: Connection, name: str, version: int) -> Profile:
        return self._summary(connection, name, version).profile

    def practice(self, connection: Connection, name: str, version: int) -> Practice | None:
        return self._summary(connection, name, version).practice

    def today_spend(
        self,
        connection: Connection,
        name: str,
        version: int,
        revision: int,
        given: Mapping[str, Value],
    ) -> Decimal | None:
        """What the practice in the model's table spends at a revision's prices, besides `given`."""

        def work_out() -> Decimal | None:
            practice = self.file(connection, name, version).model.today
            terms = self.problem(connection, name, revision)
            return practice.spend_at(terms, given) if practice else None

        key = name, revision, frozenset((each, value is None) for each, value in given.items())
        return self._kept(self._today_spends, key, work_out)

    def evidence(self, connection: Connection, name: str, version: int) -> LimitEvidence | None:
        return self._summary(connection, name, version).limit_evidence

    def _summary(self, connection: Connection, name: str, version: int) -> _Summary:
        def load() -> _Summary:
            model = self.file(connection, name, version).model
            return _Summary(expected_shares(model), model.today, model.limit_evidence)

        return self._kept(self._summaries, (name, version), load)

    def _kept(self, cache: LRUCache[_Key, _Kept], key: _Key, load: Callable[[], _Kept]) -> _Kept:
        with self._lock:
            kept = cache.get(key)
        if kept is None:
            kept = load()
            with self._lock:
                cache[key] = kept
        return kept
