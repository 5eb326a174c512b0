"""A line's fixed plan: what a tester does with each test, and the figures that justify it."""

import math
from collections import defaultdict
from itertools import groupby
from typing import Literal, NamedTuple

import numpy as np

from probewise.deciding.miss_rate.bounds import upper_bound
from probewise.deciding.model import Model
from probewise.deciding.program_order import PLAN_SKIPS
from probewise.deciding.skips import SIDE_EFFECTS
from probewise.errors import InputError
from probewise.learn.pages import templates_of
from probewise.policies.limits.branches import branch_sentences, firsts_of
from probewise.policies.limits.choice import Worth
from probewise.policies.limits.policy import FixedPlan, Plan
from probewise.tables.spreadsheet import csv_lines
from probewise.terms.money import amount_text, mean_text
from probewise.training.replay.touchdowns import caveat_on_times, seconds_of_tests
from probewise.training.skips import PLAN_ESCAPES, PLAN_SAVED, PLAN_SECONDS
from probewise.wording import counted, listed, percent, quoted, rate_text

_MILLION = 1_000_000
_HEADINGS = ("", "Test", "Action", "Failures", "Cpk", "Seconds", "Saved", "Share", "Bound, ppm")


class PlanStep(NamedTuple):
    """One line of a plan. The fields are the columns of its CSV."""

    step: int
    test: str
    numbers: str  # the tester's own, of all that the test yields
    action: Literal["run", "sample", "skip"]
    why: str
    failures: int
    units: int
    cpk: float | None
    seconds: float
    seconds_saved: float
    share_of_saving: float
    escapes_ppm_bound: int
    sample_share: float | None
    lot_start: int | None

    @property
    def cells(self) -> list[str]:
        """The line as the page shows it."""
        saving = ["", "", ""]
        if self.action != "run":
            bound = f"{self.escapes_ppm_bound:,}"
            saving = [mean_text(self.seconds_saved), rate_text(self.share_of_saving), bound]
        figures = [f"{self.failures:,} of {self.units:,}", f"{self.cpk:.2f}" if self.cpk else ""]
        return [str(self.step), self.test, self.action, *figures, mean_text(self.seconds), *saving]


def has_plan(model: Model) -> bool:
    return PLAN_SKIPS in model.arrays


def plan_steps(model: Model) -> list[PlanStep]:
    problem, arrays, tariff = model.problem, model.arrays, model.tariff
    _refuse_what_a_plan_cannot_say(model)
    by_rule = tariff.marked(test for rule in problem.all_rules for test in rule.order)
    is_skipped = ~(model.in_mode("plan").sure_tests | by_rule)
    saved, seconds = arrays[PLAN_SAVED] * ~by_rule, seconds_of_tests(problem)
    order, share = tariff.in_order, problem.share_in_force
    if not problem.program:
        ranking = model.policy_class if issubclass(model.policy_class, FixedPlan) else Plan
        merit = ranking.merit(tariff, Worth(arrays, tariff))
        ranked = [tariff.tests[at] for at in (-merit).argsort(kind="stable")]
        in_turn = (t for test in ranked for some in problem.in_rounds([test]) for t in some)
        ranked = list(dict.fromkeys(in_turn)) if tariff.requires else ranked
        order = np.array([tariff.tests.index(test) for test in ranked])
    needed_by: dict[int, list[str]] = defaultdict(list)
    for test, firsts in firsts_of(arrays, tariff).items():
        for first in () if is_skipped[test] else firsts:
            needed_by[first].append(tariff.tests[test])
    steps = []
    for step, at in enumerate(order.tolist(), start=1):
        name, is_run = tariff.tests[at], not is_skipped[at]
        failures, units, cpk = (
            int(arrays["failed"][at]),
            int(arrays["tested"][at]),
            arrays["cpk"][at],
        )
        codes = (c for a in problem.tests[name].attributes for c in problem.attributes[a].codes[:1])
        bound = 0 if is_run else upper_bound(failures, units, 0.95) if units else 1
        steps.append(
            PlanStep(
                step=step,
                test=name,
                numbers=" ".join(code for code, _ in groupby(codes)),
                action="run" if is_run else "sample" if share else "skip",
                why=_why(model, at, needed_by[at], is_run=is_run, is_by_rule=bool(by_rule[at])),
                failures=failures,
                units=units,
                cpk=round(float(cpk), 2) if math.isfinite(cpk) else None,
                seconds=float(seconds[at]),
                seconds_saved=0 if is_run else round(float(saved[at]), 6),
                share_of_saving=0 if is_run else round(float(saved[at] / (saved.sum() or 1)), 6),
                escapes_ppm_bound=math.ceil(_MILLION * bound),
                sample_share=None if is_run else share,
                lot_start=problem.program.lot_start if problem.program and not is_run else None,
            )
        )
    return steps


