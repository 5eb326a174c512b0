"""The shape of an evaluation's figures. docs/reference/evaluation.md says what each one means.

They are plain dictionaries, because they are printed as JSON and kept in model files. A member
that is `NotRequired` applies only to some evaluations, or is lacking in an earlier release's file.
"""

from typing import Any, Literal, NotRequired, TypedDict

from probewise.deciding.skips import Skip
from probewise.learn.exports.view import ChartView
from probewise.training.replay.estimates import Interval

FORMAT = 1


class Range(TypedDict):
    """The range that the table leaves open. It is no confidence interval."""

    low: float
    high: float


class LabelErrors(TypedDict):
    cases: int
    wrong: int
    referred: int


class Accuracy(TypedDict):
    sensitivity: Interval | None
    specificity: Interval | None
    positive_predictive_value: NotRequired[Interval | None]
    negative_predictive_value: NotRequired[Interval | None]


class CalibrationBin(TypedDict):
    stated: float
    observed: float
    cases: int


class Calibration(TypedDict):
    error: float
    bins: list[CalibrationBin]


class CannotTell(TypedDict):
    share: float
    at_stake: float
    tests: dict[str, float]
    fully_tested_cases_needed: int


class FullyTestedShare(TypedDict):
    share: float
    spend: float


class AttributeValues(TypedDict):
    """The values of one attribute: either `categories`, or the other three fields."""

    cases: int
    categories: NotRequired[dict[str, int]]
    low: NotRequired[float]
    high: NotRequired[float]
    unit: NotRequired[str | None]


class Population(TypedDict):
    cases: int
    attributes: dict[str, AttributeValues]


class NotScored(TypedDict):
    cases: int
    attributes: dict[str, int]


class LineFigures(TypedDict):
    seconds: Range
    escapes: Range
    escapes_ppm: Range
    escapes_ppm_bound: int
    good_scrapped: int
    skips: NotRequired[list[Skip]]


class PolicyFigures(TypedDict):
    policy: str
    total_cost: Interval
    spend: Interval
    error_cost: Interval
    waiting_cost: Interval
    spend_saved: Interval
    error_cost_change: Interval | None
    tests_per_case: float
    rounds_per_case: float
    errors_by_label: dict[str, LabelErrors]
    confusion: list[list[int]]
    accuracy_by_label: dict[str, Accuracy]
    referrals: NotRequired[dict[str, int]]
    population: NotRequired[Population]
    fully_tested_share: NotRequired[FullyTestedShare | None]
    share_ordered: dict[str, float]
    calibration: Calibration
    replayed_cases: int
    cannot_tell: NotRequired[CannotTell | None]
    line: NotRequired[LineFigures]
    limit_refusal: NotRequired[str | None]


class BaselineLineFigures(TypedDict):
    seconds: Range
    prices_as_seconds: bool
    caveat: NotRequired[str]  # words to follow a statement of seconds
    sites: NotRequired[int]


class BaselineFigures(TypedDict):
    """The baseline's figures, shaped as a policy's.

    What needs the labels given at the time is None without them.
    """

    total_cost: Interval | None
    spend: Interval
    error_cost: Interval | None
    tests_per_case: float
    errors_by_label: dict[str, LabelErrors] | None
    confusion: list[list[int]] | None
    accuracy_by_label: dict[str, Accuracy] | None
    share_ordered: dict[str, float]
    line: NotRequired[BaselineLineFigures]


CostFigures = PolicyFigures | BaselineFigures
"""One row of the table of costs."""


class AttributeBlanks(TypedDict):
    share: float
    share_by_label: dict[str, float]
    goes_with_label: bool


class Blanks(AttributeBlanks):
    share_not_ordered: float
    complete_cases: int
    sampled_cases: int
    attributes: dict[str, AttributeBlanks]


class Validation(TypedDict):
    method: Literal["random", "group", "time", "saved model"]
    scored_cases: int
    scored_period: list[str] | None
    scored_groups: int | None


