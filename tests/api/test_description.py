import subprocess
from pathlib import Path

import pytest

from tests.conftest import own_service
from tests.support.commands import COMMAND

pytestmark = pytest.mark.slow
CHECKS = (
    "not_a_server_error,status_code_conformance,"
    "content_type_conformance,response_schema_conformance"
)


def test_generated_requests_get_no_500_and_no_undeclared_response(tmp_path):
    with own_service() as service:
        case = service.open(service.publish("clinic"))
        known = {
            "path.name": "clinic",
            "path.case_id": case["id"],
            "path.order_id": case["orders"][0]["id"],
            "path.version": "1",
        }
        (tmp_path / "schemathesis.toml").write_text(
            "[parameters]\n" + "".join(f'"{k}" = "{v}"\n' for k, v in known.items())
        )
        options = [
            "--checks",
            CHECKS,
            "--max-examples",
            "8",
            "--seed",
            "1",
            "--phases",
            "examples,fuzzing",
            "--suppress-health-check",
            "all",
        ]
        command = [
            Path(COMMAND).with_name("schemathesis"),
            "run",
            f"{service.stack.url}/openapi.json",
            *options,
        ]
        done = subprocess.run(
            [*command, "--header", f"Authorization: Bearer {service.stack.api_key}"],
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )
    assert done.returncode == 0, done.stdout[-6000:] + done.stderr
