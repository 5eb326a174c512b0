"""Two APIs and two workers on hosts of their own. Run it inside `unshare --net --mount`."""

import subprocess
from pathlib import Path

import psutil

from probewise.client import Client
from tests.chaos.relay import Relay
from tests.conftest import own_service
from tests.support.samples import clinic, records, trained, work_up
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


def retrain_through_the_loss_of_a_host(service, client):
    X, y = clinic(200, seed=2)
    rows = records(X)
    client.publish("lab", service.stack.folder / "model")
    service.open_many("lab", list(map(str, range(200))), lambda n: rows[int(n)])
    client.post_outcomes({"problem": "lab", "reference": str(n), "label": y[n]} for n in range(200))
    until(lambda: not service.sql("SELECT FROM inbox"))
    job = client.request("POST", "/v1/jobs", {"kind": "retrain", "problem": "lab"})["id"]
    taken = "SELECT worker FROM jobs WHERE id = %s AND status = 'running'"
    [(first,)] = until(lambda: service.sql(taken, job))
    runner = psutil.Process(int(first.rpartition(":")[2]))
    [host] = [n for n, each in service.stack.children.items() if each.process.pid == runner.ppid()]
    ip(f"link set to-{host} down")

    assert client.run("clinic", "meanwhile", ROW.get).status == "labelled"
    ended = client.request("GET", f"/v1/jobs/{job}", params={"wait": 60})
    assert (ended["status"], ended["result"]["cases"]) == ("done", 200)
    assert service.sql("SELECT worker <> %s FROM jobs WHERE id = %s", first, job) == [(True,)]
    assert (
        client.publish("lab", _saved(service, client.request("GET", f"/v1/jobs/{job}/file"))) == 2
    )


def _saved(service, content):
    (path := service.stack.folder / "retrained").write_bytes(content)
    return path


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
    with own_service(kind=Servers, PROBEWISE_STALL_SECONDS="4") as service:
        stack = service.stack
        servers = {
            "PROBEWISE_DATABASE_URL": Relay(stack.database_url, f"{NETWORK}.1").url,
            "PROBEWISE_REDIS_URL": Relay(stack.redis_url, f"{NETWORK}.1").url,
            "TMPDIR": str(stack.folder),  # which is each host's own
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
        retrain_through_the_loss_of_a_host(service, other)
    print("all cases labelled, and the job done")


if __name__ == "__main__":
    main()
