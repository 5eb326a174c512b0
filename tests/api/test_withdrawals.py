"""A label or a referral that no longer stands is taken back wherever it can be read."""

from tests.support.service import ROW, until


def withdrawals(service, case):
    """Those on the stream, which must be those on the feed."""
    until(lambda: not service.sql("SELECT FROM outbox WHERE case_id = %s", case["id"]))
    on_stream = service.stream("probewise.withdrawal", case)
    with service.http_as(service.key("instrument", problems=[case["problem"]])) as reader:
        on_feed = reader.get("/v1/events").json()["items"]
    assert all(message in on_feed for message in on_stream)
    return [(each["data"]["previous_label"], each["data"]["superseded_by"]) for each in on_stream]


def report(service, case):
    found = service.get(f"/fhir/DiagnosticReport/{case['id']}")
    return found["status"], found.get("conclusion")


def test_cancelling_takes_back_a_label_or_a_referral(service, problem):
    labelled, waiting = service.open(problem, values=ROW), service.open(problem)
    service.amend(problem, mode="refer-everything")
    referred = service.open(problem)
    for case in (labelled, referred, waiting):
        service.act(case, "cancel", reason="wrong patient")
        assert report(service, case) == ("cancelled", None)
    assert withdrawals(service, labelled) == [("sick", None)]
    assert withdrawals(service, referred) == [(None, None)]
    assert withdrawals(service, waiting) == []


def test_a_rework_takes_back_the_label_of_the_case_that_it_supersedes(service, problem):
    first = service.open(problem, reference="S-1", values=ROW)
    second = service.open(problem, reference="S-1", values=ROW, supersedes=first["id"])
    service.settled(first["id"])
    assert withdrawals(service, first) == [("sick", second["id"])]
    assert [report(service, each) for each in (first, second)] == [
        ("entered-in-error", None),
        ("final", "sick"),
    ]
