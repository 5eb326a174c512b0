"""Keeps problem revisions and models in memory.

Neither ever changes, but a restore from a backup gives their numbers out again. So each is kept
under its number and the time at which it was stored, which each unit of work reads anew.
"""

from collections.abc import Callable, Hashable, Mapping
from datetime import datetime
from functools import partial
from threading import Lock
from typing import NamedTuple, TypeVar
from weakref import WeakKeyDictionary

from cachetools import LRUCache
from sqlalchemy import Connection

from probewise.cases.totals.standing import ComparedSpend, every_test_spend
from probewise.deciding.baseline import Baseline
from probewise.deciding.miss_rate.evidence import MissRateEvidence
from probewise.deciding.model import Model
from probewise.deciding.profile import Profile, expected_shares
from probewise.policies.model_file import ModelFile
from probewise.store import problems
from probewise.store.model_cache import CachedModel, ModelCache
from probewise.terms.problem import Problem
from probewise.terms.values import Value

_Key = TypeVar("_Key", bound=Hashable)
_Kept = TypeVar("_Kept")


class _Identity(NamedTuple):
    """Tells a revision or a model from any other that has had its number. The latest sorts last."""

    stored_at: datetime
    problem: str
    number: int


_StoredAt = Callable[[Connection, str, int], datetime]


class _Summary(NamedTuple):
    """The small parts of a model that metrics and reports read for every model."""

    profile: Profile
    baseline: Baseline | None
    miss_rate_evidence: MissRateEvidence | None
    has_report: bool


class Catalog:
    def __init__(self, model_bytes: int) -> None:
        self._problems: LRUCache[_Identity, Problem] = LRUCache(512)
        self._models = ModelCache(model_bytes)
        self._summaries: LRUCache[_Identity, _Summary] = LRUCache(4096)
        self._compared_spends: LRUCache[Hashable, ComparedSpend] = LRUCache(4096)
        # A unit of work has a `Connection` object of its own, though the pool reuses what it wraps.
        self._identities: WeakKeyDictionary[Connection, dict[Hashable, _Identity]] = (
            WeakKeyDictionary()
        )
        self._lock = Lock()

    def problem(self, connection: Connection, name: str, revision: int) -> Problem:
        def load() -> Problem:
            return problems.get_terms(connection, name, revision)

        return self._kept(self._problems, self._revision(connection, name, revision), load)

    def file(self, connection: Connection, name: str, version: int) -> ModelFile:
        return self._cached(connection, name, version).file

    def model(self, connection: Connection, name: str, version: int, revision: int) -> Model:
        terms = partial(self.problem, connection, name, revision)
        identity = self._revision(connection, name, revision)
        return self._cached(connection, name, version).under(identity, terms)

    def profile(self, connection: Connection, name: str, version: int) -> Profile:
        return self._summary(connection, name, version).profile

    def baseline(self, connection: Connection, name: str, version: int) -> Baseline | None:
        return self._summary(connection, name, version).baseline

    def compared_spend(
        self,
        connection: Connection,
        name: str,
        version: int,
        revision: int,
        given: Mapping[str, Value],
    ) -> ComparedSpend:
        """Price testing everything, and the model's baseline, besides `given`."""

        def work_out() -> ComparedSpend:
            baseline = self.baseline(connection, name, version)
            terms = self.problem(connection, name, revision)
            today = baseline.spend_at(terms, given) if baseline else None
            return ComparedSpend(every_test_spend(terms, given), today)

        free = frozenset((each, value is None) for each, value in given.items())
        key = self._revision(connection, name, revision), free
        return self._kept(self._compared_spends, key, work_out)

    def evidence(self, connection: Connection, name: str, version: int) -> MissRateEvidence | None:
        return self._summary(connection, name, version).miss_rate_evidence

    def has_report(self, connection: Connection, name: str, version: int) -> bool:
        return self._summary(connection, name, version).has_report

    def _summary(self, connection: Connection, name: str, version: int) -> _Summary:
        def load() -> _Summary:
            file = _read(connection, name, version)  # the rest of it is not kept
            model, has_report = file.model, file.evaluation is not None
            return _Summary(
                expected_shares(model), model.baseline, model.miss_rate_evidence, has_report
            )

        return self._kept(self._summaries, self._model(connection, name, version), load)

    def _cached(self, connection: Connection, name: str, version: int) -> CachedModel:
        identity = self._model(connection, name, version)
        return self._models.get(identity, partial(_read, connection, name, version))

    def _revision(self, connection: Connection, name: str, revision: int) -> _Identity:
        return self._identity(connection, problems.revised_at, name, revision)

    def _model(self, connection: Connection, name: str, version: int) -> _Identity:
        return self._identity(connection, problems.published_at, name, version)

    def _identity(
        self, connection: Connection, stored_at: _StoredAt, name: str, number: int
    ) -> _Identity:
        with self._lock:
            known = self._identities.setdefault(connection, {})
        key = stored_at, name, number
        if key not in known:
            known[key] = _Identity(stored_at(connection, name, number), name, number)
        return known[key]

    def _kept(self, cache: LRUCache[_Key, _Kept], key: _Key, load: Callable[[], _Kept]) -> _Kept:
        with self._lock:
            kept = cache.get(key)
        if kept is None:
            kept = load()
            with self._lock:
                cache[key] = kept
        return kept


def _read(connection: Connection, name: str, version: int) -> ModelFile:
    """Read a stored model file without trying it out, which was done when it was published."""
    return ModelFile.from_bytes(problems.model_file(connection, name, version), try_out=False)
