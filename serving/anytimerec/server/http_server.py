"""The HTTP port, on an event loop of its own. Every role serves the probes and the metrics."""

import asyncio
import logging
import threading
from collections.abc import Callable

from aiohttp import web
from aiohttp.http import HttpProcessingError

from anytimerec.events.limits import MAX_MESSAGE_BYTES
from anytimerec.server import metrics
from anytimerec.server.access import permit
from anytimerec.server.listening import addresses, tls_context
from anytimerec.server.settings import Health, ServerSettings
from anytimerec.server.site import Site, errors_as_json
from anytimerec.store.keys import OPERATOR


def application(site: Site, health: Callable[[], Health]) -> web.Application:
    async def probe(request: web.Request) -> web.Response:
        state = health()
        passes = state.ready if request.path == "/readyz" else state.alive
        return web.Response(text=state.detail + "\n", status=200 if passes else 503)

    def scrape(request: web.Request) -> bytes:
        permit(site.key(request), OPERATOR)
        return metrics.scrape(site.store.database)

    async def prometheus(request: web.Request) -> web.Response:
        headers = {"Content-Type": "text/plain; version=0.0.4; charset=utf-8"}
        return web.Response(body=await site.run(scrape, request), headers=headers)

    app = web.Application(middlewares=[errors_as_json], client_max_size=MAX_MESSAGE_BYTES)
    app.add_routes([web.get("/healthz", probe), web.get("/readyz", probe), web.get("/metrics", prometheus)])
    return app


class HttpServer:
    def __init__(self, settings: ServerSettings, app: web.Application, grace_s: float) -> None:
        logging.getLogger("aiohttp.server").addFilter(_is_well_formed)
        self._loop = asyncio.new_event_loop()
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=grace_s)
        self._loop.run_until_complete(self._listen(settings))
        threading.Thread(target=self._loop.run_forever, name="http", daemon=True).start()

    def stop(self) -> None:
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)

    async def _listen(self, settings: ServerSettings) -> None:
        await self._runner.setup()
        tls, shared = tls_context(settings), settings.workers > 1
        for address in addresses(settings.host):
            await web.TCPSite(self._runner, address, settings.http_port, ssl_context=tls, reuse_port=shared).start()


def _is_well_formed(record: logging.LogRecord) -> bool:
    """aiohttp's report of a malformed request quotes the line at fault, which can hold a key."""
    return not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError))
