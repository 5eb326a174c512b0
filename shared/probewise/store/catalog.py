"""Keeps problem revisions and models in memory. Both are immutable, so they never go stale."""

from collections.abc import Callable, Hashable, Mapping
from functools import partial
from threading import Lock
from typing import NamedTuple, TypeVar

from cachetools import LRUCache
from sqlalchemy import Connection

from probewise.cases.standing import Baseline, every_test_spend
from probewise.learn.files.model import ModelFile
from probewise.learn.miss_limit.evidence import LimitEvidence
from probewise.learn.model import Model
from probewise.learn.practice import Practice
from probewise.learn.problem import Problem
from probewise.learn.profile import Profile, expected_shares
from probewise.learn.values import Value
from probewise.store import problems
from probewise.store.model_cache import CachedModel, ModelCache

_Key = TypeVar("_Key", bound=Hashable)
_Kept = TypeVar("_Kept")


class _Summary(NamedTuple):
    """The small parts of a model that metrics and reports read for every model."""

    profile: Profile
    practice: Practice | None
    limit_evidence: LimitEvidence | None


class Catalog:
    def __init__(self, model_bytes: int) -> None:
        self._problems: LRUCache[tuple[str, int], Problem] = LRUCache(512)
        self._models = ModelCache(model_bytes)
        self._summaries: LRUCache[tuple[str, int], _Summary] = LRUCache(4096)
        self._baselines: LRUCache[Hashable, Baseline] = LRUCache(4096)
        self._lock = Lock()

    def problem(self, connection: Connection, name: str, revision: int) -> Problem:
        def load() -> Problem:
            return problems.get_terms(connection, name, revision)

        return self._kept(self._problems, (name, revision), load)

    def file(self, connection: Connection, name: str, version: int) -> ModelFile:
        return self._cached(connection, name, version).file

    def model(self, connection: Connection, name: str, version: int, revision: int) -> Model:
        terms = partial(self.problem, connection, name, revision)
        return self._cached(connection, name, version).under(revision, terms)

    def profile(self, connection: Connection, name: str, version: int) -> Profile:
        return self._summary(connection, name, version).profile

    def practice(self, connection: Connection, name: str, version: int) -> Practice | None:
        return self._summary(connection, name, version).practice

    def baseline(
        self,
        connection: Connection,
        name: str,
        version: int,
        revision: int,
        given: Mapping[str, Value],
    ) -> Baseline:
        """Price testing everything, and the practice in the model's table, besides `given`."""

        def work_out() -> Baseline:
            practice = self.practice(connection, name, version)
            terms = self.problem(connection, name, revision)
            today = practice.spend_at(terms, given) if practice else None
            return Baseline(every_test_spend(terms, given), today)

        key = name, revision, frozenset((each, value is None) for each, value in given.items())
        return self._kept(self._baselines, key, work_out)

    def evidence(self, connection: Connection, name: str, version: int) -> LimitEvidence | None:
        return self._summary(connection, name, version).limit_evidence

    def _summary(self, connection: Connection, name: str, version: int) -> _Summary:
        def load() -> _Summary:
            model = _read(connection, name, version).model  # the rest of it is not kept
            return _Summary(expected_shares(model), model.today, model.limit_evidence)

        return self._kept(self._summaries, (name, version), load)

    def _cached(self, connection: Connection, name: str, version: int) -> CachedModel:
        return self._models.get((name, version), partial(_read, connection, name, version))

    def _kept(self, cache: LRUCache[_Key, _Kept], key: _Key, load: Callable[[], _Kept]) -> _Kept:
        with self._lock:
            kept = cache.get(key)
        if kept is None:
            kept = load()
            with self._lock:
                cache[key] = kept
        return kept


def _read(connection: Connection, name: str, version: int) -> ModelFile:
    """It was tried out when it was published."""
    return ModelFile.from_bytes(problems.model_file(connection, name, version), try_out=False)
