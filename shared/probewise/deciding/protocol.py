"""What a policy must provide, whether it is one of ours or a user's own."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar, Literal, Protocol, Self, TypedDict, runtime_checkable

from probewise.deciding.arrays import Arrays, Flags, Floats, Indices
from probewise.deciding.batch import Batch
from probewise.deciding.tariff import Offer, Tariff
from probewise.deciding.training_set import Training
from probewise.terms.problem import Problem
from probewise.wording import unknown

Measuring = Literal["where it pays", "always", "only to confirm"]


class PathStep(TypedDict):
    """An answer that a case has given in a flow chart."""

    step: str
    answer: int  # its position in the step, from 0
    attribute: str
    text: str  # all that the path has found of it so far, such as "hgb is below 12.5 g/dL"


@dataclass(slots=True)
class PolicyDecisions:
    """A policy's own decisions for n cases, before the rules and the off switch apply.

    A case with nothing in `order` stops with `label`.
    """

    order: Flags  # (n, T) a subset of the offer
    label: Indices  # (n,)
    probabilities: Floats  # (n, C)
    stop_cost: Floats | None = None  # (n,) if the policy has its own estimate
    savings: Floats | None = None  # (n, T) expected fall in later costs, before the test's price
    notes: dict[str, Flags] = field(default_factory=dict)  # a remark -> the cases it is about
    why_stop: str = "No test is worth its price."
    memo: Floats | None = None  # (n, any) work that need not be done again; see `Batch.memo`
    refer: Flags | None = None  # (n,) once it stops, whatever a referral costs
    why_refer: str = "The policy cannot give this case a label."
    does_not_apply: Flags | None = None  # (n, T) tests that have no value to give for the case
    told_by: dict[int, int] = field(default_factory=dict)  # test -> one that tells if it applies
    sure: Flags | None = None  # (T,) tests that it runs whatever the readings, where they apply
    needs: Flags | None = None  # (n, A) a written-out policy cannot go on without these values
    path: Callable[[int], list[PathStep]] | None = None  # a row's way through a flow chart


AskPolicy = Callable[[Batch, Offer], PolicyDecisions]


class Decider(Protocol):
    """A trained policy under one tariff. A case's decision never depends on its batch."""

    def decide(self, cases: Batch, offer: Offer) -> PolicyDecisions: ...


@runtime_checkable
class SharingDecider(Decider, Protocol):
    """A decider whose large parts do not depend on the terms, so that revisions can share them."""

    def under(self, tariff: Tariff) -> "SharingDecider": ...


@dataclass
class Policy(ABC):
    """A method of choosing tests, with its options as dataclass fields.

    `fit` learns arrays from past cases, and `bind` turns those into a `Decider`.
    """

    name: ClassVar[str]
    """What model files and reports call it. A class with its own `bind` has its own name."""
    learns_from_blanks: ClassVar[bool] = False
    """Whether `fit` heeds `Training.not_ordered`. Otherwise such cells are filled in for it."""
    learns_from_costs: ClassVar[bool] = False
    """Whether `fit` heeds the error costs. If so, a maximum miss rate has it fitted twice."""
    labels_by_limits: ClassVar[bool] = False
    """Whether only a broken spec limit fails a case. A maximum miss rate then only adds tests."""
    measures: ClassVar[Measuring] = "where it pays"
    """When a test that defines the label is run. The model orders it, and hides it from `fit`."""
    is_written_out: ClassVar[bool] = False
    """Whether it states every case's course, as a flow chart does. No cost then overrules it, and
    its decisions say in `needs` which value they lack, the defining test's included."""

    def __init_subclass__(cls) -> None:
        own = vars(cls)
        if "bind" in own and not isinstance(own["bind"], staticmethod | classmethod):
            raise TypeError(
                f"{cls.__name__}.bind must be a static method, since a saved model has only its "
                "arrays; let fit put the options that deciding needs into them"
            )
        if "name" not in own and ("bind" in own or not hasattr(cls, "name")):
            cls.name = cls.__name__

    @property
    def rows_to_profile(self) -> int:
        """The number of training rows that it is affordable to work up, to measure drift later."""
        return 1000

    @abstractmethod
    def fit(self, training: Training) -> Arrays:
        """Learn from past cases. Options that deciding needs go into the arrays too."""

    @staticmethod
    @abstractmethod
    def bind(arrays: Arrays, tariff: Tariff) -> Decider:
        """Make the arrays ready to decide, at prices that may differ from those in training."""

    @staticmethod
    def tuned(arrays: Arrays, problem: Problem, surcharges: Floats) -> Arrays:
        """Return the arrays that change when misses cost (labels,) `surcharges` more.

        Most policies change none, since `bind` gets a tariff that has the surcharges.
        """
        return {}

    # With these three, `GridSearchCV` can vary `policy__option`, and cloning leaves a fitted
    # classifier among the options fitted.
    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {option.name: getattr(self, option.name) for option in fields(self)}

    def set_params(self, **options: Any) -> Self:
        for name, value in options.items():
            if name not in self.get_params():
                raise unknown("option", name, self.get_params())
            setattr(self, name, value)
        return self

    def __sklearn_clone__(self) -> Self:
        return copy(self)
