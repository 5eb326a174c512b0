"""Other systems that follow an export end each case as Probewise does."""

import csv
import io
import operator
import re
import tomllib
import warnings
from functools import cache
from itertools import groupby
from xml.etree import ElementTree

import numpy as np
import pytest

from probewise.errors import InputError
from probewise.learn import AcquisitionClassifier, evaluate
from probewise.policies.model_file import read_model
from tests.support import reflex
from tests.support.charts import BY_HAND, by_hand, exported, model_from
from tests.support.samples import PRICES, clinic, fit, records, trained

with warnings.catch_warnings(action="ignore"):
    import pyDMNrules

DMN = "{https://www.omg.org/spec/DMN/20191111/MODEL/}"
RULES = [
    {"name": "low", "when": {"attribute": "iron", "below": 9}, "label": "sick"},
    {"name": "high", "when": {"attribute": "glucose", "above": 120}, "order": ["iron"]},
]
PANELS = {
    "tests": PRICES["tests"]
    | {
        "scan": {"price": 9, "requires": ["age"]},
        "bloods": {"price": 6, "attributes": ["glucose", "iron"]},
    },
    "fees": PRICES["fees"],
}


def roughened(X, names):
    """Cases in which some results have failed, are bounds, or lie far out."""
    rng, rows = np.random.default_rng(1), records(X)
    for row in rows:
        for name in names:
            number = round(row[name])
            odd = [None, f"<={number}", f">={number}", float(number), number * 1e4, -1e4]
            if rng.random() < 0.2:
                row[name] = odd[rng.integers(len(odd))]
    return rows


@cache
def job(name):
    """A model, and cases that it has not seen."""
    if name == "reflex":
        cases = roughened(reflex.table(60, seed=2), ["hgb", "mcv", "ferritin"])
        return reflex.estimator("chart", confirm=["deficient"]).fit(reflex.table()), cases
    models = {
        "grown": lambda: trained("chart"),
        "by hand": lambda: by_hand().amend(rules=RULES),
        "over budget": lambda: by_hand().amend(budget=20),
        "rounds": lambda: fit("chart", PANELS, round_cost=4, referral_cost=60),
    }
    return models[name](), roughened(clinic(60, seed=2)[0], ["glucose", "iron", "scan"])


def result_of(values, name):
    """An attribute's status and value, as the docs define them."""
    if (raw := values.get(name)) is None:
        return "failed" if name in values else "missing", None
    if isinstance(raw, str) and raw[:2] in ("<=", ">="):
        return "or less" if raw[0] == "<" else "or more", float(raw[2:])
    return "exact", raw if isinstance(raw, str) else float(raw)


def dmn_engine(model, folder):
    model.export(folder / "chart.dmn")
    engine = pyDMNrules.DMN()
    assert engine.loadXML(str(folder / "chart.dmn")) == {}
    inputs = [
        each.get("name") for each in ElementTree.parse(folder / "chart.dmn").iter(f"{DMN}inputData")
    ]

    def decide(values):
        names = (each.rsplit("_", 1) for each in inputs)
        data = {f"{name}_{part}": result_of(values, name)[part == "value"] for name, part in names}
        status, found = engine.decide(data)
        assert status == {}
        action, tests, label = (found["Result"][key] for key in ("action", "tests", "label"))
        return tuple(tests.split("; ")) if action == "run" else label or action

    return decide


def csv_reader(model, folder):
    lines = csv.DictReader(io.StringIO(exported(model, "csv")))
    rules = [list(some) for _, some in groupby(lines, key=lambda line: line["rule"])]
    signs = {
        "below": operator.lt,
        "at most": operator.le,
        "at least": operator.ge,
        "above": operator.gt,
    }

    def holds(lines, status, value):
        def named(how):
            return [line["value"] for line in lines if line["operator"] == how]

        if named("status") and status not in named("status"):
            return False
        if named("one of") or named("none of"):
            return value not in (None, *named("none of")) and value in (named("one of") or [value])
        for line in (line for line in lines if line["operator"] in signs):
            open_side = "or more" if line["operator"] in ("below", "at most") else "or less"
            if value is None or (status == open_side and not named("status")):
                return False
            if not signs[line["operator"]](value, float(line["value"])):
                return False
        return True

    def decide(values):
        for rule in rules:
            conditions = groupby((x for x in rule if x["part"] == "if"), key=lambda x: x["name"])
            if all(holds(list(some), *result_of(values, name)) for name, some in conditions):
                then = [line for line in rule if line["part"] == "then"]
                if then[0]["operator"] == "run":
                    return tuple(line["name"] for line in then)
                return then[0]["value"] or then[0]["operator"]
        raise AssertionError("no rule fits")

    return decide


