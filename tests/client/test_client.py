import json
import re
from datetime import UTC, datetime
from types import SimpleNamespace

import httpx
import pytest

from probewise import errors
from probewise.cli.cases import say_story
from probewise.client import Client
from tests.support.samples import trained, work_up
from tests.support.service import ROW


def test_one_call_works_a_case_up_and_a_second_performs_nothing(service, name):
    performed = []
    service.publish(name, trained())
    for _ in range(2):
        case = service.client.run(name, "S-1", lambda test: performed.append(test) or ROW[test])
    ordered, last = work_up(trained(), ROW)
    assert (tuple(performed), case.label) == (ordered, last.label)


def test_a_run_that_was_interrupted_is_continued(service, problem):
    with pytest.raises(KeyError):
        service.client.run(problem, "S-1", {"age": 61}.__getitem__)
    case = service.client.run(problem, "S-1", {"age": 5, "scan": 4.0}.get)
    assert case.values == {"age": 61, "colour": None, "glucose": None, "iron": None, "scan": 4}


def test_a_call_whose_response_is_lost_is_repeated_and_takes_effect_once(service, problem):
    lost = []

    def lose_two(response):
        if len(lost) < 2:
            lost.append(response.status_code)
            raise httpx.ReadError("lost")

    with Client(service.stack.url, service.stack.api_key) as client:
        client._http.event_hooks["response"] = [lose_two]
        case = client.open_case(problem)
        assert (lost, [found.id for found in client.cases(problem=problem)]) == (
            [201, 201],
            [case.id],
        )


def test_refusals_are_raised_as_the_error_family(service, problem):
    with pytest.raises(errors.InputError, match=r"^values\.age: 'old' is not a number$"):
        service.client.open_case(problem, values={"age": "old"})
    with pytest.raises(errors.NotFoundError):
        service.client.get_case("..")
    with Client(service.stack.url, "wrong") as client, pytest.raises(errors.UnauthenticatedError):
        client.open_case(problem)


@pytest.mark.parametrize(
    "content",
    [
        "Barcode;age;colour;glucose;iron;scan\n007;61;Red;131,5;11,2;2,9\n",
        "Barcode,Attribute,Value,Status\n"
        + "".join(f"007,{name},{value},Final\n" for name, value in ROW.items()),
    ],
)
def test_an_instruments_file_is_posted_once_however_often_it_is_sent(
    service, problem, tmp_path, content
):
    case = service.open(problem, reference="007")
    (tmp_path / "run.csv").write_text(content)
    post = (
        "results",
        "post",
        tmp_path / "run.csv",
        "--problem",
        problem,
        "--reference-column",
        "barcode",
        "--json",
    )
    statuses = [
        {item["status"] for item in json.loads(service.command(*post).stdout)["items"]}
        for _ in range(2)
    ]
    assert (statuses, service.settled(case["id"])["values"]) == ([{"accepted"}, {"repeat"}], ROW)


def test_cases_are_listed_and_told_with_their_text_as_text(service, problem):
    case = service.finish(service.open(problem, reference="[bold]x[/]"))
    listed = service.command("cases", "list", "--problem", problem, "--json")
    assert [item["id"] for item in json.loads(listed.stdout)["items"]] == [case["id"]]
    told = service.command("cases", "show", "[bold]x[/]", "--problem", problem).stdout
    assert "Case [bold]x[/]" in told
    assert "Charged 2.10 for the shared fee blood." in told
    assert (
        json.loads(service.command("cases", "show", case["id"], "--json").stdout)["events"][-1][
            "type"
        ]
        == "label"
    )


def test_a_file_whose_value_comes_back_after_a_retest_counts_each_row_once(
    service, problem, tmp_path
):
    case = service.open(problem, reference="S-1")
    (tmp_path / "run.csv").write_text(
        "reference,attribute,value\nS-1,age,50\nS-1,age,52\nS-1,age,50\n"
    )
    for _ in range(2):
        service.command("results", "post", tmp_path / "run.csv", "--problem", problem)
    done = service.settled(case["id"])
    assert (done["values"], done["spent"]) == ({"age": 50}, "3.00")


@pytest.mark.parametrize("control", ["\n", "\r", "\x85", "\u2028", "\u202e", "\u2067", "\x1b"])
def test_a_reason_cannot_forge_a_line_of_a_story(capsys, control):
    forged = "9  2030-01-01 00:00:00  key:admin  Labelled well"
    data = {"reason": f"lost{control}{forged}"}
    event = SimpleNamespace(
        sequence=8, time=datetime.now(UTC), actor=f"stream:a{control}b", type="cancelled", data=data
    )
    case = SimpleNamespace(
        archive=None,
        status="cancelled",
        label=None,
        basis=None,
        bin=None,
        given_label=None,
        reference="S-1",
        problem="clinic",
        spent=0,
        values={},
    )
    say_story(case, [event])
    *_, last = lines = capsys.readouterr().out.rstrip().split("\n")
    assert all(line.isprintable() for line in lines)
    assert re.search(f"^ *8 .* stream:a.b +Cancelled. Reason: lost.{forged}$", last)
