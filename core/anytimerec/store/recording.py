"""Write changes to the store. Kafka, the Record RPC and file imports all end here."""

import numpy as np

from anytimerec.events.fold import Ints, Runs, fold, owned_purchases
from anytimerec.events.lines import LINE, USER, Changes, LineArray
from anytimerec.store import buyers, histories, items, tenants
from anytimerec.store.database import Database
from anytimerec.store.histories import Chunk
from anytimerec.store.tenants import Tenant


def record(database: Database, tenant_id: str, changes: Changes) -> None:
    """Fold `changes` into the tenant's histories and counters, in one transaction or as part of the caller's."""
    with database.transaction():
        if changes.erasures:
            _erase(database, tenants.lock(database, tenant_id), changes.erasures)
        if len(changes.lines):
            tenant = tenants.lock(database, tenant_id)
            lines = changes.lines.copy()
            lines["item"] = np.array(items.number(database, tenant, changes.item_ids))[lines["item"]]
            _add_lines(database, tenants.get(database, tenant_id), changes.buyer_keys, changes.buyers, lines)


def _add_lines(database: Database, tenant: Tenant, keys: list[str], owners: Ints, lines: LineArray) -> None:
    """Store lines whose items are numbered. Line `n` belongs to the buyer `keys[owners[n]]`."""
    # 1. Drop what an erasure covers.
    if tenant.erasures:
        kept = lines["time_ms"] > np.array(buyers.cutoffs_ms(database, tenant, keys))[owners]
        present, owners = np.unique(owners[kept], return_inverse=True)
        keys, lines = [keys[n] for n in present.tolist()], lines[kept]

    # 2. Merge the lines into their chunks. If all were known, nothing is written and the builder sees nothing new.
    numbers = buyers.number(database, tenant, keys)
    chunks, places = histories.locate(database, tenant.id, numbers, owners, lines["item"])
    stored = Runs.unpack([chunk.lines for chunk in chunks])
    folded = fold(stored, Runs.group(places, lines, len(chunks)), tenant.items)
    changed = np.flatnonzero(folded.changed).tolist()
    if not changed:
        return

    # 3. Write the chunks that changed.
    packed, bounds = folded.runs.lines.tobytes(), (folded.runs.bounds * LINE.itemsize).tolist()
    written = [Chunk(*chunks[n][:3], packed[bounds[n] : bounds[n + 1]]) for n in changed]
    histories.write(database, tenant.id, tenant.change + 1, written)

    # 4. Move the counters. Guest orders count for popularity, and not for pairs.
    moved = np.flatnonzero(folded.buyers_gained)
    items.add_popularity(database, tenant, dict(zip(moved.tolist(), folded.buyers_gained[moved].tolist(), strict=True)))
    is_user = np.zeros(len(chunks), np.bool_)
    is_user[places] = np.array([key[0] == USER for key in keys])[owners]
    pairs = int(folded.pairs_gained[is_user].sum())
    _count(database, tenant, change=1, pairs=pairs, lines=len(folded.runs.lines) - len(stored.lines))


def _erase(database: Database, tenant: Tenant, cutoffs_ms: dict[str, int]) -> None:
    """Remove the users whole, then add their lines again: those after a cut-off start a new history."""
    news = [key for key, cutoff_ms in cutoffs_ms.items() if buyers.move_cutoff(database, tenant, key, cutoff_ms)]
    numbers = {key: number for key in news if (number := buyers.forget(database, tenant, key)) is not None}
    _count(database, tenant, erasures=len(news))
    if news:
        database.scrub_after_commit()
    if not numbers:
        return
    runs = Runs.unpack([histories.of_buyer(database, tenant.id, number).tobytes() for number in numbers.values()])
    for number in numbers.values():
        histories.clear(database, tenant.id, tenant.change + 1, number)

    bounds, owned = owned_purchases(*runs)
    pairs = np.unique(_owners(bounds) << 32 | owned["item"])
    lost, losses = np.unique(pairs & 0xFFFFFFFF, return_counts=True)
    items.add_popularity(database, tenant, dict(zip(lost.tolist(), (-losses).tolist(), strict=True)))
    _count(database, tenant, change=1, users=-len(numbers), pairs=-len(pairs), lines=-len(runs.lines))
    _add_lines(database, tenants.get(database, tenant.id), list(numbers), _owners(runs.bounds), runs.lines)


def _owners(bounds: Ints) -> Ints:
    """Give each line the number of its run."""
    return np.repeat(np.arange(len(bounds) - 1), np.diff(bounds))


def _count(database: Database, tenant: Tenant, **gains: int) -> None:
    assignments = ", ".join(f"{counter} = {counter} + ?" for counter in gains)
    database.run(f"UPDATE tenants SET {assignments} WHERE id = ?", *gains.values(), tenant.id)
