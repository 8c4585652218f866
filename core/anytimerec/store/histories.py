"""Buyers' lines, packed into one row for most buyers.

A long history is cut into chunks by item number, so that an event costs the same however much its buyer has bought.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from anytimerec.events.fold import Ints, Runs, owned_purchases
from anytimerec.events.lines import LINE, USER, LineArray
from anytimerec.store import buyers
from anytimerec.store.database import Database
from anytimerec.store.tenants import Tenant

CHUNK_LINES = 512

_NO_END = 2**31 - 1
_COLUMNS = "number, first_item, end_item, lines"


class Chunk(NamedTuple):
    """One buyer's lines for the items from `first_item` up to, but not including, `end_item`."""

    number: int
    first_item: int
    end_item: int
    lines: bytes


def of_user(database: Database, tenant: Tenant, user_id: str) -> LineArray:
    """Read all of one user's lines, returns included."""
    sql = (
        "SELECT lines FROM histories WHERE tenant = ?"
        " AND number = (SELECT number FROM buyers WHERE tenant = ? AND digest = ?) ORDER BY first_item"
    )
    return _unpack(database.rows(sql, tenant.id, tenant.id, buyers.digest(tenant, USER + user_id)))


def of_users(database: Database, tenant: Tenant, user_ids: list[str]) -> list[bytes]:
    """Read the packed lines of each of the distinct users, in one query."""
    chunks: dict[bytes, list[bytes]] = {buyers.digest(tenant, USER + user_id): [] for user_id in user_ids}
    sql = (  # without the cross join, SQLite may walk through all the tenant's histories
        "SELECT digest, first_item, lines FROM buyers CROSS JOIN histories WHERE histories.tenant = buyers.tenant"
        " AND histories.number = buyers.number AND buyers.tenant = ? AND digest IN (...)"
    )
    for digest, _, lines in sorted(database.rows_among(sql, tenant.id, keys=list(chunks))):
        chunks[digest].append(lines)
    return [b"".join(pieces) for pieces in chunks.values()]


def of_buyer(database: Database, tenant_id: str, number: int) -> LineArray:
    sql = "SELECT lines FROM histories WHERE tenant = ? AND number = ? ORDER BY first_item"
    return _unpack(database.rows(sql, tenant_id, number))


def _unpack(rows: list[tuple[bytes]]) -> LineArray:
    return np.frombuffer(bytearray().join([lines for (lines,) in rows]), LINE)


def purchases_since(database: Database, tenant_id: str, change: int) -> Iterator[tuple[Ints, Runs]]:
    """Read what the buyers changed after `change` own now: a run for each chunk, beside its buyer's rising number."""
    changed = "AND number IN (SELECT number FROM histories WHERE tenant = ? AND change > ?)" if change else ""
    sql = f"SELECT number, lines FROM histories WHERE tenant = ? {changed} ORDER BY number, first_item"
    for page in database.pages(sql, tenant_id, *([tenant_id, change] if change else []), size=2048):
        numbers, packed = zip(*page, strict=True)
        yield np.array(numbers), Runs(*owned_purchases(*Runs.unpack(list(packed))))


def changed_since(database: Database, tenant_id: str, change: int) -> Ints:
    """List the numbers of the buyers that changed after `change`."""
    rows = database.rows("SELECT number FROM histories WHERE tenant = ? AND change > ?", tenant_id, change)
    return np.unique(np.array(rows, np.int64))


def locate(
    database: Database, tenant_id: str, numbers: list[int], owners: Ints, items: Ints
) -> tuple[list[Chunk], Ints]:
    """Read the chunks that new lines belong in, and place line `n`: `items[n]` of buyer `numbers[owners[n]]`."""
    sql = f"SELECT {_COLUMNS} FROM histories WHERE tenant = ? AND first_item = 0 AND number IN (...)"
    heads = {row[0]: row for row in database.rows_among(sql, tenant_id, keys=numbers)}
    chunks = [Chunk._make(heads.get(number) or (number, 0, _NO_END, b"")) for number in numbers]

    places = owners.copy()
    beyond = np.flatnonzero(items >= np.array([chunk.end_item for chunk in chunks])[owners])
    previous = -1
    for owner, item, n in sorted(zip(owners[beyond].tolist(), items[beyond].tolist(), beyond.tolist(), strict=True)):
        if owner != previous or item >= chunks[-1].end_item:
            chunks.append(_chunk_holding(database, tenant_id, numbers[owner], item))
        previous, places[n] = owner, len(chunks) - 1
    return chunks, places


def _chunk_holding(database: Database, tenant_id: str, number: int, item: int) -> Chunk:
    [row] = database.rows(
        f"SELECT {_COLUMNS} FROM histories WHERE tenant = ? AND number = ? AND first_item <= ?"
        " ORDER BY first_item DESC LIMIT 1",
        *(tenant_id, number, item),
    )
    return Chunk._make(row)


def write(database: Database, tenant_id: str, change: int, chunks: list[Chunk]) -> None:
    database.run_many(
        f"INSERT INTO histories (tenant, change, {_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?)"
        " ON CONFLICT (tenant, number, first_item)"
        " DO UPDATE SET change = excluded.change, end_item = excluded.end_item, lines = excluded.lines",
        [(tenant_id, change, *piece) for chunk in chunks for piece in _split(chunk)],
    )


def _split(chunk: Chunk) -> list[Chunk]:
    """Cut a full chunk into half-full ones. The lines of one item stay together, since they share a net quantity."""
    if len(chunk.lines) <= CHUNK_LINES * LINE.itemsize:
        return [chunk]
    lines = np.frombuffer(chunk.lines, LINE)
    items = lines["item"]
    cuts = np.setdiff1d(items[CHUNK_LINES // 2 :: CHUNK_LINES // 2], items[:1])
    edges = [chunk.first_item, *cuts.tolist(), chunk.end_item]
    return [
        Chunk(chunk.number, edges[n], edges[n + 1], piece.tobytes())
        for n, piece in enumerate(np.split(lines, np.searchsorted(items, cuts)))
    ]


def clear(database: Database, tenant_id: str, change: int, number: int) -> None:
    """Delete a buyer's lines. One empty row stays, to tell the builder of the removal."""
    database.run("DELETE FROM histories WHERE tenant = ? AND number = ?", tenant_id, number)
    write(database, tenant_id, change, [Chunk(number, 0, _NO_END, b"")])
