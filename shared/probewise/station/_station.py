import hashlib
import os
import socket
import weakref
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from types import TracebackType
from typing import Any, Self
from uuid import uuid4

from platformdirs import user_state_path
from pydantic import BaseModel, ConfigDict, Field

from probewise.cases.events import StationMode
from probewise.cases.releases import SOFTWARE
from probewise.cases.sampling import is_fully_tested
from probewise.cases.workup import Workup
from probewise.client import Client
from probewise.deciding.rules import rules_met
from probewise.errors import InputError, OverloadedError, ProbewiseError, UnavailableError
from probewise.station._link import Link
from probewise.station._safety_net import SafetyNet
from probewise.station._spool import Entry, Spool
from probewise.station._terms import Terms, TermsKeeper
from probewise.station._unit import Unit, checked_values
from probewise.terms.fields import Name
from probewise.wording import listed, validated

_REQUEST_SECONDS = 10


class _Options(BaseModel):
    model_config = ConfigDict(str_strip_whitespace=True)

    name: Name
    refresh_seconds: float = Field(gt=0, le=86_400)
    max_age_seconds: float = Field(gt=0)


class _Start(BaseModel):
    model_config = ConfigDict(str_strip_whitespace=True, coerce_numbers_to_str=True)

    reference: Name | None


class Station:
    """A test station that decides units in this process, and reports them afterwards.

    Args:
        problem: The name under which its model is published.
        url: The API's address; `PROBEWISE_URL` by default.
        api_key: `PROBEWISE_API_KEY` by default. The role instrument is enough.
        name: What histories call this station; the host's name by default.
        spool: A folder for the reports that are not sent yet, and for a copy of the terms.
        refresh_seconds: How often it asks for the active model and its terms.
        max_age_seconds: Once it has had no answer for this long, it runs every test.

    Raises `UnavailableError` if the service cannot be reached, and there is no copy of the terms.
    """

    def __init__(
        self,
        problem: str,
        url: str | None = None,
        api_key: str | None = None,
        *,
        name: str | None = None,
        spool: str | os.PathLike[str] | None = None,
        refresh_seconds: float = 5,
        max_age_seconds: float = 600,
    ) -> None:
        given = {"refresh_seconds": refresh_seconds, "max_age_seconds": max_age_seconds}
        self._options = validated(_Options, {"name": name or socket.gethostname(), **given})
        self._problem = problem
        client = Client(url, api_key, timeout=_REQUEST_SECONDS, retries=0)
        self._new_client = partial(Client, client.url, api_key, timeout=_REQUEST_SECONDS, retries=0)
        self._spool = Spool(_folder(spool, client.url, problem))
        self._keeper = TermsKeeper(client, problem, self._spool.folder / "terms.json")
        try:
            self._keeper.refresh()
        except (UnavailableError, OverloadedError):
            if not self._keeper.load_copy():
                raise
        self._safety_net = SafetyNet(self._spool)
        self._start_link(client)

    def run(
        self,
        reference: str | None,
        perform: Callable[[str], Any],
        *,
        values: Mapping[str, Any] | None = None,
    ) -> Unit:
        """Test one unit, and return it labelled or referred.

        `perform` is called with the name of each test to run. It returns the value; for a panel,
        a mapping of attributes to values; and None for what could not be obtained. If it raises,
        the unit is reported as cancelled, and the error is passed on.
        """
        with self.start(reference, values=values) as unit:
            while (test := unit.next_test) is not None:
                unit.record(perform(test))
        return unit

    def start(self, reference: str | None, *, values: Mapping[str, Any] | None = None) -> Unit:
        """Begin a unit, for a test executive that has a loop of its own. `values` are free."""
        if not self._close.alive:
            raise UnavailableError("this station is closed")
        self._follow_a_fork()
        terms, id = self._keeper.terms, uuid4().hex
        assert terms
        reference, mode = validated(_Start, {"reference": reference}).reference, self._mode(terms)
        model, problem = terms.model.in_mode(mode), terms.model.problem
        given = checked_values(problem, values or {})
        if lacking := [name for name in problem.known if name not in given]:
            why = f"lacks {listed(lacking)}, which must be in hand; None could not be obtained"
            raise InputError(why, field="values")
        fully_tested = is_fully_tested(self._problem, id, problem.share_in_force)
        start = {
            "id": id,
            "problem": self._problem,
            "reference": reference,
            "station": self._options.name,
            "tested_at": self._keeper.now(),
            **{key: terms.answer[key] for key in ("model_version", "model_sha256", "revision")},
            "terms_sha256": terms.answer.get("terms_sha256"),  # a copy from 0.2.0 has none
            "mode": mode,
            "software": SOFTWARE,
            "values": given,
        }
        workup = Workup(model, given, fully_tested=fully_tested)
        entry = self._spool.begin(start)
        return Unit(
            start,
            problem,
            workup,
            entry,
            fully_tested=fully_tested,
            clock=self._keeper.now,
            on_answer=partial(self._check_sample, terms, entry),
        )

    def flush(self, timeout: float = 60) -> bool:
        """Send the waiting reports now. False if some are left, which are sent later."""
        self._follow_a_fork()
        return self._link.flush(timeout)

    def close(self) -> None:
        """Try once more to send what waits. The next station on this spool sends the rest."""
        self._close()

    def _start_link(self, client: Client) -> None:
        self._link = Link(client, self._keeper, self._spool, self._options.refresh_seconds)
        self._close = weakref.finalize(self, self._link.close, _REQUEST_SECONDS)

    def _follow_a_fork(self) -> None:
        """Give a forked process fresh terms, and connections and threads of its own."""
        if self._link.is_inherited and self._close.alive:
            self._keeper.connect(client := self._new_client())
            with suppress(ProbewiseError):  # the link tries again, and says why
                self._keeper.refresh()
            self._start_link(client)

    def _mode(self, terms: Terms) -> StationMode:
        is_too_old = terms.age > self._options.max_age_seconds
        is_distrusted = self._safety_net.is_tripped(terms)
        is_switched = terms.model.problem.mode != "model"
        return "order-everything" if (is_too_old or is_distrusted) and not is_switched else None

    def _check_sample(self, terms: Terms, entry: Entry, workup: Workup) -> None:
        """When a skipped test fails, run every test until the service has brought that one back."""
        problem, answer = terms.model.problem, workup.policy_answer
        has_changed = answer is not None and answer.label != workup.decision.label
        if has_changed and (broken := rules_met(problem, problem.spec_limit_rules, workup.values)):
            tests = {problem.cheapest_test_for(rule.when[0].attribute) for rule in broken}
            self._safety_net.trip(tests, entry.path)

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        trace: TracebackType | None,
    ) -> None:
        self.close()


def _folder(given: str | os.PathLike[str] | None, url: str, problem: str) -> Path:
    """Choose the folder of a station's spool.

    A folder that the user names outlasts a change of the service's address.
    """
    name = problem if given else f"{url.rstrip('/')} {problem}"
    readable = "".join(c for c in problem[:60] if c.isalnum() or c in "-_")
    own = f"{readable}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"
    return Path(given or user_state_path("probewise") / "stations").absolute() / own
