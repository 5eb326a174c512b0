"""Keeps the models that were used last, within a number of bytes."""

import ctypes
import gc
import sys
import time
from collections.abc import Callable, Hashable
from threading import Lock
from types import FunctionType, ModuleType
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from cachetools import LRUCache

from probewise.deciding.model import Model
from probewise.policies.model_file import ModelFile
from probewise.terms.problem import Problem

_SECONDS_BETWEEN_WEIGHINGS = 10
_Revision = tuple[Any, ...]  # a later one sorts after an earlier one


class CachedModel:
    """A model file, with its newest revision, and the earlier one that was last asked for.

    Cases use the newest. A station's report may name an earlier one.
    """

    def __init__(self, file: ModelFile) -> None:
        self.file = file
        self._alive: WeakValueDictionary[_Revision, Model] = WeakValueDictionary()
        self._kept: dict[_Revision, Model] = {}

    def under(self, revision: _Revision, terms: Callable[[], Problem]) -> Model:
        model = self._alive.get(revision)
        if model is None:
            model = self._alive[revision] = self.file.model.under(terms())
            had_others, newest = bool(self._kept), max([revision, *self._kept])
            self._kept = {newest: self._kept.get(newest, model), revision: model}
            if had_others:
                _give_back_memory()
        return model


class ModelCache:
    """A cache that drops the models that were used longest ago, to stay within `most_bytes`.

    A model's planner is built, and grows, while it is used. So a model is weighed after its use:
    when another is about to be loaded, and every few seconds. The one in hand is never dropped.
    """

    def __init__(self, most_bytes: int) -> None:
        self._weighed: LRUCache[Hashable, CachedModel] = LRUCache(
            most_bytes, lambda model: min(bytes_of(model), most_bytes)
        )
        self._used: dict[Hashable, CachedModel] = {}  # since the last weighing, the latest last
        self._weighed_at, self._lock = time.monotonic(), Lock()

    def get(self, key: Hashable, load: Callable[[], ModelFile]) -> CachedModel:
        with self._lock:
            found = self._used.pop(key, None) or self._weighed.get(key)
            if found:
                self._used[key] = found
            if not found or time.monotonic() > self._weighed_at + _SECONDS_BETWEEN_WEIGHINGS:
                self._weigh_used()
            if found:
                return self._used.setdefault(key, found)
        loaded = CachedModel(load())
        with self._lock:
            return self._used.setdefault(key, loaded)

    def _weigh_used(self) -> None:
        count = len(self._weighed.keys() | self._used.keys())
        self._weighed.update(self._used)
        self._used, self._weighed_at = {}, time.monotonic()
        if len(self._weighed) < count:
            _give_back_memory()


def _give_back_memory() -> None:
    """Return freed memory to the operating system.

    A few large arrays do not bring on a collection, and glibc keeps what has been freed.
    """
    gc.collect()
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


def bytes_of(root: object) -> int:
    """Measure all the data that can be reached from `root`, whatever policy has made it."""
    seen, waiting, total = set(), [root], 0
    while waiting:
        each = waiting.pop()
        if id(each) in seen or isinstance(each, type | ModuleType):
            continue
        seen.add(id(each))
        total += sys.getsizeof(each)  # an array counts its cells only if it owns them
        if isinstance(each, np.ndarray):
            waiting.append(each.base)
        elif isinstance(each, FunctionType):  # not its globals
            waiting += each.__closure__ or ()
        else:
            waiting += gc.get_referents(each)
    return total
