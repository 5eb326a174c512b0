"""An evaluation's figures in plain sentences, for the terminal and the report alike."""

from dataclasses import dataclass

from probewise.learn.evaluation.chart_findings import comparison_sentences, flattery_warnings
from probewise.learn.evaluation.line_findings import advice_sentences, line_sentences
from probewise.learn.evaluation.miss_rate_findings import MissRateFindings, choice_text
from probewise.learn.evaluation.population_findings import (
    not_scored_sentence,
    population_sentence,
    referral_sentences,
)
from probewise.learn.evaluation.results import (
    BaselineFigures,
    Blanks,
    CostFigures,
    Evaluation,
    MissedCase,
    PolicyFigures,
    Subgroup,
    Validation,
    WorseSubgroup,
)
from probewise.learn.evaluation.subgroup_findings import worse_subgroups_warning
from probewise.terms.money import mean_text
from probewise.wording import percent

_NOTICEABLE = 0.005  # half a hundredth
_MATERIAL = 0.02  # of a total
_OFTEN = 0.01  # of the cases
_NAMED = 4  # tests or labels in one sentence


@dataclass(frozen=True)
class Findings:
    """The findings of an evaluation about one policy.

    Figures from earlier releases lack what is read here with `get`.
    """

    figures: Evaluation
    row: PolicyFigures

    @classmethod
    def about(cls, figures: Evaluation, policy: str | None = None) -> "Findings":
        """Gather the findings about `policy`, or, if the figures lack it, the one they describe."""
        rows = {row["policy"]: row for row in reversed(figures["policies"])}
        return cls(
            figures, rows.get(policy or "") or rows[figures.get("described", figures["best"])]
        )

    @property
    def name(self) -> str:
        return self.row["policy"]

    @property
    def baseline(self) -> BaselineFigures | None:
        return self.figures.get("today")

    @property
    def is_described(self) -> bool:
        return bool(self.figures.get("described", self.figures["best"]) == self.name)

    @property
    def miss_rate(self) -> MissRateFindings | None:
        if "limit" not in self.figures or not self.is_described:
            return None
        is_saved = self.figures["validation"]["method"] == "saved model"
        return MissRateFindings(self.figures["limit"], self.row["limit_refusal"], is_saved)

    @property
    def subgroups(self) -> list[Subgroup]:
        return self.figures.get("subgroups", []) if self.is_described else []

    @property
    def worse_subgroups(self) -> list[WorseSubgroup]:
        return self.figures.get("worse_subgroups", []) if self.is_described else []

    @property
    def missed_cases(self) -> list[MissedCase]:
        return self.figures.get("missed_cases", []) if self.is_described else []

    @property
    def method(self) -> str:
        cases, folds = self.figures["cases"], self.figures["folds"]
        how = self.figures.get("validation") or Validation(
            method="random", scored_cases=cases, scored_period=None, scored_groups=None
        )
        groups, period = how["scored_groups"], " to ".join(how["scored_period"] or ())
        if "shadow" in self.figures:
            return (
                f"The model was replayed on {how['scored_cases']:,} cases, opened from {period}. "
                "It saw only what it would have ordered. Wrong labels are counted among the cases "
                "with an outcome that can be told. The sentences and the limit hold however "
                "often they are read; the other intervals are for one look."
            )
        if how["method"] == "saved model":
            when = f" of {period}" if period else ""
            return f"A saved model, scored on {how['scored_cases']:,} cases{when}."
        if "limit" in self.figures:
            which = f"the latest, {period}" if period else "chosen at random"
            which += f", in {groups:,} whole groups" if groups else ""
            return (
                f"Of {cases:,} past cases, {how['scored_cases']:,} ({which}) were held out from "
                "fitting. They show the limit, and give the figures."
            ) + choice_text(self.figures)
        if how["method"] == "time":
            which = "earlier ones of other groups" if groups else "earlier ones"
            return (
                f"Of {cases:,} past cases, the {how['scored_cases']:,} latest ({period}) were "
                f"scored, each by a model trained only on {which}."
            )
        unseen = f"any of its group ({groups:,} groups)" if groups else "it"
        return (
            f"{cases:,} past cases in {folds} folds: each was scored by a model that had not "
            f"seen {unseen}."
        )

    @property
    def headline(self) -> list[str]:
        if shadow := self.figures.get("shadow"):
            return list(shadow["summary"])
        on_miss_rate = self.miss_rate.sentences if self.miss_rate else []
        money, referrals = [*self._money(), *self._share()], referral_sentences(self.row)
        if not_scored := self.figures.get("not_scored"):
            referrals.append(not_scored_sentence(not_scored))
        compared = comparison_sentences(self.figures)
        if "line" in self.row:
            line, advice = line_sentences(self.figures, self.row), advice_sentences(self.figures)
            return [*on_miss_rate, *line, *self._share(), *referrals, *compared, *advice]
        return [*on_miss_rate, *money, *self._misses(), *referrals, *compared]

    @property
    def population(self) -> list[str]:
        return [population_sentence(self.row["population"])] if "population" in self.row else []

    def _share(self) -> list[str]:
        if not (sampling := self.row.get("fully_tested_share")):
            return []
        return [
            f"The fully tested share of {percent(sampling['share'])} adds up to "
            f"{mean_text(sampling['spend'])} a case to that spend."
        ]

    def _misses(self) -> list[str]:
        """Describe the misses of a few labels, the rarest first. More are left to the table."""
        counts = sorted(self.row["errors_by_label"].items(), key=lambda item: item[1]["cases"])
        parts = [
            f"{each['wrong']:,} of {each['cases']:,} {label} cases"
            f" ({share_text(each['wrong'] / each['cases'])})"
            for label, each in counts
            if each["cases"]
        ]
        return [f"It would give the wrong label to {_some(parts)}."] if len(parts) <= _NAMED else []

    def _money(self) -> list[str]:
        """Describe spend and errors apart, since a saving on one may be paid for by the other."""
        spend, errors = (mean_text(self.row[key]["mean"]) for key in ("spend", "error_cost"))
        if not self.baseline:
            return [f"{self.name} would spend {spend} a case, and its errors cost {errors}."]
        now, saved = self.baseline["spend"]["mean"], self.row["spend_saved"]["mean"]
        change = "the same"
        if abs(saved) >= _NOTICEABLE * min(now or 1, 1):
            share = f" ({abs(saved) / now:.0%})" if now else ""
            change = f"{mean_text(abs(saved))} {'less' if saved > 0 else 'more'}{share}"
        on_spend = (
            f"Today's spend is {mean_text(now)} a case. {self.name} would spend {spend}: {change}."
        )
        difference = self.row["error_cost_change"]
        if not (self.baseline["error_cost"] and difference):
            return [
                on_spend,
                f"Its errors would cost {errors} a case. The table does not say which labels "
                "were given at the time, so today's errors are not known.",
            ]
        before = self.baseline["error_cost"]["mean"]
        mean, low, high = (mean_text(difference[k], signed=True) for k in ("mean", "low", "high"))
        return [
            on_spend,
            f"Today's errors cost {mean_text(before)} a case, and its errors would cost {errors}: "
            f"a change of {mean} ({low} to {high}).",
        ]

    @property
    def warnings(self) -> list[str]:
        if shadow := self.figures.get("shadow"):
            return list(shadow["warnings"])
        unknown = self._unknown() if is_in_doubt(self.row) else None
        on_miss_rate = self.miss_rate.warnings if self.miss_rate else []
        worse = worse_subgroups_warning(self.worse_subgroups)
        own = self._trained_on(), self._loss(), self._no_tests(), unknown, worse, self._lacking()
        if other := self.figures.get("other_program"):
            on_miss_rate = [
                *on_miss_rate,
                f"{other} These figures are as if the two were the same.",
            ]
        return [*on_miss_rate, *filter(None, own), *flattery_warnings(self.figures)]

    def _lacking(self) -> str | None:
        shares = self.figures.get("lacking_in_hand", {})
        often = [f"{share_text(s)} lack {name}" for name, s in shares.items() if s >= _OFTEN]
        if not often:
            return None
        return (
            f"Of the past cases, {_some(often)}. A live case waits for a value in hand until the "
            "known_deadline, unless it is sent as null."
        )

    def _trained_on(self) -> str | None:
        if not (count := self.figures.get("trained_on")):
            return None
        return f"The model was trained on {count:,} of these cases, which flatter its figures."

    def _loss(self) -> str | None:
        # The table does not show the baseline's waiting, so waiting is left out on all sides.
        own, baseline = _spend_and_errors(self.row), self.baseline
        rivals = {}
        if baseline and baseline["error_cost"]:
            rivals["today's practice"] = _spend_and_errors(baseline)
        for row in (*self.figures["policies"], *self.figures.get("yardsticks", ())):
            is_everything = row["policy"] in ("all", "stop-on-first-fail")
            if is_everything and not is_in_doubt(row) and not row.get("limit_refusal"):
                rivals["testing everything"] = _spend_and_errors(row)
        if (price := self.figures.get("defining_price")) is not None:
            rivals["always running the test that defines the label"] = price
        if "blind_cost" in self.figures and "limit" not in self.figures and "line" not in self.row:
            rivals["one label for all, without any test"] = self.figures["blind_cost"]
        claim = f"its spend and errors come to {mean_text(own)} a case"
        if cheaper := [
            f"{mean_text(c)} for {name}" for name, c in rivals.items() if own - c >= _NOTICEABLE
        ]:
            return f"{self.name} loses money: {claim}, against {' and '.join(cheaper)}."
        if (
            baseline
            and not baseline["error_cost"]
            and own - baseline["spend"]["mean"] >= _NOTICEABLE
        ):
            return (
                f"{self.name} loses money unless today's errors cost more than "
                f"{mean_text(own - baseline['spend']['mean'])} a case: {claim}, and today's spend "
                f"is {mean_text(baseline['spend']['mean'])}."
            )
        return None

    def _no_tests(self) -> str | None:
        if any(self.row["share_ordered"].values()):
            return None
        return f"{self.name} orders no test at all."

    def _unknown(self) -> str | None:
        if not (unknown := self.row.get("cannot_tell")) or "line" in self.row:
            return None
        total = self.row["total_cost"]
        lack = (
            f"For {share_text(unknown['share'])} of cases, {self.name} orders "
            f"{_some(list(unknown['tests']))}, which such cases never got."
        )
        if not is_in_doubt(self.row):
            return f"{lack} The intervals hold whatever would follow."
        return (
            f"{lack} The table cannot tell what would follow, so the total lies anywhere from "
            f"{mean_text(total['low'])} to {mean_text(total['high'])}. Testing about "
            f"{unknown['fully_tested_cases_needed']:,} such cases fully, chosen at random, would "
            "settle it."
        )

    @property
    def blanks(self) -> list[str]:
        if "blanks" not in self.figures or "line" in self.row or "shadow" in self.figures:
            return []
        sentences = blank_sentences(self.figures["blanks"])
        replayed, scored = self.row["replayed_cases"], self.figures["validation"]["scored_cases"]
        if replayed < scored:
            sampled = self.figures["blanks"]["sampled_cases"]
            basis = (
                f"{sampled:,} cases were fully tested at random, and anchor this."
                if sampled
                else "This assumes that tests were chosen only by what the table shows."
            )
            sentences.append(
                f"The figures of {self.name} rest on the {replayed:,} of {scored:,} scored cases "
                "that had every test it orders; they stand in for similar ones that did not. "
                + basis
            )
        if (unknown := self._unknown()) and not is_in_doubt(self.row):
            sentences.append(unknown)
        return sentences


