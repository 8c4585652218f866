"""The `build` command."""

import functools
import math
import threading
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

import click

from anytimerec.cli.options import json_option, print_json, store_options, tenant_option
from anytimerec.cli.workers import dask_option, start_workers, workers_option

if TYPE_CHECKING:
    from anytimerec.builder.workers import Workers
    from anytimerec.store.store import Store


@click.command()
@store_options
@tenant_option
@click.option(
    "--cpu-seconds", type=click.FloatRange(0.05, 1e9), required=True, help="The most that the build may cost."
)
@workers_option
@dask_option
@json_option
def build(store: "Store", tenant: str, cpu_seconds: float, build_workers: int, dask: str | None, as_json: bool) -> None:
    """Build now, on top of the periodic budget. A running builder does the work if there is one."""
    from anytimerec.cli.terminal import progress_bar
    from anytimerec.store import ledger, tenants
    from anytimerec.store.clock import now_ms

    if math.isnan(cpu_seconds):
        raise click.BadParameter("must be a number", param_hint="--cpu-seconds")
    database = store.database
    before = tenants.find(database, tenant)
    store.files.create()
    grant_id = ledger.grant(database, before.id, round(cpu_seconds * ledger.US_PER_S), now_ms())
    try:
        with progress_bar() as show:
            if ledger.build(database, before.id).has_work(before):
                _see_through(store, grant_id, functools.partial(start_workers, build_workers, dask), show)
    finally:
        ledger.close_grant(database, grant_id, now_ms())

    [grant], after, state = (
        ledger.grants(database, grant_id),
        tenants.get(database, before.id),
        ledger.build(database, before.id),
    )
    if state.error and grant.spent_us:
        raise click.ClickException(f"the build failed: {state.error}")
    spent, complete = grant.spent_us / ledger.US_PER_S, not state.has_work(before)
    if as_json:
        print_json({"cpu_seconds": spent, "model_version": after.latest_version, "complete": complete})
    else:
        verdict = "The build is complete." if complete else "Work remains: build again to go on."
        click.echo(f"Spent {spent:.2f} CPU-seconds. The latest model is version {after.latest_version}. {verdict}")


def _see_through(
    store: "Store",
    grant_id: str,
    workers: Callable[[Callable[[], None]], "Workers"],
    show: Callable[[str, float, float | None], None],
) -> None:
    """Wait until the grant is closed, and be its builder if nobody else is."""
    from anytimerec.store import builders, ledger
    from anytimerec.store.clock import now_ms

    closed = threading.Event()

    def check() -> None:
        grants = ledger.grants(store.database, grant_id)
        for grant in grants:
            pending = sum(ledger.build(store.database, grant.tenant).pending.values())
            show(
                f"Building, {pending:,} rows to go" if grant.spent_us else "Building", grant.spent_us, grant.granted_us
            )
        if all(grant.closed_ms for grant in grants):
            closed.set()

    show("Starting (the first run compiles the kernels)", 0, None)
    while not closed.is_set() and None in builders.alive(store.database, now_ms()).values():
        time.sleep(0.05)
        check()
    if not closed.is_set():
        from anytimerec.builder.builder import Builder
        from anytimerec.cli.logs import configure_logging
        from anytimerec.cli.signals import stop_on_signals

        prepare = functools.partial(configure_logging, "warning", "builder")
        prepare()
        stop_on_signals(closed)
        Builder(store, workers(prepare), grant_id).run(closed, check)
