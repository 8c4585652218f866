"""Where a server may listen. All of it is checked before any process starts."""

import ipaddress
import socket
import ssl
from contextlib import ExitStack

from anytimerec.events.limits import InvalidInputError
from anytimerec.server.settings import ServerSettings
from anytimerec.store import keys
from anytimerec.store.errors import ConflictError
from anytimerec.store.store import Store


def check_can_listen(store: Store, settings: ServerSettings) -> None:
    if not is_loopback(settings.host) and not keys.any_made(store.database):
        raise InvalidInputError(
            f"listening on {settings.host}, beyond loopback, needs keys: run 'anytimerec key create --operator' first"
        )
    tls_context(settings)
    ports = {"--http-port": settings.http_port} | ({"--grpc-port": settings.grpc_port} if settings.recommender else {})
    with ExitStack() as held:
        for option, port in ports.items():
            for address in addresses(settings.host):
                try:  # without SO_REUSEPORT, so that this fails even if the port's owner would share it
                    held.enter_context(socket.create_server((address, port), family=_family(address)))
                except OSError as error:
                    cause = str(error.strerror).partition(" (")[0]
                    raise ConflictError(f"cannot listen on {address} port {port} ({option}): {cause}") from None


def addresses(host: str) -> list[str]:
    if host == "localhost":  # its IPv6 address is often listed where it cannot be bound
        return ["127.0.0.1"]
    try:
        found = socket.getaddrinfo(host.strip("[]"), 0, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        raise InvalidInputError(f"--host {host!r} is neither an address nor a known name") from None
    return sorted({str(entry[4][0]) for entry in found})


def is_loopback(host: str) -> bool:
    return all(ipaddress.ip_address(address).is_loopback for address in addresses(host))


def tls_context(settings: ServerSettings) -> ssl.SSLContext | None:
    if settings.tls_cert is None and settings.tls_key is None:
        return None
    if settings.tls_cert is None or settings.tls_key is None:
        raise InvalidInputError("TLS needs both --tls-cert and --tls-key")
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(settings.tls_cert, settings.tls_key, password="")
    except OSError as error:
        raise InvalidInputError(f"--tls-cert and --tls-key are not a matching, unencrypted PEM pair: {error}") from None
    return context


def _family(address: str) -> socket.AddressFamily:
    return socket.AF_INET6 if ":" in address else socket.AF_INET
