import pytest

from probewise.station import Station
from probewise.store.connection import database
from tests.audit.driver import sealed
from tests.conftest import own_service
from tests.going_live.driver import set_share
from tests.support.receiver import receiving
from tests.support.samples import GOOD_UNIT, trained, trained_line
from tests.support.service import ROW, Service, cloud_event, until


@pytest.fixture(scope="session")
def store(tmp_path_factory):
    """A store with some of everything. The tests leave it as it is."""
    with receiving() as receiver, own_service(PROBEWISE_WEBHOOK_ALLOW=receiver.url) as service:
        service.publish("clinic", trained("auto"))
        service.amend("clinic", fully_tested_share=0.5, prices={"scan": 20})
        service.post(
            "/v1/webhooks", url=f"{receiver.url}/all?token=1", types=["probewise.checkpoint"]
        )
        service.post(
            "/v1/keys", name="auditor", role="auditor", expires_at="2999-01-01T00:00+02:00"
        )
        service.post("/v1/keys", name="elsewhere", role="operator", problems=["line"])
        service.post("/v1/keys", name="instrument", role="instrument")
        cases = [
            service.finish(service.open("clinic", reference=f"=HYPERLINK({n})")) for n in range(6)
        ]
        service.result(cases[1], attribute="scan", value="<0", status="corrected")
        service.act(cases[2], "outcome", label="sick")
        service.case, service.labelled = cases[0]["id"], cases[3]["id"]
        _work_of_a_key_that_is_revoked(service)
        _reworked_and_held(service)
        _line(service, tmp_path_factory.mktemp("spool"))
        _going_live(service)
        _archived(service, tmp_path_factory.mktemp("spool"))
        service.publish("clinic", trained("all"))
        service.waiting = service.open("clinic", reference="waiting")["id"]
        service.post("/v1/problems/line/availability", test="trim", available=False)
        sealed(service)
        service.receiver = receiver
        service.engine = database.connect(service.stack.database_url)
        service.owner_engine = database.connect(service.stack.owner_database_url)
        yield service
        service.engine.dispose()
        service.owner_engine.dispose()


def _work_of_a_key_that_is_revoked(service):
    key = service.post("/v1/keys", name="revoked", role="operator")["key"]
    with Service(service.stack) as operator:
        operator.http.headers["Authorization"] = f"Bearer {key}"
        case = operator.open("clinic", reference="by hand")
        operator.post("/v1/orders/claim", problem="clinic", station="bench")
        operator.act(case, "orders", test="colour", reason="to be sure")
        operator.act(case, "label", label="well", reason="seen")
        operator.act(operator.open("clinic"), "cancel", reason="spilt")
    service.post("/v1/keys/revoked/revoke")


def _reworked_and_held(service):
    first = service.open("clinic", reference="reworked")
    service.open("clinic", reference="reworked", supersedes=first["id"])
    result = {"problem": "clinic", "reference": "reworked", "attribute": "age"}
    held = [service.send(cloud_event(result | {"value": "old"}))["held_id"] for _ in range(3)]
    service.post(f"/v1/held/{held[0]}/discard", reason="a typing error")
    service.post(f"/v1/held/{held[1]}/resubmit", message=result | {"value": 61})


def _going_live(service):
    """A case in shadow, a signature, a live share, and a model beside the live one."""
    name = service.publish("silent", shadow=True)
    service.post("/v1/results", items=[{"problem": name, "reference": "S", "values": ROW}])
    told = {"problem": name, "reference": "S", "label": "sick", "given_label": "well"}
    service.shadow = service.post("/v1/outcomes", items=[told])["items"][0]["case_id"]
    service.sign(name, 1, service.post("/v1/keys", name="director", role="operator")["key"])
    service.amend(name, live_share=0.5)
    service.open_many(name, "abcd")
    service.amend(name, live_share=1)
    service.publish(name, trained(), shadow=True)
    set_share(service, name, 2, 0.5)
    service.open_many(name, "efgh")


def _line(service, spool):
    """Units that are tested twice and once, and a sample that fails a skipped test."""
    service.publish("line", trained_line())
    key = service.key("instrument", problems=["line"])
    with Station("line", service.stack.url, key, spool=spool) as station:
        for _ in range(2):
            station.run("unit", GOOD_UNIT.get)
        station.run("once", GOOD_UNIT.get)
        assert station.flush()
    service.amend("line", fully_tested_share=1)
    service.finish(service.open("line"), GOOD_UNIT | {"leakage": 50})


def _archived(service, spool):
    """A case and a station's unit in the archive, and a case that has come back from it."""
    name = service.publish("old", trained_line())
    service.archived, back = (service.finish(service.open(name), GOOD_UNIT) for _ in range(2))
    with Station(name, service.stack.url, service.stack.api_key, spool=spool) as station:
        station.run("unit", GOOD_UNIT.get)
        assert station.flush()
    until(lambda: service.archive(name)["left"] == 0)
    service.act(back, "outcome", label="PASS")
