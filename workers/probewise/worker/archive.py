"""Brings back the archived cases for which an input has come."""

import math
import time
from collections.abc import Sequence

from probewise.bootstrap import THE_SERVICE, Services
from probewise.cases.history.chain import ADMINISTRATION
from probewise.store import archived, inbox

_TOGETHER = 50
_SECONDS_BETWEEN_RETRIES = 10


class Retriever:
    """The fetcher of archived cases. It has a thread, so a slow archive holds up no other case."""

    def __init__(self, services: Services) -> None:
        self._services, self._retried_at = services, -math.inf

    def bring_back_waiting(self) -> None:
        with_failed = time.monotonic() - self._retried_at > _SECONDS_BETWEEN_RETRIES
        after = ADMINISTRATION
        while True:
            with self._services.read(THE_SERVICE) as work:
                due = inbox.waiting_for_archive(
                    work.connection, after, _TOGETHER, with_failed=with_failed
                )
            if not due:
                break
            self._bring_back(due)
            after = due[-1]
        self._retried_at = time.monotonic() if with_failed else self._retried_at

    def _bring_back(self, case_ids: Sequence[str]) -> None:
        services = self._services
        with services.read(THE_SERVICE) as work:
            whole, failures = archived.whole_cases(
                work.connection, work.settings, work.terms, case_ids
            )
        with services.engine.begin() as connection:
            archived.bring_back(connection, whole)
            inbox.release_from_archive(connection, {*case_ids} - failures.keys())
            for case_id, failure in failures.items():
                inbox.release_from_archive(connection, [case_id], str(failure))
        services.tasks.wake_workers_now()
