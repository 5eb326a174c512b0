"""The commands that run servers: `demo`, `up`, `api`, `worker` and `migrate`."""

import socket
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Option

from probewise.cli import database
from probewise.cli.output import say
from probewise.config.settings import Settings
from probewise.errors import InputError, UnavailableError

if TYPE_CHECKING:
    from probewise.bootstrap import Services

Port = Annotated[int, Option(min=0, max=65535, help="The API's port.")]
Host = Annotated[str, Option(help="The address that the API listens on.")]


def demo(
    serve: Annotated[
        bool, Option("--serve", help="Then keep the lab running, to watch in the console.")
    ] = False,
    port: Annotated[
        int, Option(min=0, max=65535, help="The API's port; a free one by default.")
    ] = 0,
) -> None:
    """Train on a bundled table, and run 200 cases through a real, temporary stack."""
    from probewise.cli.demo.show import run_demo

    run_demo(serve, port)


def up(
    data_dir: Annotated[
        Path | None, Option(help="Where all state is kept; your data folder by default.")
    ] = None,
    port: Annotated[
        int, Option(min=0, max=65535, help="The API's port; 0 takes a free one.")
    ] = 8000,
    host: Host = "127.0.0.1",
    workers: Annotated[int, Option(min=1, max=64, help="The number of worker processes.")] = 2,
) -> None:
    """Run PostgreSQL, Redis, the API and workers, private to a folder, until Ctrl-C."""
    from probewise.cli.stack.folders import default_data_folder
    from probewise.cli.stack.launcher import Stack
    from probewise.cli.stack.processes import stopping_on_signals

    stack = Stack(data_dir or default_data_folder(), host=host, port=port, workers=workers)
    with suppress(KeyboardInterrupt), stopping_on_signals(), stack:
        say(stack.directions())
        stack.supervise()
    say("Stopped. Open cases go on when you start it again.")


def api(host: Host = "127.0.0.1", port: Port = 8000) -> None:
    """Serve the HTTP API and the console."""
    from probewise.api.app import Api, serve
    from probewise.connectors import routers
    from probewise.connectors.hl7.mllp import Listener
    from probewise.console import pages

    services = _services()
    settings = services.settings
    listeners = (
        [Listener(settings.mllp_host, settings.mllp_port, settings.mllp_problem).serve]
        if settings.mllp_port
        else []
    )
    serve(Api(services, [*routers.ROUTERS, *pages.ROUTERS], listeners), host, port)


def worker(
    check: Annotated[
        bool, Option("--check", help="Only tell, by the exit code, whether one runs on this host.")
    ] = False,
    problem: Annotated[
        list[str] | None, Option(help="Decide only for this problem. Repeat it for several.")
    ] = None,
    only: Annotated[
        Literal["cases", "jobs"] | None, Option(help="Do only this. By default it does both.")
    ] = None,
) -> None:
    """Run one worker process. Start about one per core."""
    if check:
        return _check_worker()
    if problem and only == "jobs":
        raise InputError("is about cases, and this worker would decide none", field="--problem")
    from probewise.connectors.hl7 import push
    from probewise.worker.app import Worker

    return Worker(_services(), {"mllp": push.send}, problem or None, only).run()


def _check_worker() -> None:
    from probewise.usecases.monitoring import has_live_worker_on

    with database.unit_of_work() as work:
        if not has_live_worker_on(work, socket.gethostname()):
            raise UnavailableError("no worker on this host has been heard from lately")


def migrate() -> None:
    """Create or upgrade the database's schema."""
    from probewise.store.connection import schema

    settings = Settings()
    password = settings.service_password.get_secret_value() if settings.service_password else None
    with database.engine() as engine:
        version = schema.migrate(engine, password, settings.service_role)
    say(f"The schema is at version {version}.")


def _services() -> "Services":
    from probewise.bootstrap import Services
    from probewise.config.logs import configure_logging

    settings = Settings()
    configure_logging(settings.log_level)
    return Services(settings)
