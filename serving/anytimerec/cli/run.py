"""The `run` command."""

import threading
from functools import partial
from typing import TYPE_CHECKING

import click

from anytimerec.cli.kafka import kafka_options
from anytimerec.cli.options import setting, store_options
from anytimerec.cli.serving import server_options
from anytimerec.cli.workers import dask_option, workers_option

if TYPE_CHECKING:
    from anytimerec.cli.supervisor import Supervisor
    from anytimerec.ingest.settings import KafkaSettings
    from anytimerec.server.settings import ServerSettings
    from anytimerec.store.store import Store


@click.command()
@setting(
    "--role",
    type=click.Choice(["ingest", "builder", "server"]),
    multiple=True,
    help="Run only this role; may be repeated. By default all run, ingest if --kafka is set.",
)
@store_options
@server_options
@workers_option
@dask_option
@kafka_options
@setting(
    "--operator-key", metavar="KEY", help="A secret of your own to accept as an operator key. Prefer the variable."
)
@setting("--log-level", type=click.Choice(["debug", "info", "warning", "error"]), default="info")
def run(
    role: tuple[str, ...],
    store: "Store",
    server: "ServerSettings",
    build_workers: int,
    dask: str | None,
    kafka: "KafkaSettings | None",
    operator_key: str | None,
    log_level: str,
) -> None:
    """Run the service until Ctrl-C or SIGTERM."""
    from anytimerec.cli.signals import stop_on_signals
    from anytimerec.store import keys
    from anytimerec.store.clock import now_ms

    if "ingest" in role and kafka is None:
        raise click.UsageError("the ingest role needs --kafka")
    if operator_key:
        keys.adopt(store.database, operator_key.strip(), now_ms())
    stop_on_signals(stop := threading.Event())
    service(role or ("ingest", "builder", "server"), store, server, build_workers, kafka, log_level, dask).run(stop)


def service(
    wanted: tuple[str, ...],
    store: "Store",
    server: "ServerSettings",
    build_workers: int,
    kafka: "KafkaSettings | None",
    log_level: str,
    dask: str | None = None,
) -> "Supervisor":
    """Check all that can be checked before any process starts, and wire the roles."""
    from dataclasses import replace

    from anytimerec.cli import roles
    from anytimerec.cli.logs import configure_logging
    from anytimerec.cli.supervisor import Role, Supervisor
    from anytimerec.server.listening import check_can_listen
    from anytimerec.store import tenants

    configure_logging(log_level, "supervisor")
    server = replace(server, recommender="server" in wanted)
    tenants.find(store.database, tenants.DEFAULT)
    check_can_listen(store, server)
    if "builder" in wanted:
        store.files.create()
    store.database.close()

    serving = partial(roles.server, store, server)
    chosen = [Role("server", serving)] * server.workers if server.recommender else [Role("probes", serving)]
    if "builder" in wanted:
        chosen.append(Role("builder", partial(roles.builder, store, build_workers, dask, log_level)))
    if "ingest" in wanted and kafka:
        chosen.append(Role("ingest", partial(roles.ingest, store, kafka)))
    return Supervisor(chosen, log_level)
