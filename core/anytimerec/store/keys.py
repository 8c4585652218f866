"""API keys. A key is 256 random bits, so a plain hash keeps it safe: there is nothing to guess."""

import re
import secrets
from hashlib import sha256
from typing import NamedTuple

from anytimerec.events.limits import InvalidInputError
from anytimerec.store.database import Database, Row
from anytimerec.store.errors import NotFoundError

READ, WRITE, ADMIN, OPERATOR = SCOPES = "read", "write", "admin", "operator"  # each includes those before it

_PREFIX = "atr_"  # lets secret scanners know a key
_ADOPTABLE = re.compile(r"[!-~]{32,}")
_INSERT = "INSERT INTO api_keys (id, digest, scope, tenant, created_ms) VALUES (?, ?, ?, ?, ?)"


class Key(NamedTuple):
    id: str
    digest: bytes
    scope: str
    tenant_id: str | None  # None for an operator
    tenant: str | None  # the name; None also once the tenant is deleted
    created_ms: int
    revoked_ms: int | None

    @property
    def works(self) -> bool:
        return self.revoked_ms is None and (self.scope == OPERATOR or self.tenant is not None)


def digest(secret: str) -> bytes:
    return sha256(secret.encode(errors="replace")).digest()


def create(database: Database, scope: str, tenant_id: str | None, at_ms: int) -> tuple[Key, str]:
    """Return the new key and its secret, which is kept nowhere."""
    if scope not in SCOPES:
        raise InvalidInputError(f"a key's scope is one of {', '.join(SCOPES)}")
    if (scope == OPERATOR) != (tenant_id is None):
        raise InvalidInputError("an operator key has no tenant, and every other key has one")
    key_id = secrets.token_hex(6)
    secret = f"{_PREFIX}{key_id}_{secrets.token_hex(32)}"
    database.run(_INSERT, key_id, digest(secret), scope, tenant_id, at_ms)
    return get(database, key_id), secret


def adopt(database: Database, secret: str, at_ms: int) -> None:
    """Make the operator's own secret an operator key. One that is known already stays as it is, revoked or not."""
    if not _ADOPTABLE.fullmatch(secret):
        raise InvalidInputError("the operator key must be at least 32 random ASCII characters, without spaces")
    sql = _INSERT + " ON CONFLICT (digest) DO NOTHING"
    database.run(sql, secrets.token_hex(6), digest(secret), OPERATOR, None, at_ms)


def every(database: Database, tenant_id: str | None = None) -> list[Key]:
    """List one tenant's keys or all keys, revoked ones too, oldest first."""
    return _select(database, "WHERE k.tenant = ?", tenant_id) if tenant_id else _select(database, "")


def get(database: Database, key_id: str, tenant_id: str | None = None) -> Key:
    """With `tenant_id`, nobody else's key is found."""
    found = _select(database, "WHERE k.id = ?", key_id) if key_id.isalnum() else []
    if not found or tenant_id not in (None, found[0].tenant_id):
        raise NotFoundError("there is no key with that id")  # not repeated here, since it may be a pasted secret
    return found[0]


def revoke(database: Database, key_id: str, at_ms: int, tenant_id: str | None = None) -> Key:
    """`key_id` may also be the whole key, which is all that somebody who finds a leaked one has."""
    key_id = get(database, key_id.removeprefix(_PREFIX).partition("_")[0], tenant_id).id
    database.run("UPDATE api_keys SET revoked_ms = ? WHERE id = ? AND revoked_ms IS NULL", at_ms, key_id)
    return get(database, key_id)


def any_made(database: Database) -> bool:
    return bool(database.row("SELECT 1 FROM api_keys LIMIT 1"))


def fingerprint(database: Database) -> Row | None:
    """It changes when a key is made or revoked, and when a restore brings other keys or new tenant ids."""
    return database.row("SELECT count(*), count(revoked_ms), sum(created_ms), max(tenant) FROM api_keys")


def _select(database: Database, clause: str, *parameters: object) -> list[Key]:
    sql = (
        "SELECT k.id, k.digest, k.scope, k.tenant, t.name, k.created_ms, k.revoked_ms"
        f" FROM api_keys k LEFT JOIN tenants t ON t.id = k.tenant {clause} ORDER BY k.created_ms, k.id"
    )
    return list(map(Key._make, database.rows(sql, *parameters)))