def is_in_doubt(row: PolicyFigures) -> bool:
    """Tell whether the cases that the table leaves open could noticeably change a total."""
    unknown = row.get("cannot_tell")
    return bool(unknown and unknown["at_stake"] > _MATERIAL * row["total_cost"]["mean"])


def blank_sentences(blanks: Blanks) -> list[str]:
    if not blanks["share"]:
        return ["The table has no blank cells."]
    meaning = "Each counts as a test that was paid for, and failed."
    if blanks["share_not_ordered"]:
        failed = blanks["share"] - blanks["share_not_ordered"]
        meaning = "A blank counts as a test that was not ordered" + (
            f"; in {share_text(failed)} of cells, a value was due, and could not be had."
            if failed > 1e-5
            else "."
        )
    how_many = f"{share_text(blanks['share'])} of the table's cells are blank. {meaning}"
    if not blanks["goes_with_label"]:
        return [how_many, "The blanks do not go with the label."]
    telling = {name: a for name, a in blanks["attributes"].items() if a["goes_with_label"]}

    def gap(name: str) -> float:
        shares = telling[name]["share_by_label"].values()
        return float(max(shares) - min(shares))

    names = sorted(telling, key=gap, reverse=True)
    shares = telling[names[0]]["share_by_label"]
    most, least = max(shares, key=shares.__getitem__), min(shares, key=shares.__getitem__)
    return [
        how_many,
        f"The blanks of {_some(names)} go with the label: {names[0]} is blank for "
        f"{share_text(shares[most])} of {most} cases, and {share_text(shares[least])} of {least}.",
    ]


def _spend_and_errors(row: CostFigures) -> float:
    assert row["error_cost"]
    return row["spend"]["mean"] + row["error_cost"]["mean"]


def share_text(share: float) -> str:
    if 0 < share < 0.001:
        return "under 0.1%"
    return f"{share:.1%}" if 0 < share < 0.1 or 0.99 < share < 1 else f"{share:.0%}"


def _some(names: list[str]) -> str:
    if len(names) > _NAMED:
        return f"{', '.join(names[: _NAMED - 1])} and {len(names) - _NAMED + 1} more"
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