class TradeOffPoint(TypedDict):
    caution: float
    spend: float
    error_cost: float


class ChartSize(TypedDict):
    max_ends: int
    total_cost: Interval
    limit_refusal: NotRequired[str | None]


class ComparedChart(TypedDict):
    """A user's own chart beside another policy, on `cases` that both were scored on."""

    policy: str
    against: str
    shaped_it: int  # of all the scored cases
    is_fair: bool  # those are left out of `cases`; otherwise every case shaped it
    cases: int
    total_cost_change: Interval


class Recommendation(TypedDict):
    """The policy that a line should run, and how deciding unit by unit compares with the plan."""

    policy: str
    limits_less_plan: Interval  # in total cost


class SettingFigures(TypedDict):
    spend: float
    labels: dict[str, dict[str, Any]]  # each a `LabelEvidence`


class MissRateFigures(TypedDict):
    max_miss: dict[str, float]
    confidence: float
    evidence: dict[str, Any] | None  # from `MissRateEvidence.document`
    scored: SettingFigures
    curve: list[SettingFigures]
    today_false_alarms: dict[str, float] | None


class ChoiceFigures(TypedDict):
    fitted_cases: int
    scored_cases: int
    total_cost: float | None


class SubgroupErrors(TypedDict):
    cases: int
    missed: int
    miss_rate: Interval | None
    false_alarms: Interval | None


class Subgroup(TypedDict):
    attribute: str
    subgroup: str
    cases: int
    spend: Interval
    labels: dict[str, SubgroupErrors]


class WorseSubgroup(TypedDict):
    attribute: str
    subgroup: str
    label: str
    inside: SubgroupErrors
    outside: SubgroupErrors
    p_value: float  # with an allowance for all the subgroups that were tried


class MissedCase(TypedDict):
    row: str
    truth: str
    given: str
    values: dict[str, float | str | None]
    skipped: dict[str, dict[str, float | str | None]]  # test -> what it would have given


class Source(TypedDict):
    name: str
    sha256: str | None


class Basis(TypedDict, total=False):
    software: str  # its version
    terms: dict[str, Any]  # prices, fees, error costs and other amounts, as in a problem file


class Evaluation(Basis):
    format: int
    cases: int
    cases_by_label: dict[str, int]
    folds: int
    validation: NotRequired[Validation]
    model_sha256: NotRequired[str | None]
    not_scored: NotRequired[NotScored | None]
    trained_on: NotRequired[int]
    labels: list[str]
    full_price: str
    blind_cost: NotRequired[float]
    defining_price: NotRequired[float]
    lacking_in_hand: NotRequired[dict[str, float]]  # shares of cases, by value in hand
    blanks: NotRequired[Blanks]
    notes: NotRequired[list[str]]
    today: NotRequired[BaselineFigures]
    policies: list[PolicyFigures]
    best: str
    described: NotRequired[str]
    recommendation: NotRequired[Recommendation]
    yardsticks: NotRequired[list[PolicyFigures]]  # a saved model's fixed plans
    other_program: NotRequired[str]  # how the records' program differs from a saved model's
    limit: NotRequired[MissRateFigures]  # this and the next two are of the described policy
    choice: NotRequired[ChoiceFigures | None]
    trade_off: NotRequired[list[TradeOffPoint]]
    charts: NotRequired[list[ChartView]]
    chart_sizes: NotRequired[list[ChartSize]]
    compared: NotRequired[list[ComparedChart]]
    subgroups: NotRequired[list[Subgroup]]  # this and the next two are of the described policy too
    worse_subgroups: NotRequired[list[WorseSubgroup]]
    missed_cases: NotRequired[list[MissedCase]]  # never kept in a model file
    source: NotRequired[Source]  # added by the command line
    shadow: NotRequired[dict[str, Any]]  # of a shadow report
