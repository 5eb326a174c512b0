import hashlib
import logging
import os
import socket
import weakref
from collections.abc import Callable, Mapping, Sequence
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
from probewise.cases.safety_net import by_test, escapes_in_shadow, would_fail
from probewise.cases.sampling import is_fully_tested, is_live
from probewise.cases.todays_flow import TodaysFlow
from probewise.cases.workup import Workup
from probewise.client import Client
from probewise.deciding.rules import spec_limit_rules_met
from probewise.errors import InputError, OverloadedError, ProbewiseError, UnavailableError
from probewise.station._link import Link
from probewise.station._safety_net import SafetyNet
from probewise.station._spool import Entry, Report, Spool
from probewise.station._terms import Terms, TermsKeeper
from probewise.station._touchdown import Touchdown
from probewise.station._unit import Unit, checked_values
from probewise.terms.fields import Name
from probewise.terms.problem import Problem
from probewise.terms.problem_checks import refuse_if_retired
from probewise.wording import counted, listed, validated

_REQUEST_SECONDS = 10
_log = logging.getLogger("probewise.station")


class _Options(BaseModel):
    model_config = ConfigDict(str_strip_whitespace=True, coerce_numbers_to_str=True)

    name: Name
    program: Name | None
    program_revision: Name | None
    refresh_seconds: float = Field(gt=0, le=86_400)
    max_age_seconds: float = Field(gt=0)


