"""A line's test program: what its logs show of it, and what the user allows a model to change."""

from collections.abc import Callable, Collection, Mapping
from fnmatch import fnmatchcase
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, FiniteFloat, model_validator

from probewise.terms.fields import Name, Part
from probewise.terms.values import folded
from probewise.wording import counted


def _as_text(raw: object) -> object:
    return str(raw) if type(raw) is int else raw


def _as_list(raw: object) -> object:
    return [raw] if isinstance(raw, str | int) else raw


TestName = Annotated[Name, BeforeValidator(_as_text)]
"""A test's name. A tester numbers its tests, so it may be written as a number."""
Patterns = Annotated[tuple[TestName, ...], BeforeValidator(_as_list)]
"""Names of tests or of their attributes, or tests' numbers, with the wildcards * and ?."""
BinNumber = Annotated[int, Field(ge=0, le=65_535)]


class Bin(Part):
    """Where a failed unit goes: the handler's hard bin, and the program's finer soft bin."""

    hard: BinNumber | None = None
    soft: BinNumber | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_number(cls, raw: object) -> object:
        return {"hard": raw} if isinstance(raw, int) else raw

    @property
    def numbers(self) -> dict[str, int]:
        """The bin as decisions and cases show it. A log with only soft bins has those for both."""
        return bins_in(
            {"bin": self.soft if self.hard is None else self.hard, "soft_bin": self.soft}
        )


def bins_in(fields: Mapping[str, Any]) -> dict[str, int]:
    """Pick out the `bin` and the `soft_bin`, where there are any."""
    return {name: fields[name] for name in ("bin", "soft_bin") if fields.get(name) is not None}


class Found(Part):
    """What training has found in the logs. Each name is that of a test."""

    set_up: tuple[Name, ...] = ()  # steps without spec limits, or without a reading that varies
    conditional: tuple[Name, ...] = ()  # they run only on some units, and a reading tells on which
    order: tuple[Name, ...] = ()  # all tests, if `movable` has changed their logged order


class Program(Part):
    """A test program. Its tests run in their logged order, which is that of the problem's tests."""

    name: TestName | None = None
    revision: TestName | None = None
    sites: Annotated[int, Field(ge=1, le=4096)] = 1  # units that are tested at once
    always: Patterns = ()  # tests that are never skipped
    skippable: Patterns = ()  # set-up steps that may be skipped after all
    movable: Patterns = ()  # tests that may change their place
    conditional: Patterns = ()  # tests that apply only to some units, besides those that are found
    lot_start: Annotated[int, Field(ge=0, le=1_000_000)] = 25  # units that get every test
    bins: dict[TestName, Bin] = Field({})  # by the attribute that fails
    other_seconds: Annotated[FiniteFloat, Field(ge=0)] = 0  # of a touchdown, outside its tests
    times_are_guessed: bool = False  # the logs do not time every test
    found: Found | None = None

    @property
    def sentence(self) -> str:
        revision = self.revision and f"revision {self.revision}"
        named = ", ".join(filter(None, [self.name, revision])) or "not named in the logs"
        start = f" The first {self.lot_start:,} units of a lot get every test."
        on_sites = f"The program is {named}, on {counted(self.sites, 'site')}."
        return on_sites + start if self.lot_start else on_sites

    def why_all_tests(
        self, name: str | None, revision: str | None, count_unit: Callable[[], int] | None = None
    ) -> str | None:
        """Say why a unit of a tester with this program must get every test, if it must.

        What is not stated does not differ. `count_unit` gives the unit's place in its lot, from 1.
        """
        for what, own, its in (("program", self.name, name), ("revision", self.revision, revision)):
            if own and its and folded(own) != folded(its):
                return (
                    f"Every test is due: the tester has {what} {its}, and the model is for {own}."
                )
        if count_unit and self.lot_start and count_unit() <= self.lot_start:
            return f"The first {self.lot_start:,} units of each lot get every test."
        return None


def matching(pattern: str, names: Collection[str]) -> list[str]:
    """List those of the folded `names` that a pattern stands for."""
    wanted = folded(pattern)
    if wanted in names or not ("*" in wanted or "?" in wanted):
        return [wanted] if wanted in names else []
    # Brackets are common in tests' names, so they stand for themselves.
    return [name for name in names if fnmatchcase(name, wanted.replace("[", "[[]"))]
