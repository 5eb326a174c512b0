"""Python loads this into the tests' own servers, so that the product needs no test hooks."""

import os
import sys
import time
from functools import cache

if "worker" in sys.orig_argv:
    from probewise.cases.totals.tally import Tally
    from probewise.deciding.model import Model
    from probewise.worker.intake import StreamReader

    _decide, _count = Model.decide, Tally.count

    def decide(self, cases):
        ages = [case.values.get("age") for case in cases]
        if -13 in ages:
            raise ArithmeticError("this case is poisoned")
        while -14 in ages:
            pass
        if 77.5 in ages or os.path.exists(os.environ.get("CHAOS_SLOW_WHILE", "")):  # noqa: PTH110
            time.sleep(0.05 * len(cases))
        return _decide(self, cases)

    def count(self, case, *more):
        if case.values.get("age") == -15:
            raise ArithmeticError("this case cannot be tallied")
        _count(self, case, *more)

    def acknowledge_before_commit(self, stream, entries):
        self._acknowledge(stream, entries)
        time.sleep(0.5)
        self._commit(entries)

    Model.decide, Tally.count = decide, count
    if os.environ.get("CHAOS_ACKNOWLEDGE_FIRST"):
        StreamReader.handle = acknowledge_before_commit

if "api" in sys.orig_argv and os.environ.get("CHAOS_SLOW_UNITS"):
    from probewise.terms import units

    _registry = units._registry

    @cache
    def slow_registry():
        time.sleep(6)  # PostgreSQL ends a transaction that is silent for so long
        return _registry()

    units._registry = slow_registry
