"""A backup is restored under processes that keep running, and nobody runs a command."""

import pytest

from probewise.cli.stack.processes import free_port
from probewise.station import Station
from tests.audit.driver import sealed
from tests.chaos.backups import lost_to_a_restore
from tests.conftest import own_service
from tests.support.samples import GOOD_UNIT, fit_line, trained_line
from tests.support.service import ROW, until

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def service():
    with own_service() as running:
        yield running


def limit_ripple(service, line, high):
    return service.amend(line, attributes={"ripple": {"limits": {"high": high}}})["revision"]


def label_at(service, line, ripple):
    return service.finish(service.open(line), GOOD_UNIT | {"ripple": ripple})["label"]


def read_to_the_end(service, after=0):
    messages = []
    while (page := service.get("/v1/events", after=after))["items"]:
        messages, after = messages + page["items"], page["next"]
    return messages, after


def test_terms_and_models_whose_numbers_are_given_out_again_are_read_anew(service, name):
    line, other = (service.publish(each, trained_line()) for each in (name, f"{name}-other"))
    with lost_to_a_restore(service):
        number = limit_ripple(service, line, 45)
        assert label_at(service, line, 38) == "PASS"
        service.publish(other, fit_line(price_each=2))
        assert label_at(service, other, 38) == "PASS"

    assert limit_ripple(service, line, 35) == number
    assert label_at(service, line, 38) == "FAIL"
    service.publish(other)  # another version 2, with other attributes
    case = service.finish(service.open(other, values={"age": 61}))
    assert (case["model_version"], case["label"]) == (2, "sick")


def test_a_reader_is_told_of_a_restore_and_then_gets_every_later_message(service, problem):
    case = service.open(problem)
    with lost_to_a_restore(service):
        _, in_the_backup = read_to_the_end(service)
        service.act(case, "label", label="well", reason="seen")
        until(lambda: not service.sql("SELECT FROM outbox"))
        lost, cursor = read_to_the_end(service, in_the_backup)

    service.act(case, "label", label="sick", reason="seen")
    later = service.open(problem, values=ROW)
    until(lambda: not service.sql("SELECT FROM outbox"))
    refused = service.http.get("/v1/events", params={"after": cursor})
    assert (refused.status_code, "restored" in refused.text) == (409, True)
    messages, _ = read_to_the_end(service, refused.json()["resume_after"])
    assert messages == read_to_the_end(service, in_the_backup)[0]
    labels = [each for each in messages if each["type"] == "probewise.label"]
    assert [(each["subject"], each["data"]["label"]) for each in labels] == [
        (case["id"], "sick"),
        (later["id"], "sick"),
    ]
    # Whoever drops repeats by their id must not take the new label for the lost one.
    assert labels[0]["data"]["sequence"] == lost[-1]["data"]["sequence"]
    assert labels[0]["id"] != lost[-1]["id"]


def test_a_spooled_report_counts_only_under_the_terms_that_the_station_had(service, name, tmp_path):
    line = service.publish(name, trained_line())
    options = {"api_key": service.stack.api_key, "spool": tmp_path}
    with lost_to_a_restore(service):
        number = service.amend(line, prices={"ripple": 5})["revision"]
        Station(line, service.stack.url, **options).close()
        with Station(line, f"http://127.0.0.1:{free_port()}", **options) as station:
            station.run("unit", GOOD_UNIT.get)

    assert service.amend(line, prices={"ripple": 4})["revision"] == number
    with Station(line, service.stack.url, **options) as station:
        assert station.flush()
    (held,) = service.held(problem=line)
    assert "restored" in held["reason"]

    service.amend(line, prices={"ripple": 5})
    service.post(f"/v1/held/{held['id']}/resubmit")
    (case,) = service.client.cases(problem=line)
    assert service.settled(case.id)["spent"] == "6.00"  # ripple and contact


def test_accepting_a_restore_publishes_the_open_orders_again(service, problem):
    case = service.open(problem)
    with lost_to_a_restore(service):
        service.finish(case)
    assert service.command("audit", "accept-restore", "--reason", "A drill.").returncode == 0
    until(lambda: len(service.stream("probewise.order", case)) == 2 * len(ROW))
    sealed(service)
    verified = service.command("audit", "verify")
    assert verified.returncode == 0, verified.stdout
