"""Redis fails over: its address leads to another server, and open connections stay as they are."""

from urllib.parse import urlsplit

import pytest

from probewise.broker import EVENTS
from probewise.broker.clients import redis_client
from probewise.cli.stack import servers
from probewise.cli.stack.processes import free_port
from tests.chaos.relay import Relay
from tests.conftest import own_service
from tests.support.servers import Servers
from tests.support.service import ROW, cloud_event, until

pytestmark = pytest.mark.slow


@pytest.fixture
def service():
    with own_service(kind=Servers) as running:
        yield running


def test_the_api_and_the_workers_leave_a_redis_that_has_become_a_replica(service, name):
    stack, relay = service.stack, Relay(service.stack.redis_url)
    ours = stack.start_services(PROBEWISE_REDIS_URL=relay.url)
    case = service.open(service.publish(name))

    port, password = free_port(), urlsplit(stack.redis_url).password
    (stack.folder / "second/logs").mkdir(parents=True)
    second = stack.children["second"] = servers.redis(stack.folder / "second", port, password)
    second.start()
    second.wait_until(lambda: free_port(port) is None)
    relay.target = port
    service.redis.replicaof("127.0.0.1", port)
    service.redis.close()
    service.redis = redis_client(relay.url)

    assert service.send(cloud_event({"values": ROW}, case["id"]))["status"] == "accepted"
    until(lambda: service.stream("probewise.label", case))
    until(stack.is_ready)
    assert all(child.running for child in ours)


def test_an_order_that_went_to_another_redis_is_published_again(service, name):
    """No server restarts here. Redis is only put back, as if it had missed the order."""
    service.stack.start_services()
    service.open(service.publish(name))
    until(lambda: not service.sql("SELECT FROM outbox"))
    published = service.redis.get("probewise:published")
    case = service.open(name)
    until(lambda: service.stream("probewise.order", case) and not service.sql("SELECT FROM outbox"))

    service.redis.delete(EVENTS)
    service.redis.set("probewise:published", published)

    until(lambda: len(service.stream("probewise.order", case)) >= len(case["orders"]))