def _refuse_what_a_plan_cannot_say(model: Model) -> None:
    if rule := next((each for each in model.problem.rules if each.when or each.label), None):
        raise InputError(f"a fixed plan cannot follow the rule {quoted(rule.name)}")
    if model.problem.max_miss and not issubclass(model.policy_class, FixedPlan):
        raise InputError(
            "its maximum miss rate is shown for deciding unit by unit, and not for a fixed plan; "
            "train one with --policy plan"
        )


def _why(model: Model, at: int, needed_by: list[str], *, is_run: bool, is_by_rule: bool) -> str:
    tariff, program = model.tariff, model.problem.program
    if not is_run:
        return "its escapes cost less than its time"
    if tariff.never_skipped[at]:
        is_set_up = program and program.found and tariff.tests[at] in program.found.set_up
        why = "it has no limits, or no reading that varies" if is_set_up else "named in always"
    elif needed_by:
        why = f"needed by {listed(needed_by, 3)}"
    else:
        why = "required by a rule" if is_by_rule else "worth its time"
    return why + ("; only where it applies" if tariff.is_conditional[at] else "")


def plan_csv(model: Model) -> bytes:
    rows = (["" if cell is None else cell for cell in step] for step in plan_steps(model))
    return "".join(csv_lines([PlanStep._fields, *rows])).encode()


def plan_page(model: Model, form: Literal["html", "svg"], title: str, notes: list[str]) -> bytes:
    pages = templates_of(__package__)
    steps = plan_steps(model)
    return (
        pages.get_template(f"plan.{form}")
        .render(
            title=title,
            lead=_lead(model, steps),
            headings=_HEADINGS,
            steps=steps,
            notes=[*_instructions(model, steps), *notes],
        )
        .encode()
    )


def bound_sentence(model: Model) -> str:
    ppm = math.ceil(_MILLION * float(model.arrays[PLAN_ESCAPES]))
    return f"At most {ppm:,} ppm would escape on more units like the past ones, at 95% confidence."


def _lead(model: Model, steps: list[PlanStep]) -> list[str]:
    problem, (before, after) = model.problem, model.arrays[PLAN_SECONDS].tolist()
    skipped = sum(step.action != "run" for step in steps)
    unit = "a unit" if problem.sites == 1 else "a touchdown"
    return [
        bound_sentence(model),
        f"The plan leaves out {skipped:,} of {counted(len(steps), 'test')}. It takes "
        f"{mean_text(after)} seconds {unit} in place of {mean_text(before)}, which saves "
        f"{1 - after / (before or 1):.0%}{caveat_on_times(problem)}.",
        *([f"{SIDE_EFFECTS} Check each test that is left out."] if skipped else []),
    ]


def _instructions(model: Model, steps: list[PlanStep]) -> list[str]:
    problem, share = model.problem, model.problem.share_in_force
    said = [problem.program.sentence] if problem.program else []
    said.append(
        "Run the tests in this order, and stop at a unit's first failure. Steps that are not "
        "listed stay as they are, and so do the program's own conditions."
    )
    if share and any(step.action == "sample" for step in steps):
        said.append(
            f"Run the tests marked sample, in their places, on one touchdown in "
            f"{round(1 / share):,} ({percent(share)}). The saving above counts neither those nor "
            "the start of a lot."
        )
    failing = problem.labels[problem.fail_position]
    escape = problem.error_cost(failing, problem.labels[1 - problem.fail_position])
    said.append(
        f"An escape costs {amount_text(escape)}. A test's bound is on the units that fail it, at "
        "95% confidence. In the plan's own bound, each past unit is judged by a plan that was "
        "chosen without it."
    )
    return [*said, *branch_sentences(model.arrays, problem)]
