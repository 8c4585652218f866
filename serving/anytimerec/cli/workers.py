"""The options that say where slices run."""

import os
import re
from collections.abc import Callable
from typing import TYPE_CHECKING

import click

from anytimerec.cli.options import setting

if TYPE_CHECKING:
    from anytimerec.builder.workers import Workers

workers_option = setting(
    "--build-workers",
    type=click.IntRange(1),
    default=min(max((os.cpu_count() or 1) // 2, 1), 4),
    help="Processes that build models.",
)


def _check_dask(_: click.Context, __: click.Parameter, address: str | None) -> str | None:
    if address:
        from anytimerec.store import extras

        if not re.fullmatch(r"((tcp|tls)://)?[\w.:\[\]-]+:\d+", address):
            raise click.BadParameter("must be HOST:PORT, tcp://HOST:PORT or tls://HOST:PORT")
        extras.require("dask", "--dask")
    return address


dask_option = setting(
    "--dask", metavar="ADDRESS", callback=_check_dask, help="Build on this Dask scheduler's workers, not on this host."
)


def start_workers(count: int, dask: str | None, prepare: Callable[[], None]) -> "Workers":
    if dask:
        from anytimerec.builder.remote import DaskWorkers

        return DaskWorkers(dask, prepare)
    from anytimerec.builder.workers import LocalWorkers

    return LocalWorkers(count, prepare)