class _Start(BaseModel):
    model_config = ConfigDict(str_strip_whitespace=True, coerce_numbers_to_str=True)

    reference: Name | None
    lot: Name | None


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
        program: The name of the tester's program.
        program_revision: Its revision. If either is not the model's, the station runs every test.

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
        program: str | None = None,
        program_revision: str | None = None,
    ) -> None:
        given = {"refresh_seconds": refresh_seconds, "max_age_seconds": max_age_seconds}
        stated = {"program": program, "program_revision": program_revision}
        self._options = validated(
            _Options, {"name": name or socket.gethostname(), **given, **stated}
        )
        self._warned_of: str | None = None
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
        lot: str | None = None,
    ) -> Unit:
        """Test one unit, and return it labelled or referred.

        `perform` is called with the name of each test to run. It returns the value; for a panel,
        a mapping of attributes to values; and None for what could not be obtained. If it raises,
        the unit is reported as cancelled, and the error is passed on.

        The first units of each `lot` get every test.
        """
        with self.start(reference, values=values, lot=lot) as unit:
            while (test := unit.next_test) is not None:
                unit.record(perform(test))
        return unit

    def run_touchdown(
        self,
        references: Sequence[str],
        perform: Callable[[str, list[str]], Mapping[str, Any]],
        *,
        values: Mapping[str, Mapping[str, Any]] | None = None,
        lot: str | None = None,
    ) -> list[Unit]:
        """Test one unit at each site together, and return them.

        `perform` is called once for each test, with its name and the references of the units that
        need it. It returns their results by reference. `values` are by reference too.
        """
        with self.start_touchdown(references, values=values, lot=lot) as touchdown:
            while (test := touchdown.next_test) is not None:
                touchdown.record(perform(test, touchdown.references))
        return touchdown.units

    def start(
        self,
        reference: str | None,
        *,
        values: Mapping[str, Any] | None = None,
        lot: str | None = None,
    ) -> Unit:
        """Begin a unit, for a test executive that has a loop of its own. `values` are free."""
        return self._begin(self._terms(), [(reference, values or {})], lot)[0]

    def start_touchdown(
        self,
        references: Sequence[str],
        *,
        values: Mapping[str, Mapping[str, Any]] | None = None,
        lot: str | None = None,
    ) -> Touchdown:
        """Begin a touchdown, for a test executive that has a loop of its own."""
        names = (
            []
            if isinstance(references, str)
            else [str(each) for each in references if each is not None]
        )
        if not names or len(set(names)) < len(references):
            raise InputError("must be a list of different references", field="references")
        terms, units = self._terms(), [(each, (values or {}).get(each, {})) for each in references]
        if len(units) > (sites := terms.model.problem.sites):
            why = f"has {len(units)} units, but the model is for {counted(sites, 'site')}"
            raise InputError(f"{why}; train it with --sites", field="references")
        begun, problem = self._begin(terms, units, lot), terms.model.problem
        return Touchdown(begun, list(problem.tests) if begun[0].shadow else problem.test_order)

    def _terms(self) -> Terms:
        if not self._close.alive:
            raise UnavailableError("this station is closed")
        self._follow_a_fork()
        assert self._keeper.terms
        return self._keeper.terms

    def _begin(
        self, terms: Terms, units: Sequence[tuple[str | None, Mapping[str, Any]]], lot: str | None
    ) -> list[Unit]:
        """Begin units that are tested together. Either all of them get every test, or none does."""
        problem, ids = terms.model.problem, [uuid4().hex for _ in units]
        refuse_if_retired(self._problem, problem)
        named = [validated(_Start, {"reference": each, "lot": lot}) for each, _ in units]
        given = [checked_values(problem, values) for _, values in units]
        if lacking := [name for each in given for name in problem.known if name not in each]:
            why = f"lacks {listed(lacking)}, which must be in hand; None could not be obtained"
            raise InputError(why, field="values")
        shadow = not is_live(self._problem, ids[0], problem.live_share_in_force)
        optional = {
            "shadow": shadow,
            "lot": named[0].lot,
            "all_tests_because": None if shadow else self._why_all_tests(problem, named[0].lot),
            "touchdown": ids[0] if len(ids) > 1 else None,
        }
        shared = {
            "problem": self._problem,
            "station": self._options.name,
            "tested_at": self._keeper.now(),
            **{key: terms.answer[key] for key in ("model_version", "model_sha256", "revision")},
            "terms_sha256": terms.answer.get("terms_sha256"),  # a copy from 0.2.0 has none
            "mode": None if shadow else self._mode(terms),
            "software": SOFTWARE,
            **{key: text for key, text in optional.items() if text},
        }
        is_drawn = not shadow and is_fully_tested(self._problem, ids[0], problem.share_in_force)
        return [
            self._unit(
                terms, {"id": id, "reference": each.reference, "values": values, **shared}, is_drawn
            )
            for id, each, values in zip(ids, named, given, strict=True)
        ]

    def _unit(self, terms: Terms, start: Report, is_drawn: bool) -> Unit:
        model, why = terms.model.in_mode(start["mode"]), start.get("all_tests_because")
        workup = (
            TodaysFlow(model, start["values"])
            if start.get("shadow")
            else Workup(model, start["values"], fully_tested=is_drawn, all_tests_because=why)
        )
        entry = self._spool.begin(start)
        return Unit(
            start,
            terms.model.problem,
            workup,
            entry,
            fully_tested=is_drawn,
            clock=self._keeper.now,
            on_answer=partial(self._end_unit, terms, entry, start),
        )

    def _why_all_tests(self, problem: Problem, lot: str | None) -> str | None:
        if not (program := problem.program):
            return None
        own = self._options.program, self._options.program_revision
        if (other := program.why_all_tests(*own)) and other != self._warned_of:
            _log.warning("%s", other)
        self._warned_of = other
        return program.why_all_tests(*own, (lambda: self._spool.units_of(lot) + 1) if lot else None)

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
        is_switched = terms.model.problem.off_switch
        return "order-everything" if (is_too_old or is_distrusted) and not is_switched else None

    def _end_unit(
        self, terms: Terms, entry: Entry, start: Report, workup: Workup | TodaysFlow
    ) -> None:
        """Only a unit that has passed every test counts towards the start of its lot."""
        if isinstance(workup, TodaysFlow):
            if tests := escapes_in_shadow(terms.model, workup.values):
                self._safety_net.trip(tests, entry.path)
            return
        has_passed = workup.decision.label not in (None, terms.model.problem.fail_label)
        if has_passed and start.get("all_tests_because") and start.get("lot"):
            self._spool.count_unit(start["lot"])
        self._check_sample(terms, entry, start, workup)

    def _check_sample(self, terms: Terms, entry: Entry, start: Report, workup: Workup) -> None:
        """When a skipped test fails, run every test until the service has brought that one back."""
        problem, answer = terms.model.problem, workup.policy_answer
        if start.get("all_tests_because") and workup.decision.label == problem.fail_label:
            is_missed = not would_fail(terms.model, workup.values, start["values"])
        else:
            is_missed = answer is not None and answer.label != workup.decision.label
        if is_missed and (broken := spec_limit_rules_met(problem, workup.values)):
            self._safety_net.trip(by_test(problem, broken), entry.path)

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
