"""A trained policy with its problem. The library, the evaluation and the worker all decide here."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from probewise.deciding.arrays import Arrays, Flags, Indices
from probewise.deciding.baseline import ROUTINELY, Baseline
from probewise.deciding.batch import Batch, Encoder, Known, Stage, chunks, incidence
from probewise.deciding.batch_decisions import BatchDecisions, DecidedBy
from probewise.deciding.case_mode import CaseMode
from probewise.deciding.decision import Decision
from probewise.deciding.defining_test import NOT_MEASURED, DefiningTest
from probewise.deciding.domain import Domain
from probewise.deciding.miss_rate.evidence import MissRateEvidence
from probewise.deciding.miss_rate.surcharges import (
    SURCHARGES,
    WITHHELD,
    cautious_labels,
    with_surcharges,
)
from probewise.deciding.program_order import FOLLOWS_PLAN, MAY_SKIP, PLAN_SKIPS, ProgramOrder
from probewise.deciding.protocol import Decider, Policy, PolicyDecisions, SharingDecider
from probewise.deciding.reasons import Reasons, WhatIf, only_who_decided
from probewise.deciding.recall import HasPlaces, Recall
from probewise.deciding.rules import RuleTable
from probewise.deciding.safeguards import Safeguards
from probewise.deciding.simulation import policy_answer
from probewise.deciding.tariff import Offer, Tariff
from probewise.terms.amendment import amended
from probewise.terms.problem import Problem


class Model:
    def __init__(
        self,
        problem: Problem,
        policy: type[Policy],
        arrays: Arrays,
        baseline: Baseline | None = None,
        miss_rate_evidence: MissRateEvidence | None = None,
    ) -> None:
        self.problem = problem
        self.policy_class, self.policy = policy, policy.name
        self.arrays = arrays
        self.baseline = baseline
        self.miss_rate_evidence = miss_rate_evidence
        self.tariff = self._policy_tariff = Tariff(problem)
        if SURCHARGES in arrays:
            self._policy_tariff = Tariff(with_surcharges(problem, arrays[SURCHARGES]))
        self._encoder = Encoder(problem)
        self._has_safeguards = True
        self._sharing: list[SharingDecider] = []  # one for all that `under` makes of this model

    @cached_property
    def _decider(self) -> Decider:
        if self._sharing:
            return self._sharing[0].under(self._policy_tariff)
        decider = self.policy_class.bind(self.arrays, self._policy_tariff)
        if isinstance(decider, SharingDecider):
            self._sharing.append(decider.under(self._policy_tariff))  # it stays unused, and small
        return decider

    @cached_property
    def _rules(self) -> RuleTable:
        return RuleTable(self.problem, self.problem.all_rules)

    @cached_property
    def _defining_test(self) -> DefiningTest | None:
        if not self.problem.defining_rules:
            return None
        return DefiningTest(self._policy_tariff, self.policy_class.measures)

    @cached_property
    def _program(self) -> ProgramOrder | None:
        if not self.problem.program:
            return None
        return ProgramOrder(self.tariff, self.arrays, self.domain)

    @cached_property
    def sure_tests(self) -> Flags:
        """The (T,) tests that every passed unit gets if they apply, apart from those of rules."""
        sure = self.believe(Batch.blank(self.problem, 1)).sure
        never_skipped = (self._program or self.tariff).never_skipped
        return never_skipped if sure is None else never_skipped | sure

    @cached_property
    def routine_attributes(self) -> frozenset[str]:
        """The attributes that the baseline measured for nearly every case, or had in hand."""
        shares = self.baseline.share_ordered if self.baseline else {}
        tests = (
            test for name, test in self.problem.tests.items() if shares.get(name, 0) >= ROUTINELY
        )
        return frozenset([*self.problem.known, *(a for test in tests for a in test.attributes)])

    @cached_property
    def domain(self) -> Domain | None:
        return Domain.of(self.problem, self.arrays)

    @cached_property
    def _safeguards(self) -> Safeguards | None:
        if self.domain is None or not self._has_safeguards:
            return None
        down = np.isin(self.tariff.tests, self.problem.unavailable)
        return Safeguards(self.domain, (self._with_no_test_down or self)._policy_tariff, down)  # noqa: SLF001

    @cached_property
    def _with_no_test_down(self) -> "Model | None":
        """The model with every test available, or None if no test is down.

        It does not return itself, since a model that refers to itself is slow to be freed.
        """
        if not self.problem.unavailable:
            return None
        return self.under(self.problem.replaced(unavailable=()))

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the model without its caches, for joblib, which sends it between processes."""
        parts = self.policy_class, dict(self.arrays), self.baseline, self.miss_rate_evidence
        return Model, (self.problem, *parts)

    def under(self, problem: Problem) -> "Model":
        """Return the same trained policy under an amended problem."""
        model = Model(
            problem, self.policy_class, self.arrays, self.baseline, self.miss_rate_evidence
        )
        model._sharing, model._has_safeguards = self._sharing, self._has_safeguards
        return model

    @cached_property
    def without_safeguards(self) -> "Model":
        """The model as releases before 0.3.0 ran it, for replaying what those have decided."""
        model = self.under(self.problem)
        model._has_safeguards = False  # noqa: SLF001
        return model

    def in_mode(self, mode: CaseMode) -> "Model":
        """Return the model as it decides in that mode. None leaves it as it is."""
        if mode == "plan":
            return self._following_plan or self
        return self._ordering_everything if mode else self

    @property
    def mode_of_logs(self) -> CaseMode:
        """The mode for a tester's log. Evidence for a maximum miss rate is for the model itself."""
        return None if self.problem.max_miss else "plan"

    @cached_property
    def _following_plan(self) -> "Model | None":
        if PLAN_SKIPS not in self.arrays:
            return None
        return self.with_arrays({FOLLOWS_PLAN: np.array(True), MAY_SKIP: self.arrays[PLAN_SKIPS]})

    @cached_property
    def _ordering_everything(self) -> "Model":
        return self.under(self.problem.replaced(mode="order-everything"))

    def with_arrays(self, more: Arrays) -> "Model":
        arrays = {**self.arrays, **more}
        return Model(
            self.problem, self.policy_class, arrays, self.baseline, self.miss_rate_evidence
        )

    def decide(self, cases: Sequence[Known]) -> list[Decision]:
        if len(cases) == 1 and self._recall:
            return [self._recall.decide(cases[0], lambda case: self._decide([case])[0])]
        return self._decide(cases)

    @cached_property
    def _recall(self) -> Recall | None:
        if (
            self.policy_class.is_written_out
            and self.domain
            and isinstance(self._decider, HasPlaces)
        ):
            return Recall(self.problem, self.domain, self._decider)
        return None

    def _decide(self, cases: Sequence[Known]) -> list[Decision]:
        decisions: list[Decision] = []
        for rows in chunks(len(cases)):
            decisions += self._for_each_case(self.decide_batch(self._encoder.batch(cases[rows])))
        return decisions

    def orders_at(self, case: Known, stages: Sequence[Stage]) -> list[Decision]:
        """Decide a case at earlier stages, for its orders alone. The reasons have only `by`."""
        decisions = self.decide_batch(self._encoder.stages(case, stages))
        return [
            Decision(order, None, False, {}, _explain=partial(only_who_decided, by))
            for order, by in zip(
                self._orders(decisions), decisions.decided_by.tolist(), strict=True
            )
        ]

    def believe(self, cases: Batch) -> PolicyDecisions:
        """Give labels and probabilities from the values at hand, with nothing on offer."""
        offer = self.tariff.offer(cases)
        offer.open[:] = False
        by_policy = self._ask_policy(cases, offer)
        if self.problem.all_rules:
            rows, rules = self._rules.first_forcing_a_label(self._rules.applying(cases))
            by_policy.label[rows] = self._rules.labels[rules]
        if self._defining_test:
            measured = self._defining_test.definition.labels(cases)
            by_policy.label = np.where(measured == NOT_MEASURED, by_policy.label, measured)
        return by_policy

    def decide_batch(self, cases: Batch) -> BatchDecisions:
        """Run the policy, then apply the switch, the rules, a measured label and the safeguards."""
        tariff = self._policy_tariff
        if self.problem.known and self.domain:
            overdue = cases.awaited & ~cases.held & ~cases.may_wait[:, None]
            if (often_lacking := overdue & self.domain.often_fails).any():
                cases = cases.without_waiting_for(often_lacking)
        offer = tariff.offer(cases)
        waiting = cases.waiting
        offer.open[waiting | ~cases.may_order] = False
        by_policy = self._ask_policy(cases, offer)
        order = tariff.within_budget(tariff.ready(by_policy.order & offer.open, offer), offer)
        risk = tariff.risk(by_policy.probabilities, by_policy.label)
        is_too_risky = risk > (np.inf if self.policy_class.is_written_out else tariff.referral_cost)
        decisions = BatchDecisions(
            cases=cases,
            offer=offer,
            by_policy=by_policy,
            order=order,
            label=by_policy.label.copy(),
            risk=risk,
            refer=is_too_risky if by_policy.refer is None else is_too_risky | by_policy.refer,
            waiting=waiting,
            decided_by=np.full(len(cases), DecidedBy.POLICY),
            rules=np.zeros((len(cases), len(self.problem.all_rules)), bool),
            is_switched_off=self.problem.mode == "refer-everything",
            required=np.zeros_like(order),
        )
        if self._program:
            self._program.add_owed_tests(decisions)
        if self.problem.off_switch or cases.wants_everything.any():
            self._apply_switch(decisions)
        if self.problem.all_rules:
            self._apply_rules(decisions)
        if self._defining_test:
            self._apply_measurement(decisions, self._defining_test.definition.labels(cases))
        if self._program:
            self._program.keep_the_next(decisions)
        decisions.refer &= decisions.finished
        if self._safeguards:
            self._safeguards.apply(decisions, (self._with_no_test_down or self)._ask_policy)  # noqa: SLF001
        return decisions

    def _ask_policy(self, cases: Batch, offer: Offer) -> PolicyDecisions:
        if self._defining_test:
            return self._defining_test.decide(self._ask_decider, cases, offer)
        return self._ask_decider(cases, offer)

    def _ask_decider(self, cases: Batch, offer: Offer) -> PolicyDecisions:
        if WITHHELD in self.arrays:
            allowed = ~self.arrays[WITHHELD]
            offer = replace(offer, open=offer.open & allowed, possible=offer.possible & allowed)
        by_policy = self._decider.decide(cases, offer)
        keeps_its_labels = self.policy_class.labels_by_limits or self.policy_class.is_written_out
        if SURCHARGES in self.arrays and not keeps_its_labels:
            surcharges = self.arrays[SURCHARGES]
            by_policy.label = cautious_labels(by_policy, self._policy_tariff, surcharges)
        return by_policy

    def _apply_switch(self, decisions: BatchDecisions) -> None:
        cases, offer, tariff = decisions.cases, decisions.offer, self.tariff
        if decisions.is_switched_off:
            decisions.order[:], decisions.refer[:] = False, True
            decisions.decided_by[:] = DecidedBy.SWITCH
            return
        switched = cases.all_tests_because.astype(bool) | (self.problem.mode == "order-everything")
        rows = self._wants_everything(cases) & ~decisions.waiting & cases.may_order
        everything = tariff.ready(tariff.cover(cases.closed, offer.possible), offer)
        decisions.order[rows] = everything[rows]
        decisions.decided_by[rows] = np.where(switched, DecidedBy.SWITCH, DecidedBy.SAMPLE)[rows]

    def _wants_everything(self, cases: Batch) -> Flags:
        return cases.wants_everything | (self.problem.mode == "order-everything")

    def _apply_rules(self, decisions: BatchDecisions) -> None:
        applies = self._rules.applying(decisions.cases)
        if self._defining_test:  # a forced label is then a prediction, and gives way to the test
            applies &= ~(self._rests_on_measuring(decisions)[:, None] & (self._rules.labels >= 0))
        if not applies.any():
            return
        may_order = decisions.cases.may_order[:, None]
        self._order_by_rules(decisions, applies & (self._rules.labels < 0) & may_order)
        rows, rules = self._rules.first_forcing_a_label(applies)
        decisions.label[rows] = self._rules.labels[rules]
        decisions.decided_by[rows] = DecidedBy.RULE
        decisions.order[rows] = decisions.refer[rows] = decisions.waiting[rows] = False
        decisions.rules[rows] = np.arange(applies.shape[1]) == rules[:, None]

    def _rests_on_measuring(self, decisions: BatchDecisions) -> Flags:
        """Find the (n,) cases for which the defining test's result has come, or is bound to."""
        cases, column = decisions.cases, self.problem.columns[str(self.problem.defining_attribute)]
        has_come = ~np.isnan(cases.values[:, column]) | cases.held[:, column]
        can_come = ((decisions.offer.possible | cases.pending) & self.tariff.is_defining).any(
            axis=1
        )
        rests: Flags = has_come | cases.awaited[:, column]
        return rests | (can_come & self._wants_everything(cases))

    def _apply_measurement(self, decisions: BatchDecisions, measured: Indices) -> None:
        """Give the measured labels. Only tests that a case must have in any event delay them.

        Which tests those are may depend on the values that it still waits for.
        """
        cases, is_measured = decisions.cases, measured != NOT_MEASURED
        wants_all = self._wants_everything(cases)[:, None]
        is_owed = decisions.order | (cases.pending & (decisions.required | wants_all))
        may_be_owed = decisions.offer.possible & (self._ordered_by_rules | wants_all)
        is_owed |= may_be_owed & (decisions.waiting & ~cases.may_order)[:, None]
        ends = is_measured & (cases.has_ended | ~is_owed.any(axis=1))
        decisions.label[is_measured] = measured[is_measured]
        decisions.decided_by[ends] = DecidedBy.MEASUREMENT
        decisions.order[ends] = decisions.rules[ends] = False
        decisions.refer[ends] = decisions.waiting[ends] = False

    @cached_property
    def _ordered_by_rules(self) -> Flags:
        """The (T,) tests that some rule orders."""
        return np.isin(self.tariff.tests, list(self.problem.ordered_by_rules))

    def _order_by_rules(self, decisions: BatchDecisions, applies: Flags) -> None:
        cases, offer = decisions.cases, decisions.offer
        some = np.flatnonzero(applies.any(axis=0))
        orders = (
            incidence([self.problem.all_rules[at].order for at in some], self.problem.tests) > 0
        )
        decisions.required = applies[:, some] @ orders
        wanted, stuck = np.zeros_like(decisions.order), np.zeros_like(applies)
        not_run = ~(offer.done | cases.pending | (cases.unavailable & self.tariff.is_conditional))
        is_owed = orders @ not_run.any(axis=0)
        for index, tests in zip(some[is_owed], orders[is_owed], strict=True):
            owed = applies[:, [index]] & tests & not_run
            ready = self.tariff.ready(self._tellers_first(owed & offer.possible, decisions), offer)
            decisions.rules[:, index] = ready.any(axis=1)
            stuck[:, index] = (owed & ~offer.possible).any(axis=1)
            wanted |= ready
        # When everything is being ordered anyway, a rule must not hold the other tests back.
        in_place_of_policy = wanted.any(axis=1) & (decisions.decided_by == DecidedBy.POLICY)
        if not self._program:  # under one, the rule's tests wait for their turn
            decisions.order[in_place_of_policy] = False
        decisions.order |= wanted
        decisions.decided_by[in_place_of_policy] = DecidedBy.RULE

        blocked = stuck.any(axis=1) & decisions.finished
        decisions.refer[blocked], decisions.decided_by[blocked] = True, DecidedBy.BLOCKED_RULE
        decisions.rules[blocked] = stuck[blocked]

    def _tellers_first(self, owed: Flags, decisions: BatchDecisions) -> Flags:
        """Put before each of the (n, T) `owed` tests the one that tells whether it applies.

        Without that, the safeguards could not tell a test that does not apply from one that has
        failed, and would refer every unit that rightly has no reading.
        """
        if not self._has_safeguards:
            return owed
        possible, pending, order = decisions.offer.possible, decisions.cases.pending, owed.copy()
        for test, teller in decisions.by_policy.told_by.items():
            order[:, teller] |= owed[:, test] & possible[:, teller]
        if not (self.tariff.rounds_matter or self._program):
            for test, teller in decisions.by_policy.told_by.items():
                order[:, test] &= ~(order[:, teller] | pending[:, teller])
        return order

    def _for_each_case(self, decisions: BatchDecisions) -> list[Decision]:
        labels = self.problem.labels
        domain = self.domain if self._has_safeguards else None
        what_if = WhatIf(self._decide_unconstrained, partial(policy_answer, self))
        reasons = Reasons(decisions, self.policy, self.tariff, domain, what_if)
        columns = zip(
            self._orders(decisions),
            decisions.label.tolist(),
            (decisions.finished & ~decisions.refer).tolist(),
            decisions.refer.tolist(),
            decisions.by_policy.probabilities.round(9).tolist(),
            strict=True,
        )
        return [
            Decision(
                order,
                labels[label] if is_labelled else None,
                is_referred,
                dict(zip(labels, probabilities, strict=True)),
                _explain=partial(reasons.explain, row),
            )
            for row, (order, label, is_labelled, is_referred, probabilities) in enumerate(columns)
        ]

    def _orders(self, decisions: BatchDecisions) -> list[tuple[str, ...]]:
        orders: list[list[str]] = [[] for _ in range(len(decisions.order))]
        tests, in_order = self.tariff.tests, self.tariff.in_order
        for row, place in np.argwhere(decisions.order[:, in_order]).tolist():
            orders[row].append(tests[in_order[place]])
        return list(map(tuple, orders))

    def _decide_unconstrained(self, cases: Batch) -> BatchDecisions:
        all_available = replace(cases, unavailable=np.zeros_like(cases.unavailable))
        return self._unconstrained.decide_batch(all_available)

    @cached_property
    def _unconstrained(self) -> "Model":
        constraints = {"unavailable": None, "budget": None, "max_rounds": None}
        return self.under(amended(self.problem, constraints)).without_safeguards
