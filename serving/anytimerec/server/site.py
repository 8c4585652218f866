"""What every HTTP route shares: finding the caller's key, leaving the event loop, and replying in JSON."""

import asyncio
import ipaddress
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from anytimerec.events.limits import MAX_MESSAGE_BYTES
from anytimerec.server.access import TRUSTED, Keyring, tenant_for
from anytimerec.server.errors import Failure, ForbiddenError, failure
from anytimerec.store.keys import Key
from anytimerec.store.store import Store
from anytimerec.store.tenants import Tenant

_Result = TypeVar("_Result")

_OFFICE_THREADS = 4


class Site:
    def __init__(self, store: Store, keyring: Keyring) -> None:
        self.store, self.keyring = store, keyring
        self.office = ThreadPoolExecutor(_OFFICE_THREADS, "office")  # each thread has its own `store.database`

    async def run(self, work: Callable[..., _Result], *arguments: object) -> _Result:
        """Do blocking work that may use `store.database`."""
        return await asyncio.get_running_loop().run_in_executor(self.office, work, *arguments)

    def key(self, request: web.Request) -> Key:
        """Identify the caller, or raise. It can block, so call it off the event loop."""
        key = self.keyring.identify(request.headers.get("Authorization"))
        if key is TRUSTED:
            _refuse_other_origins(request)
        return key

    def tenant(self, key: Key, scope: str, name: str) -> Tenant:
        """Read the named tenant, if the key may act on it with this scope. Call it inside `run`."""
        return tenant_for(self.store.database, key, scope, name)


def json_response(document: object, status: int = 200) -> web.Response:
    return web.Response(body=msgspec.json.encode(document), status=status, content_type="application/json")


@web.middleware
async def errors_as_json(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        response = await handler(request)
    except web.HTTPRequestEntityTooLarge:
        limit = f"{MAX_MESSAGE_BYTES >> 20} MiB ({MAX_MESSAGE_BYTES:,} bytes)"
        response = error_response(Failure("RESOURCE_EXHAUSTED", 413, f"the body is over the limit of {limit}"))
    except web.HTTPNotFound:
        response = error_response(Failure("NOT_FOUND", 404, "there is no such route: /openapi.json lists them"))
    except web.RequestPayloadError:
        response = error_response(Failure("INVALID_ARGUMENT", 400, "the body cannot be read"))
    except (web.HTTPException, ConnectionError):
        raise
    except Exception as error:
        response = error_response(failure(error))
    response.headers["X-Content-Type-Options"] = "nosniff"
    return response


def error_response(failed: Failure) -> web.Response:
    response = json_response({"code": failed.code, "message": failed.message}, failed.http_status)
    if failed.http_status == 401:
        response.headers["WWW-Authenticate"] = "Bearer"
    elif failed.http_status in (429, 503):
        response.headers["Retry-After"] = "1"
    return response


def _refuse_other_origins(request: web.Request) -> None:
    """Without keys, the only thing between a web page and the data is the browser's word on who is asking.

    A page whose own name now resolves to loopback (DNS rebinding) has a matching origin, and is known by its Host.
    """
    host = request.headers.get("Host", "localhost")
    if not _names_loopback(host):
        raise ForbiddenError("a service without keys answers only to localhost or a loopback address")
    origin, site = request.headers.get("Origin"), request.headers.get("Sec-Fetch-Site")
    if origin not in (None, f"{request.scheme}://{host}") or site not in (None, "none", "same-origin"):
        raise ForbiddenError("a service without keys takes no calls from web pages of another origin")


def _names_loopback(host: str) -> bool:
    name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
    try:
        return name.lower() == "localhost" or ipaddress.ip_address(name).is_loopback
    except ValueError:
        return False
