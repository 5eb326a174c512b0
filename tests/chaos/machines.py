"""Two APIs and two workers on hosts of their own. Run it inside `unshare --net --mount`."""

import subprocess
from pathlib import Path

from probewise.client import Client
from tests.chaos.relay import Relay
from tests.conftest import own_service
from tests.support.samples import trained, work_up
from tests.support.servers import Servers
from tests.support.service import ROW, until

NETWORK = "10.77.0"  # exists only between the namespaces that are made here


def ip(command):
    subprocess.run(["ip", *command.split()], check=True)


def add_host(name, number):
    ip(f"netns add {name}")
    ip(f"link add to-{name} type veth peer name eth0 netns {name}")
    ip(f"link set to-{name} master hub up")
    ip(f"-n {name} addr add {NETWORK}.{number}/24 dev eth0")
    ip(f"-n {name} link set eth0 up")


def main():
    Path("/run/netns").mkdir(exist_ok=True)
    subprocess.run(["mount", "-t", "tmpfs", "none", "/run/netns"], check=True)
    for command in (
        "link set lo up",
        "link add hub type bridge",
        f"addr add {NETWORK}.1/24 dev hub",
        "link set hub up",
    ):
        ip(command)
    with own_service(kind=Servers) as service:
        stack = service.stack
        servers = {
            "PROBEWISE_DATABASE_URL": Relay(stack.database_url, f"{NETWORK}.1").url,
            "PROBEWISE_REDIS_URL": Relay(stack.redis_url, f"{NETWORK}.1").url,
        }
        own_disk = ["sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"', str(stack.folder)]
        for number, host in enumerate(["api-a", "api-b", "worker-a", "worker-b"], start=2):
            add_host(host, number)
            arguments = ["api", "--host", f"{NETWORK}.{number}"] if "api" in host else ["worker"]
            stack.service(
                host, *arguments, prefix=["ip", "netns", "exec", host, *own_disk], **servers
            )
        one, other = (
            Client(f"http://{NETWORK}.{n}:8000", stack.api_key, retries=12) for n in (2, 3)
        )
        trained("auto").save(stack.folder / "model")
        one.publish("clinic", stack.folder / "model")
        until(lambda: b"probewise_workers_alive 2" in other.request("GET", "/metrics"))
        label = work_up(trained("auto"), ROW)[1].label
        for down in ("worker-a", "worker-b"):
            ip(f"link set to-{down} down")
            for number in range(3):
                one.open_case("clinic", f"{down}-{number}")
                assert other.run("clinic", f"{down}-{number}", ROW.get).label == label
            ip(f"link set to-{down} up")
        for client in (one, other):
            assert b'probewise_cases_opened_total{problem="clinic"} 6' in client.request(
                "GET", "/metrics"
            )
    print("all cases labelled")


if __name__ == "__main__":
    main()
