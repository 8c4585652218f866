"""The dashboard's routes. The page is public and holds no data. Each call that it makes needs a key, as RPCs do."""

import asyncio
from collections.abc import Callable
from importlib import resources
from pathlib import PurePath
from time import perf_counter
from typing import Annotated, Any
from weakref import WeakValueDictionary

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from anytimerec.events.limits import MAX_RESULTS, check_id
from anytimerec.server import json_mapping
from anytimerec.server.dashboard import reports
from anytimerec.server.site import Site, json_response
from anytimerec.store import items, search, status, tenants
from anytimerec.store.clock import now_ms
from anytimerec.store.keys import ADMIN, OPERATOR, READ, Key

_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_PAGE_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none';"
        " form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
    ),
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}
_MATCHES = 8
_REST_RATIO = 2  # after a call, its tenant waits this many times as long before the next one starts


class _Request(msgspec.Struct, forbid_unknown_fields=True):
    tenant: str = ""
    span: reports.Span = "hour"
    text: str = ""
    item_ids: Annotated[list[str], msgspec.Meta(max_length=MAX_RESULTS)] = []


_View = Callable[[Site, Key, _Request], dict[str, Any]]


def add_routes(app: web.Application, site: Site) -> None:
    for file in (resources.files(__package__) / "static").iterdir():
        path = "/" if file.name == "index.html" else f"/dashboard/{file.name}"
        if media_type := _MEDIA_TYPES.get(PurePath(file.name).suffix):
            app.router.add_get(path, _file(file.read_bytes(), media_type))
    turns: WeakValueDictionary[str | None, asyncio.Lock] = WeakValueDictionary()
    for name, view in {"tenants": _tenants, "tenant": _tenant, "search": _search, "items": _items}.items():
        app.router.add_post(f"/dashboard/{name}", _handler(site, view, turns))


def _file(content: bytes, media_type: str) -> Handler:
    async def handle(_: web.Request) -> web.Response:
        return web.Response(body=content, content_type=media_type, charset="utf-8", headers=_PAGE_HEADERS)

    return handle


def _handler(site: Site, view: _View, turns: WeakValueDictionary[str | None, asyncio.Lock]) -> Handler:
    """A search can cost as much as a thousand queries, so each tenant's calls take turns, with rests between."""

    def answer(key: Key, body: bytes) -> web.Response:
        return json_response(view(site, key, json_mapping.decode(body, _Request)))

    async def handle(request: web.Request) -> web.Response:
        key = await site.run(site.key, request)
        body, turn = await request.read(), turns.setdefault(key.tenant_id, asyncio.Lock())
        await turn.acquire()
        started_s = perf_counter()
        try:
            return await site.run(answer, key, body)
        finally:
            asyncio.get_running_loop().call_later(_REST_RATIO * (perf_counter() - started_s), turn.release)

    return handle


def _tenants(site: Site, key: Key, _: _Request) -> dict[str, Any]:
    database, at_ms, operator = site.store.database, now_ms(), key.scope == OPERATOR
    visible = tenants.every(database) if operator else [site.tenant(key, READ, "")]
    return {
        "operator": operator,
        "service": reports.service(database, operator, at_ms),
        "tenants": status.overviews(database, visible, at_ms),
    }


def _tenant(site: Site, key: Key, request: _Request) -> dict[str, Any]:
    database, at_ms = site.store.database, now_ms()
    report = reports.tenant(database, site.tenant(key, READ, request.tenant), request.span, at_ms)
    return report | {"service": reports.service(database, key.scope == OPERATOR, at_ms)}


def _search(site: Site, key: Key, request: _Request) -> dict[str, Any]:
    """User ids can be personal data, and a storefront's key can leak. So only an admin may list them."""
    database, tenant = site.store.database, site.tenant(key, READ, request.tenant)
    text, may_list = check_id("text", request.text), key.scope in (ADMIN, OPERATOR)
    users = search.users(database, tenant, text, _MATCHES)
    return {
        "items": list(map(reports.item, search.items(database, tenant, text, _MATCHES))),
        "users": [user_id for user_id in users if may_list or user_id == text],
    }


def _items(site: Site, key: Key, request: _Request) -> dict[str, Any]:
    tenant = site.tenant(key, READ, request.tenant)
    item_ids = [check_id("item_ids", item_id) for item_id in request.item_ids]
    return {"items": list(map(reports.item, items.named(site.store.database, tenant.id, item_ids)))}
