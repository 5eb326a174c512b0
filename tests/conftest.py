import gc
import itertools
import os
import tempfile
from contextlib import contextmanager, nullcontext
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from probewise.cli.stack.launcher import Stack
from tests.support.service import Service

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.register_profile(
    "fresh", settings.get_profile("seeded"), derandomize=False, max_examples=2000
)
settings.load_profile("seeded")
_numbers = itertools.count(1)


def pytest_collection_modifyitems(items):
    """A shared stack runs until the session ends, and even an idle one polls. So the files that
    need one come last."""
    last = {item.module for item in items if "store" in item.fixturenames}
    late = {
        item.module
        for item in items
        if "service" in item.fixturenames and not hasattr(item.module, "service")
    }
    items.sort(key=lambda item: (item.module in last, item.module in late))


def pytest_collection_finish():
    """All the libraries are loaded now, and are not worth searching for garbage again and again."""
    gc.freeze()
    gc.set_threshold(10_000)


def missing(what):
    """Skip a test that needs something of the machine. CI may skip nothing."""
    (pytest.fail if os.environ.get("PROBEWISE_TEST_EVERYTHING") else pytest.skip)(f"needs {what}")


def _folder():
    # Not pytest's own folder: it has mode 0700, which as root keeps PostgreSQL's user out.
    return tempfile.TemporaryDirectory(prefix="probewise-test-", dir="/tmp")


@pytest.fixture
def data_folder():
    with _folder() as folder:
        yield Path(folder)


@contextmanager
def own_service(workers=1, on_disk=nullcontext, kind=Stack, **settings):
    settings = {"PROBEWISE_SEAL_SECONDS": "0.5", **settings}
    with (
        _folder() as folder,
        on_disk(folder),
        kind(Path(folder), workers=workers, settings=settings) as stack,
        Service(stack) as running,
    ):
        yield running


@pytest.fixture(scope="session")
def service():
    """One real stack for the tests that leave it running. Each uses a problem of its own."""
    with own_service(workers=2) as running:
        yield running


@pytest.fixture
def problem(service):
    """The name of a new problem whose model orders every test at once."""
    return service.publish(f"problem-{next(_numbers)}")


@pytest.fixture
def name():
    return f"name-{next(_numbers)}"
