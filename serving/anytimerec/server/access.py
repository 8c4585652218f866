"""Who is calling, and what they may do."""

from anytimerec.server.connections import Connections
from anytimerec.server.errors import ForbiddenError, UnauthenticatedError
from anytimerec.server.freshness import Copy
from anytimerec.server.relay import step_aside
from anytimerec.store import keys, tenants
from anytimerec.store.database import Database
from anytimerec.store.keys import OPERATOR, SCOPES, Key
from anytimerec.store.tenants import DEFAULT, Tenant

TRUSTED = Key("", b"", OPERATOR, None, None, 0, None)  # a caller in this process, or any caller of an open service

_RANKS = {scope: rank for rank, scope in enumerate(SCOPES)}


class Keyring(Copy):
    def __init__(self, connections: Connections, may_be_open: bool) -> None:
        super().__init__()
        self._connections = connections
        self._fingerprint: object = None
        self._keys: dict[bytes, Key] = {}
        self._is_open = may_be_open

    def identify(self, authorization: str | None) -> Key:
        """Find the key in an `authorization` header. Until a key has been made, everybody is `TRUSTED`."""
        self.keep_fresh()
        if authorization is None:
            if self._is_open:
                return TRUSTED
            raise UnauthenticatedError("this service needs a key: send the header 'authorization: Bearer KEY'")
        scheme, _, secret = authorization.partition(" ")
        digest = keys.digest(secret.strip())
        if digest not in self._keys:  # it may have been made a moment ago
            self.refresh()
        if self._is_open:
            return TRUSTED
        if scheme.lower() == "bearer" and (key := self._keys.get(digest)):
            return key
        raise UnauthenticatedError("the key is unknown or revoked")

    def _read(self) -> None:
        if (fingerprint := self._connections.run(keys.fingerprint)) != self._fingerprint:
            step_aside()
            made = self._connections.run(keys.every)
            self._keys = {key.digest: key for key in made if key.works}
            self._fingerprint, self._is_open = fingerprint, self._is_open and not made


def permit(key: Key, scope: str, tenant: str = "") -> str:
    """Check that the key may act with this scope on the named tenant, and return which tenant an empty name means.

    The refusal is the same whether or not that tenant exists.
    """
    if _RANKS[key.scope] < _RANKS[scope]:
        raise ForbiddenError(f"this needs the scope {scope}, and the key has the scope {key.scope}")
    if key.tenant is None:
        return tenant or DEFAULT
    if tenant and tenant != key.tenant:
        raise ForbiddenError(f"the key belongs to the tenant {key.tenant!r}, and reaches no other")
    return key.tenant


def check_owner(key: Key, tenant: Tenant) -> None:
    """A name can pass to a new tenant, which the keys of the deleted one must not reach."""
    if key.tenant_id is not None and key.tenant_id != tenant.id:
        raise UnauthenticatedError("the key's tenant was deleted")


def tenant_for(database: Database, key: Key, scope: str, name: str) -> Tenant:
    tenant = tenants.find(database, permit(key, scope, name))
    check_owner(key, tenant)
    return tenant
