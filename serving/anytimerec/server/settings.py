"""What the supervisor tells a server process."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

GRACE_S = 10  # for the calls in progress when a server is told to stop


@dataclass(frozen=True)
class ServerSettings:
    host: str = "127.0.0.1"
    grpc_port: int = 50051
    http_port: int = 8080
    workers: int = 1  # processes on this host, which share the ports and each tenant's rate limit
    tls_cert: Path | None = None
    tls_key: Path | None = None
    cache_mib: int = 2048  # of models and catalogues, in each worker
    idle_s: float = 120  # after which a tenant's model leaves memory
    tenant_share: float = 0.3  # of a worker's time that one tenant may take while others are active
    recommender: bool = True  # otherwise only the probes and metrics are served


class Health(NamedTuple):
    """The state of all the roles on this host."""

    alive: bool
    ready: bool
    detail: str
