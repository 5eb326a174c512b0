"""Keeps problem revisions and models in memory. Both are immutable, so they never go stale."""

from collections.abc import Callable
from threading import Lock
from typing import TypeVar

from cachetools import LRUCache
from sqlalchemy import Connection

from probewise.learn.files.model import ModelFile
from probewise.learn.model import Model
from probewise.learn.problem import Problem
from probewise.learn.profile import Profile, expected_shares
from probewise.store import problems

_Kept = TypeVar("_Kept")


class Catalog:
    def __init__(self) -> None:
        self._problems: LRUCache[tuple[str, int], Problem] = LRUCache(512)
        self._files: LRUCache[tuple[str, int], ModelFile] = LRUCache(16)
        self._models: LRUCache[tuple[str, int], Model] = LRUCache(16)
        self._profiles: LRUCache[tuple[str, int], Profile] = LRUCache(4096)
        self._lock = Lock()

    def problem(self, connection: Connection, name: str, revision: int) -> Problem:
        key = name, revision
        return self._kept(self._problems, key, lambda: problems.definition(connection, *key))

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
        """Kept apart from the models, since every scrape of the metrics reads every problem's."""

        def load() -> Profile:
            return expected_shares(self.file(connection, name, version).model)

        return self._kept(self._profiles, (name, version), load)

    def _kept(
        self,
        cache: LRUCache[tuple[str, int], _Kept],
        key: tuple[str, int],
        load: Callable[[], _Kept],
    ) -> _Kept:
        with self._lock:
            kept = cache.get(key)
        if kept is None:
            kept = load()
            with self._lock:
                cache[key] = kept
        return kept
