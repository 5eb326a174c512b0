"""Python loads this into the campaign's processes, so that the product needs no test hooks."""

import os
import sys
import time

if "worker" in sys.orig_argv:
    from probewise.learn.model import Model
    from probewise.worker.intake import StreamReader

    _decide = Model.decide

    def decide(self, cases):
        if any(case.values.get("age") == -13 for case in cases):
            raise ArithmeticError("this case is poisoned")
        return _decide(self, cases)

    def acknowledge_before_commit(self, entries):
        self._acknowledge(entries)
        time.sleep(0.5)
        self._commit(entries)

    Model.decide = decide
    if os.environ.get("CHAOS_ACKNOWLEDGE_FIRST"):
        StreamReader.handle = acknowledge_before_commit
