"""A server process, from its start to its orderly stop."""

import gc
import threading
from collections.abc import Callable
from contextlib import ExitStack

from anytimerec.server.access import Keyring
from anytimerec.server.connections import Connections
from anytimerec.server.http_server import HttpServer, application
from anytimerec.server.listening import is_loopback
from anytimerec.server.settings import GRACE_S, Health, ServerSettings
from anytimerec.server.site import Site
from anytimerec.store.store import Store

_TICK_S = 1
_OBJECTS_PER_COLLECTION = 50_000  # at Python's own 700, a tenth of the start goes to collecting during imports


def serve(
    store: Store,
    settings: ServerSettings,
    stop: threading.Event,
    pulse: Callable[[], None],
    health: Callable[[], Health],
) -> None:
    """Serve until `stop` is set, then finish the calls in progress. The first `pulse` means ready."""
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    keyring = Keyring(Connections(store.database.url, 1), may_be_open=is_loopback(settings.host))
    keyring.refresh()
    site = Site(store, keyring)
    app = application(site, health)
    with ExitStack() as running:
        if settings.recommender:
            from anytimerec.server.answering import answering  # the other roles' probes need no Numba

            running.enter_context(answering(site, settings, app))
        running.callback(HttpServer(settings, app, GRACE_S).stop)
        pulse()
        while not stop.wait(_TICK_S):
            pulse()
