"""Each role's main function, as its own process runs it."""

import functools
from typing import TYPE_CHECKING

from anytimerec.cli.logs import configure_logging
from anytimerec.cli.supervisor import Lifeline, Vitals
from anytimerec.cli.workers import start_workers

if TYPE_CHECKING:
    from anytimerec.ingest.settings import KafkaSettings
    from anytimerec.server.settings import Health, ServerSettings
    from anytimerec.store.store import Store


def ingest(store: "Store", kafka: "KafkaSettings", lifeline: Lifeline) -> None:
    from anytimerec.ingest.consumer import consume

    consume(store, kafka, lifeline.stop, lifeline.pulse)


def builder(store: "Store", workers: int, dask: str | None, log_level: str, lifeline: Lifeline) -> None:
    from anytimerec.builder.builder import Builder

    pool = start_workers(workers, dask, functools.partial(configure_logging, log_level, "build worker"))
    Builder(store, pool).run(lifeline.stop, lifeline.pulse)


def server(store: "Store", settings: "ServerSettings", lifeline: Lifeline) -> None:
    from anytimerec.server.main import serve

    serve(store, settings, lifeline.stop, lifeline.pulse, functools.partial(health, lifeline.vitals))


def health(vitals: Vitals) -> "Health":
    """A host that answers queries is ready when it can: that needs neither Kafka nor the builder."""
    from anytimerec.server.settings import Health

    states = vitals.states()
    servers = [state for name, state in states if name == "server"]
    alive = all(state in ("starting", "ready") for _, state in states)
    ready = "ready" in servers if servers else all(state == "ready" for _, state in states)
    return Health(alive, ready, ", ".join(f"{name}: {state}" for name, state in states))
