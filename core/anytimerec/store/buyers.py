"""Buyers: who has which number, and who was erased.

When SQLite moves a row between pages it can leave a stale copy behind, even with `secure_delete`. So a user's id is
kept out of everything that moves. Indexes hold its keyed hash, histories hold a number, and the id itself sits in a
table that is only appended to, where erasure overwrites it in place with as many zero bytes.
"""

import secrets
from collections.abc import Iterator
from hashlib import blake2b

from anytimerec.events.lines import USER
from anytimerec.store.database import Database
from anytimerec.store.tenants import Tenant

_DIGEST_BYTES = 16


def digest(tenant: Tenant, key: str) -> bytes:
    return blake2b(tenant.secret + key.encode(), digest_size=_DIGEST_BYTES).digest()


def number(database: Database, tenant: Tenant, keys: list[str]) -> list[int]:
    """Give each of the distinct buyers its number. The caller holds the tenant's lock."""
    digests = [digest(tenant, key) for key in keys]
    sql = "SELECT digest, number FROM buyers WHERE tenant = ? AND digest IN (...)"
    numbers: dict[bytes, int] = dict(database.rows_among(sql, tenant.id, keys=digests))
    if len(numbers) < len(keys):
        new = [(hashed, key) for hashed, key in zip(digests, keys, strict=True) if hashed not in numbers]
        rows = [
            (tenant.id, hashed, n, key[1:].encode() if key[0] == USER else None)
            for n, (hashed, key) in enumerate(new, tenant.buyers)
        ]
        database.run_many("INSERT INTO buyers (tenant, digest, number, user_id) VALUES (?, ?, ?, ?)", rows)
        users = sum(row[3] is not None for row in rows)
        database.run(
            "UPDATE tenants SET buyers = buyers + ?, users = users + ? WHERE id = ?", len(rows), users, tenant.id
        )
        numbers |= {row[1]: row[2] for row in rows}
    return [numbers[hashed] for hashed in digests]


def user_ids(database: Database, tenant_id: str, page_size: int = 1000) -> Iterator[str]:
    """List every user, in no useful order, without holding a transaction open."""
    sql = "SELECT digest, user_id FROM buyers WHERE tenant = ? AND digest > ? ORDER BY digest LIMIT ?"
    after = b""
    while page := database.rows(sql, tenant_id, after, page_size):
        yield from (user_id.decode() for _, user_id in page if user_id and any(user_id))
        after = page[-1][0]


def forget(database: Database, tenant: Tenant, key: str) -> int | None:
    """Remove a user's id, and return the number that it had. That number is never used again."""
    row = database.row(
        "UPDATE buyers SET digest = ?, user_id = ? WHERE tenant = ? AND digest = ? RETURNING number",
        *(secrets.token_bytes(_DIGEST_BYTES), bytes(len(key[1:].encode())), tenant.id, digest(tenant, key)),
    )
    return row[0] if row else None


def move_cutoff(database: Database, tenant: Tenant, key: str, cutoff_ms: int) -> bool:
    """Remember that the user's lines up to this time must not come back. Return whether that is news."""
    sql = (
        "INSERT INTO erasures (tenant, digest, cutoff_ms) VALUES (?, ?, ?) ON CONFLICT (tenant, digest)"
        " DO UPDATE SET cutoff_ms = excluded.cutoff_ms WHERE erasures.cutoff_ms < excluded.cutoff_ms"
    )
    return database.run(sql, tenant.id, digest(tenant, key), cutoff_ms) > 0


def cutoffs_ms(database: Database, tenant: Tenant, keys: list[str]) -> list[int]:
    """Give the time up to which each buyer was erased, or -1."""
    digests = [digest(tenant, key) for key in keys]
    sql = "SELECT digest, cutoff_ms FROM erasures WHERE tenant = ? AND digest IN (...)"
    erased: dict[bytes, int] = dict(database.rows_among(sql, tenant.id, keys=digests))
    return [erased.get(hashed, -1) for hashed in digests]
