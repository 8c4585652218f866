"""The settings of the serving role."""

import functools
from pathlib import Path
from typing import Any

import click

from anytimerec.cli.options import Command, setting
from anytimerec.server.settings import ServerSettings

_PORT = click.IntRange(1, 65535)
_FILE = click.Path(exists=True, dir_okay=False, resolve_path=True, path_type=Path)


def server_options(command: Command) -> Command:
    """Pass the command a `server`, from the options that say where and how to listen."""

    @setting("--host", default=ServerSettings.host, help="The address to listen on. Beyond loopback it needs keys.")
    @setting("--grpc-port", type=_PORT, default=ServerSettings.grpc_port, help="The port for gRPC.")
    @setting("--http-port", type=_PORT, default=ServerSettings.http_port, help="The port for HTTP, probes and metrics.")
    @setting("--server-workers", type=click.IntRange(1), default=1, help="Processes that answer queries.")
    @setting("--tls-cert", type=_FILE, help="A PEM certificate chain. With --tls-key, both ports speak only TLS.")
    @setting("--tls-key", type=_FILE, help="The certificate's private key, in PEM, not encrypted.")
    @functools.wraps(command)
    def with_server(
        host: str,
        grpc_port: int,
        http_port: int,
        server_workers: int,
        tls_cert: Path | None,
        tls_key: Path | None,
        **options: Any,
    ) -> Any:
        return command(server=ServerSettings(host, grpc_port, http_port, server_workers, tls_cert, tls_key), **options)

    return with_server
