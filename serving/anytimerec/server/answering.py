"""Put the two services on both ports, warm, and keep house behind them."""

import gc
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import structlog
from aiohttp import web

from anytimerec.server import http_mirror, metrics, rpcs
from anytimerec.server.access import TRUSTED
from anytimerec.server.admin import Admin
from anytimerec.server.dashboard import routes as dashboard
from anytimerec.server.fairness import THREADS
from anytimerec.server.grpc_server import GrpcServer
from anytimerec.server.recommender import Recommender
from anytimerec.server.settings import GRACE_S, ServerSettings
from anytimerec.server.site import Site
from anytimerec.server.warm_up import warm_up
from anytimerec.store.errors import UnavailableError
from anytimerec.store.tenants import DEFAULT

log = structlog.get_logger()

_HOUSEKEEPING_S = 2
_SWITCH_S = 0.0005  # Python's own 5 ms would let a thread that loads a model hold every query up for that long


@contextmanager
def answering(site: Site, settings: ServerSettings, app: web.Application) -> Iterator[None]:
    """Serve gRPC while the context lasts, and give `app` its routes."""
    threads = rpcs.Threads(ThreadPoolExecutor(THREADS, "quick"), ThreadPoolExecutor(THREADS, "slow"), site.office)
    with Recommender(site.store, settings) as recommender, threads.quick, threads.slow:

        def changed(tenant: str) -> None:
            site.keyring.refresh()
            recommender.shops.refresh(tenant)

        served = [*rpcs.bind(rpcs.RECOMMENDER, recommender), *rpcs.bind(rpcs.ADMIN, Admin(site.store, changed))]
        http_mirror.add_routes(app, site, served, recommender, threads)
        dashboard.add_routes(app, site)

        warm_up()
        with suppress(UnavailableError):
            recommender.shops.open(DEFAULT, TRUSTED)
        gc.freeze()  # a full collection through Numba's objects would stall queries for tens of milliseconds
        sys.setswitchinterval(_SWITCH_S)

        server, stop = GrpcServer(settings, served, site.keyring, threads), threading.Event()
        keeper = threading.Thread(target=_keep_house, args=(site, recommender, stop), name="housekeeping")
        keeper.start()
        log.info("serving", host=settings.host, grpc_port=settings.grpc_port, http_port=settings.http_port)
        try:
            yield
        finally:
            server.stop(GRACE_S)
            stop.set()
            keeper.join()


def _keep_house(site: Site, recommender: Recommender, stop: threading.Event) -> None:
    stopping = False
    while not stopping:
        stopping = stop.wait(_HOUSEKEEPING_S)
        try:
            metrics.catch_up()
            recommender.shops.evict()
            recommender.tally.flush(site.store.database)
        except UnavailableError as error:
            log.warning("traffic counts wait for the database", error=str(error))
        except Exception:
            log.exception("housekeeping failed")
