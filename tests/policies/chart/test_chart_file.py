"""A chart file is taken as it is written, or refused with the place."""

import pytest

from probewise.errors import InputError
from tests.support import reflex
from tests.support.charts import BY_HAND, by_hand, exported, model_from
from tests.support.samples import clinic, trained

RULE = (reflex.EXAMPLES / "our-rule.toml").read_text()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("below = 95,", "below = 90,", "step sugar: there is a gap: .* at least 90 and below 95"),
        ("below = 95,", "at_most = 95,", "step sugar: answers 1 and 2 overlap: .* the value 95"),
        ("above = 125", "above = 120", "answers 2 and 3 overlap: .* above 120 and at most 125"),
        ("at_most = 125", "below = 125", "step sugar: there is a gap: .* the value 125"),
        ("{ below = 1,", "{ above = 0, below = 1,", "step scan: there is a gap: .* at most 0"),
        ("otherwise = true", 'one_of = ["red"]', "step colour: there is a gap: .*'jaune pâle'"),
        ("otherwise = true", 'one_of = ["Green"]', "step colour: answers 1 and 2 overlap"),
        ('["green"]', '["gren"]', "step colour, answer 1: unknown category 'gren'; did you mean"),
        ('ask = "scan"', 'ask = "scam"', "step scan: unknown attribute 'scam'"),
        ('ask = "scan"', 'ask = "scan"\nrun = ["x-ray"]', "step scan: unknown test 'x-ray'"),
        ('ask = "scan"', 'ask = "scan"\nrun = ["iron"]', "no test in run yields 'scan'"),
        ('125, label = "sick"', '125, label = "ill"', "step sugar, answer 3: unknown label 'ill'"),
        ('ask = "scan"', 'ask = "scan"\nunit = "mm"', "step scan: the problem declares no unit"),
        ('next = "scan"', 'next = "scans"', "step colour, answer 2: unknown step 'scans'"),
        ("refer = true", 'next = "colour"', "it leads back to itself"),
        ('next = "scan"', "refer = true", "step scan: nothing leads to it"),
        ("refer = true", "measure = true", "step scan, answer 2: measure needs a test"),
        ("refer = true", 'refer = true, label = "well"', "step scan, answer 2: give exactly one"),
        ("below = 95,", "belo = 95,", "step sugar, answer 1: unknown key .* did you mean 'below'"),
        ("below = 95,", "below = true,", "step sugar, answer 1, below: "),
        ('one_of = ["green"]', "below = 1", "step colour, answer 1: the attribute has categories"),
        ("{ below = 1,", '{ one_of = ["low"],', "step scan, answer 1: the attribute is a number"),
        ("below = 95,", "below = 9,5,", "not valid TOML: .* line 5"),
    ],
)
def test_a_faulty_file_is_refused_with_the_place(old, new, message):
    assert BY_HAND.count(old) == 1
    with pytest.raises(InputError, match=message):
        model_from(BY_HAND.replace(old, new))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"g/dL"', '"g/L"', "step anaemic: its unit is 'g/L', but 'hgb' is in 'g/dL'"),
        ('ask = "mcv"', 'ask = "ferritin"', "step small-cells: .* measure = true"),
    ],
)
def test_another_unit_or_a_question_about_the_defining_test_is_refused(old, new, message):
    with pytest.raises(InputError, match=message):
        model_from(RULE.replace(old, new), (reflex.table(),), reflex.estimator)


def test_a_later_step_need_not_answer_for_what_cannot_come_to_it():
    text = """
    step.1.ask = "Glucose"
    step.1.answers = [{ below = 90, label = "WELL" }, { at_least = 90, next = 2 }]
    step.2.ask = "glucose"
    step.2.answers = [{ at_least = 90, below = 99, refer = true }, { at_least = 99, label = "sick"}]
    """
    assert [model_from(text).decide({"glucose": at}).label for at in (89, 90, 99)] == [
        "well",
        None,
        "sick",
    ]


def test_an_answer_that_no_value_can_come_to_is_named():
    text = BY_HAND.replace('ask = "scan"', 'ask = "glucose"').replace('["green"]', '"green"')
    with pytest.warns(UserWarning, match="leave no value") as caught:
        model_from(text)
    assert [str(each.message)[:19] for each in caught] == [
        "step scan, answer 1",
        "step scan, answer 2",
    ]


def test_a_chart_with_too_many_paths_is_refused():
    both = "[{{ below = 1, next = {0} }}, {{ at_least = 1, next = {0} }}]"
    steps = [f'step.{at} = {{ ask = "scan", answers = {both.format(at + 1)} }}' for at in range(99)]
    with pytest.raises(InputError, match="more than 1,024 paths"):
        model_from("\n".join(steps).replace("next = 99", "refer = true"))


@pytest.mark.parametrize("make", [by_hand, lambda: trained("chart")])
def test_an_exported_file_makes_a_model_that_decides_the_same(make):
    X, y = clinic(200, seed=3, blanks=0.05)
    first, again = (m.simulate(X, y) for m in (make(), model_from(exported(make(), "toml"))))
    assert (again.orders, list(again.referred)) == (first.orders, list(first.referred))
    assert list(again.labels[~first.blocked]) == list(first.labels[~first.blocked])
