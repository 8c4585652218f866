"""The settings of the serving role."""

import functools
from pathlib import Path
from typing import Any

import click

from anytimerec.cli.options import Command, setting
from anytimerec.server.settings import ServerSettings

_PORT = click.IntRange(1, 65535)
_FILE = click.Path(exists=True, dir_okay=False, resolve_path=True, path_type=Path)
_FIELDS = {name: name for name in ("host", "grpc_port", "http_port", "tls_cert", "tls_key", "tenant_share")} | {
    "server_workers": "workers",
    "model_cache_mib": "cache_mib",
    "model_idle_seconds": "idle_s",
}


def server_options(command: Command) -> Command:
    """Pass the command a `server`, from the options that say where and how to listen."""

    @setting("--host", default=ServerSettings.host, help="The address to listen on. Beyond loopback it needs keys.")
    @setting("--grpc-port", type=_PORT, default=ServerSettings.grpc_port, help="The port for gRPC.")
    @setting("--http-port", type=_PORT, default=ServerSettings.http_port, help="The port for HTTP, probes and metrics.")
    @setting("--server-workers", type=click.IntRange(1), default=1, help="Processes that answer queries.")
    @setting("--tls-cert", type=_FILE, help="A PEM certificate chain. With --tls-key, both ports speak only TLS.")
    @setting("--tls-key", type=_FILE, help="The certificate's private key, in PEM, not encrypted.")
    @setting(
        "--model-cache-mib",
        type=click.IntRange(0),
        default=ServerSettings.cache_mib,
        help="Memory for models and catalogues in each server worker. The longest unused leave first.",
    )
    @setting(
        "--model-idle-seconds",
        type=click.FloatRange(0),
        default=ServerSettings.idle_s,
        help="A tenant's model leaves memory after this long without a call.",
    )
    @setting(
        "--tenant-share",
        type=click.FloatRange(0.01, 1),
        default=ServerSettings.tenant_share,
        help="The part of a server worker's time that one tenant may take while others are active. 1 is no limit.",
    )
    @functools.wraps(command)
    def with_server(**options: Any) -> Any:
        server = ServerSettings(**{field: options.pop(option) for option, field in _FIELDS.items()})
        return command(server=server, **options)

    return with_server
