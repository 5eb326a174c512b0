"""Decisions: as arrays for a batch, and as one `Step` per case with its reasons in words."""

from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property
from typing import Any

import numpy as np

from probewise.learn.batch import Batch, Flags, Floats, Indices
from probewise.learn.money import PLACES, money_text
from probewise.learn.policies.protocol import Choice
from probewise.learn.tariff import Offer, Tariff

_CANDIDATES = 5  # tests listed in the reasons


class Ground(IntEnum):
    """What a decision rests on."""

    POLICY = 0
    RULE = 1
    RULE_BLOCKED = 2
    SWITCH = 3
    SAMPLE = 4


_BY = ("policy", "rule", "rule", "switch", "sample")


@dataclass
class Verdicts:
    """The decisions for a batch of n cases."""

    policy: str
    tariff: Tariff
    cases: Batch
    offer: Offer
    choice: Choice
    order: Flags  # (n, T)
    label: Indices  # (n,) what the case gets if it stops and is not referred
    risk: Floats  # (n,) expected error cost of the policy's label
    refer: Flags  # (n,)
    waiting: Flags  # (n,) has open orders
    ground: Indices  # (n,)
    rules: Flags  # (n, rules) those that made the decision

    @property
    def finished(self) -> Flags:
        finished: Flags = ~(self.order.any(axis=1) | self.waiting)
        return finished

    def reasons(self, row: int, step: "Step") -> dict[str, Any]:
        ground = self._grounds[row]
        rules = self.tariff.problem.rules
        named = [rule.name for index, rule in enumerate(rules) if self.rules[row, index]]
        return {
            "summary": self._summary(step, ground, ", ".join(named)),
            "by": _BY[ground],
            "policy": self.policy,
            "rules": named,
            "expected_cost_of_stopping": self._stop_costs[row],
            "candidates": [
                {
                    "test": self.tariff.tests[test],
                    "price": money_text(cost),
                    "expected_saving": gain,
                }
                for test, cost, gain, is_open in zip(
                    *(c[row] for c in self._shortlist), strict=True
                )
                if is_open
            ],
            "notes": self._notes.get(row, []),
        }

    def _summary(self, step: "Step", ground: int, rules: str) -> str:
        if step.order:
            action = f"Order {', '.join(step.order)}."
        elif step.referred:
            action = "Refer to a person."
        elif step.label is None:
            return "Wait for the open orders."
        else:
            action = f"Label {step.label}."
        if ground == Ground.POLICY:
            if step.referred:
                return f"{action} That costs less than the risk of a wrong label."
            return action if step.order else f"{action} {self.choice.why_stop}"
        because = {
            Ground.RULE: f"Required by rule: {rules}.",
            Ground.RULE_BLOCKED: f"A test that cannot be had is required by rule: {rules}.",
            Ground.SWITCH: f"The problem is switched to {self.tariff.problem.mode}.",
            Ground.SAMPLE: "This case is in the share that gets every test.",
        }
        return f"{action} {because[Ground(ground)]}"

    # The reasons of a batch are mostly read together, so their array work is done once for all.
    @cached_property
    def _grounds(self) -> list[int]:
        grounds: list[int] = self.ground.tolist()
        return grounds

    @cached_property
    def _stop_costs(self) -> list[float]:
        own = self.risk if self.choice.stop_cost is None else self.choice.stop_cost
        costs: list[float] = np.minimum(own, self.tariff.referral_cost).round(4).tolist()
        return costs

    @cached_property
    def _shortlist(self) -> tuple[list[list[Any]], ...]:
        """Per case, the ordered tests and then the best others: (test, cost, saving, listed)."""
        offer, savings, by_name = self.offer, self.choice.savings, self.tariff.by_name
        listed = self.order if savings is None else offer.open | self.order
        merit = np.zeros(listed.shape) if savings is None else (savings - offer.cost).round(PLACES)
        rank = np.where(listed, np.where(self.order, -np.inf, -merit), np.inf)
        tests = by_name[rank[:, by_name].argsort(axis=1, kind="stable")[:, :_CANDIDATES]]
        at = np.arange(len(tests))[:, None], tests
        gains = np.full(tests.shape, None) if savings is None else savings[at].round(4) + 0.0
        return tests.tolist(), offer.cost[at].tolist(), gains.tolist(), listed[at].tolist()

    @cached_property
    def _notes(self) -> dict[int, list[str]]:
        remarks = dict(self.choice.notes)
        unusable = self.cases.closed & np.isnan(self.cases.values)
        if unusable.any():
            for column, name in enumerate(self.tariff.problem.attributes):
                remarks[f"{name} has no usable value, and counts as unknown."] = unusable[:, column]
        if self.tariff.budget < np.inf or self.tariff.max_rounds < np.inf:
            cut = (self.offer.possible & ~self.offer.open).any(axis=1) & ~self.waiting
            remarks["The budget or the cap on rounds rules out some tests."] = cut
        notes: dict[int, list[str]] = {}
        for remark, rows in remarks.items():
            for row in rows.nonzero()[0].tolist():
                notes.setdefault(row, []).append(remark)
        return notes


@dataclass(eq=False, repr=False)
class Step:
    """One decision for one case.

    Attributes:
        order: The tests to run now. Empty when the case is finished or must wait.
        label: None until the case is finished, and when it is referred.
        referred: Whether a person should give the label.
        probabilities: Of each label, given what is known.
    """

    order: tuple[str, ...]
    label: Any
    referred: bool
    probabilities: dict[Any, float]
    _verdicts: Verdicts = field(kw_only=True)
    _row: int = field(kw_only=True)

    @property
    def finished(self) -> bool:
        return self.referred or self.label is not None

    @cached_property
    def reasons(self) -> dict[str, Any]:
        """Why, as JSON-ready data: a summary, the cost of stopping now, the best candidates."""
        return self._verdicts.reasons(self._row, self)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Step) and self._said() == other._said()

    def __repr__(self) -> str:
        return "Step(order={!r}, label={!r}, referred={!r}, probabilities={!r})".format(
            *self._said()
        )

    def _said(self) -> tuple[object, ...]:
        return self.order, self.label, self.referred, self.probabilities


def steps_of(verdicts: Verdicts) -> list[Step]:
    labels, tests = verdicts.tariff.problem.labels, verdicts.tariff.tests
    orders: list[tuple[str, ...]] = [()] * len(verdicts.order)
    for row, test in zip(*(axis.tolist() for axis in verdicts.order.nonzero()), strict=True):
        orders[row] += (tests[test],)
    columns = zip(
        orders,
        verdicts.label.tolist(),
        (verdicts.finished & ~verdicts.refer).tolist(),
        verdicts.refer.tolist(),
        verdicts.choice.probabilities.round(9).tolist(),
        strict=True,
    )
    return [
        Step(
            order,
            labels[label] if labelled else None,
            referred,
            dict(zip(labels, probabilities, strict=True)),
            _verdicts=verdicts,
            _row=row,
        )
        for row, (order, label, labelled, referred, probabilities) in enumerate(columns)
    ]
