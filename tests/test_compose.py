"""docker-compose.yml, against what the tests run."""

import re
from pathlib import Path

import pytest
import yaml

from probewise.config.caps import Caps
from probewise.config.settings import Settings

pytestmark = pytest.mark.slow


def test_compose_runs_the_commands_that_the_tests_run_and_has_no_default_password(service):
    text = (Path(__file__).parents[1] / "docker-compose.yml").read_text()
    services = yaml.safe_load(text)["services"]
    for name, child in (("api", "api"), ("worker", "worker-1")):
        ours = service.stack.children[child].command
        assert services[name]["command"][1:2] + services[name]["command"][2::2] == [
            ours[3],
            *ours[4::2],
        ]
    for command in (services["migrate"]["command"], services["worker"]["healthcheck"]["test"][1:]):
        assert service.command(*command[1:]).returncode == 0
    assert re.findall(r"\${\w*PASSWORD(..)", text) == [":?"] * text.count("_PASSWORD:?") != []


def test_compose_passes_each_setting_and_lets_no_two_builds_share_a_tag():
    services = yaml.safe_load((Path(__file__).parents[1] / "docker-compose.yml").read_text())[
        "services"
    ]
    assert not any("build" in each and "image" in each for each in services.values())
    elsewhere = {"url", "api_key", "service_role", "service_password", "cache_dir"}
    names = {*Settings.model_fields, *Caps.model_fields} - elsewhere
    wanted = {"FORWARDED_ALLOW_IPS", *(f"PROBEWISE_{name.upper()}" for name in names)}
    assert wanted - set(services["worker"]["environment"]) == set()
    assert wanted - set(services["api"]["environment"]) == {
        "PROBEWISE_SIGNING_KEY_FILE",
        "PROBEWISE_LAST_CHECKPOINT_FILE",
    }