@pytest.mark.parametrize("system", [dmn_engine, csv_reader])
@pytest.mark.parametrize("name", ["grown", "by hand", "over budget", "rounds", "reflex"])
def test_another_system_makes_every_decision_as_we_do(name, system, tmp_path):
    model, cases = job(name)
    problem, theirs, endings = model._model.problem, system(model, tmp_path), set()
    assert (theirs({}) == "wait") == bool(problem.known)
    for row in cases:
        values, ordered = {name: row[name] for name in problem.known}, []
        while (ours := model.decide(values, ordered=ordered)).order:
            assert theirs(values) == ours.order, values
            ordered += ours.order
            values |= {a: row[a] for test in ours.order for a in problem.tests[test].attributes}
        assert theirs(values) == (ours.label or "refer"), values
        endings.add(ours.label)
    assert endings == {*problem.labels, None}


def test_names_stay_text_in_every_export(tmp_path):
    name, category, label = '=1+1 <b>&"x"', '@a", "b\\ é', "-<script>\uffff"
    X, y = clinic()
    X = X[["colour"]].replace("red", category).rename(columns={"colour": name})
    model = AcquisitionClassifier({name: 1}, 100, "chart", random_state=0)
    model.fit(X, np.where(y == "sick", label, "well"))

    picture = ElementTree.fromstring(exported(model, "svg"))
    assert {each.tag.split("}")[1] for each in picture.iter()} == {
        "svg",
        "title",
        "g",
        "rect",
        "path",
        "text",
    }
    assert name in " ".join(picture.itertext())
    step = tomllib.loads(exported(model, "toml"))["step"]["1"]
    assert (step["ask"], step["run"]) == (name, [name])
    assert {"one_of": [category], "label": label} in step["answers"]
    table = ElementTree.fromstring(exported(model, "dmn").encode())
    assert [each.get("name") for each in table.iter(f"{DMN}inputData")] == [
        "x1_1_b_x_status",
        "x1_1_b_x_value",
    ]
    assert '"@a\\", \\"b\\\\ é"' in [each.text for each in table.iter(f"{DMN}text")]
    cells = {cell for row in csv.reader(io.StringIO(exported(model, "csv"))) for cell in row}
    assert {f"'{name}", f"'{category}", f"'{label}"} <= cells


@pytest.mark.filterwarnings("ignore:On one page")
def test_a_large_chart_is_scaled_to_one_page():
    steps = [
        f'step.{at} = {{ ask = "scan", answers = [{{ below = {at}, label = "well" }}, '
        f"{{ at_least = {at}, next = {at + 1} }}] }}"
        for at in range(40)
    ]
    for text in (BY_HAND, "\n".join(steps).replace("next = 40", "refer = true")):
        picture = ElementTree.fromstring(exported(model_from(text), "svg"))
        width, height = (
            float(picture.get(side).removesuffix("mm")) for side in ("width", "height")
        )
        assert (width <= 180, height <= 245) == (True, True)


@pytest.mark.parametrize(
    ("policy", "ending", "message"),
    [("auto", "svg", "has no flow chart"), ("chart", "pdf", r"must end in \.svg")],
)
def test_what_cannot_be_exported_is_refused(policy, ending, message):
    with pytest.raises(InputError, match=message):
        exported(trained(policy), ending)


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ({"max_rounds": 3}, "can use up the budget or the rounds"),
        ({"unavailable": ["iron"]}, "is down"),
    ],
)
def test_rules_that_could_not_do_what_the_model_does_are_not_exported(terms, message):
    with pytest.raises(InputError, match=message):
        exported(by_hand().amend(rules=RULES, **terms), "dmn")


def test_the_page_names_and_prices_what_a_step_requires_and_the_file_keeps_each_run(tmp_path):
    text = """
    [step.1]
    ask = "scan"
    answers = [{ below = 1, label = "well" }, { at_least = 1, next = 2 }]
    [step.2]
    run = ["bloods"]
    ask = "glucose"
    answers = [{ below = 99, label = "well" }, { at_least = 99, next = 3 }]
    [step.3]
    run = ["bloods"]
    ask = "iron"
    answers = [{ below = 9, label = "sick" }, { at_least = 9, label = "well" }]
    """
    tests = {
        **dict.fromkeys(["age", "colour", "iron"], 1),
        "glucose": {"price": 5, "fees": ["draw"]},
        "scan": {"price": 9, "requires": ["glucose"]},
        "bloods": {"price": 4, "attributes": ["glucose", "iron"]},
    }
    model = model_from(text, prices={"tests": tests, "fees": {"draw": 2}})
    page = " ".join(re.findall(r">([^<]*)</text>", exported(model, "svg")))
    for words in ("1. Run glucose, then scan: scan?", "2. glucose?", "3. Run bloods: iron?"):
        assert words in page
    assert "Prices: bloods 4.00, glucose 5.00, scan 9.00, the fee draw 2.00." in page
    assert tomllib.loads(exported(model, "toml"))["step"]["3"]["run"] == ["bloods"]


def test_a_loaded_models_page_has_the_hash_of_its_file(tmp_path):
    model, path = by_hand().amend(), tmp_path / "model.probewise"
    model.save(path, evaluation=evaluate(model, *clinic(50, seed=3), prefit=True))
    assert read_model(path).content_hash in exported(AcquisitionClassifier.load(path), "svg")
