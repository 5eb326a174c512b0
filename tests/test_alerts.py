"""An alert's way from a real Prometheus, through a real Alertmanager, to each kind of receiver."""

import json
import os
import re
import socketserver
import subprocess
import threading
from contextlib import contextmanager
from email import message_from_bytes, policy

import pytest
import yaml

from probewise.cli.stack.processes import Child, free_port
from tests.api.test_metrics import DEPLOY, program
from tests.support.receiver import receiving
from tests.support.service import until

START = DEPLOY / "alertmanager/start.sh"
DOWN = "The API or its database cannot be reached."


class Mailbox(socketserver.StreamRequestHandler):
    """The least of SMTP."""

    def handle(self):
        self.wfile.write(b"220 ready\r\n")
        for line in self.rfile:
            if line.startswith(b"DATA"):
                self.wfile.write(b"354 go on\r\n")
                content = b"".join(iter(self.rfile.readline, b".\r\n"))
                self.server.mail.append(message_from_bytes(content, policy=policy.default))
            self.wfile.write(b"221 bye\r\n" if line.startswith(b"QUIT") else b"250 ok\r\n")


@contextmanager
def mail_server():
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Mailbox) as server:
        server.mail, server.daemon_threads = [], True
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@contextmanager
def running(name, command, folder, **variables):
    child = Child(name, command, folder / f"{name}.log", {**os.environ, **variables})
    child.start()
    try:
        yield
    finally:
        child.reap(0)


def prometheus_without_a_service(folder, alertmanager):
    """Its configuration is the shipped one, with other addresses and no waiting."""
    rules = yaml.safe_load((DEPLOY / "prometheus/alerts.yml").read_text())
    for rule in rules["groups"][0]["rules"]:
        rule.pop("for", None)
    config = yaml.safe_load((DEPLOY / "prometheus/prometheus.yml").read_text())
    config["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
    config["alerting"]["alertmanagers"][0]["static_configs"] = [{"targets": [alertmanager]}]
    nowhere = [{"targets": [f"127.0.0.1:{free_port()}"]}]
    config["scrape_configs"][0] |= {"authorization": None, "static_configs": nowhere}
    (folder / "alerts.yml").write_text(yaml.safe_dump(rules))
    (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
    return [
        program("prometheus"),
        f"--config.file={folder}/prometheus.yml",
        f"--storage.tsdb.path={folder}/series",
        f"--web.listen-address=127.0.0.1:{free_port()}",
        "--rules.alert.resend-delay=1s",
    ]


@pytest.mark.slow
def test_a_service_that_is_down_reaches_a_webhook_a_chat_and_a_mailbox(tmp_path):
    address = f"127.0.0.1:{free_port()}"
    command = ["sh", START, program("prometheus-alertmanager"), f"--storage.path={tmp_path}"]
    with (
        receiving() as hooks,
        mail_server() as smtp,
        running(
            "alertmanager",
            [*command, f"--web.listen-address={address}"],
            tmp_path,
            TMPDIR=str(tmp_path),
            ALERT_WEBHOOK_URL=f"{hooks.url}/it's",
            ALERT_SLACK_URL=f"{hooks.url}/chat",
            ALERT_EMAIL_TO="lab@example.org, line@example.org",
            ALERT_SMTP_SERVER=f"127.0.0.1:{smtp.server_address[1]}",
            ALERT_SMTP_TLS="false",
        ),
        running("prometheus", prometheus_without_a_service(tmp_path, address), tmp_path),
    ):
        until(lambda: smtp.mail and sum(map(bool, list(hooks.calls.values()))) == 2)
    posted, said = (json.loads(hooks.calls[f"/hooks/{name}"][0][0]) for name in ("it's", "chat"))
    assert posted["commonLabels"]["alertname"] == "ProbewiseDown"
    assert said["attachments"][0]["text"].strip() == DOWN
    assert "ProbewiseDown" in smtp.mail[0]["subject"]
    assert smtp.mail[0]["to"] == "lab@example.org, line@example.org"


def started(folder, **variables):
    """Run the script with a command that prints the configuration."""
    command = ["sh", START, "sh", "-c", 'cat "${0#*=}"']
    environment = {"PATH": os.environ["PATH"], "TMPDIR": str(folder), **variables}
    return subprocess.run(command, env=environment, capture_output=True, text=True)


def test_a_password_stays_text_and_mail_is_encrypted_by_default(tmp_path):
    password = """'a": #b $(c) \\n %s"""
    mail = {"ALERT_EMAIL_TO": "a@example.org", "ALERT_SMTP_SERVER": "mail:587"}
    config = yaml.safe_load(started(tmp_path, **mail, ALERT_SMTP_PASSWORD=password).stdout)
    [email] = config["receivers"][0]["email_configs"]
    assert (email["auth_password"], email["require_tls"]) == (password, True)


def test_it_says_when_nobody_would_be_told_and_refuses_mail_without_a_server(tmp_path):
    alone, lacking = started(tmp_path), started(tmp_path, ALERT_EMAIL_TO="a@example.org")
    assert (alone.returncode, "No alert reaches anyone" in alone.stderr) == (0, True)
    assert (lacking.returncode > 0, "ALERT_SMTP_SERVER" in lacking.stderr) == (True, True)


def test_compose_passes_every_variable_that_the_script_reads():
    services = yaml.safe_load((DEPLOY.parent / "docker-compose.yml").read_text())["services"]
    read = set(re.findall(r"\bALERT_\w+", START.read_text()))
    assert set(services["alertmanager"]["environment"]) == read
