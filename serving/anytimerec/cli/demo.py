"""The `demo` command."""

import tempfile
import threading
from pathlib import Path
from typing import TYPE_CHECKING

import click

from anytimerec.cli.options import config_option
from anytimerec.cli.run import service
from anytimerec.cli.serving import server_options

if TYPE_CHECKING:
    from anytimerec.server.settings import ServerSettings


@click.command()
@config_option
@server_options
def demo(server: "ServerSettings") -> None:
    """Run the service on a generated shop, with purchases flowing, until Ctrl-C. Nothing is kept."""
    from anytimerec.cli.sample_shop import SampleShop
    from anytimerec.cli.signals import stop_on_signals
    from anytimerec.store.store import Store

    if server.tls_cert:
        raise click.UsageError("the demo runs without TLS")
    stop_on_signals(stop := threading.Event())
    with tempfile.TemporaryDirectory(prefix="anytimerec-demo-") as folder:
        store = Store(str(Path(folder, "anytimerec.db")), str(Path(folder, "models")))
        supervisor = service(("builder", "server"), store, server, 1, None, "warning")
        click.echo("Generating a sample shop. Its items, users and orders are all made up.")
        shop = SampleShop(store)
        click.echo("Building its first model. The first run also compiles the kernels, which can take a minute.")
        threading.Thread(target=shop.trade, args=(server, stop), daemon=True).start()
        supervisor.run(stop)
