"""python -m benchmarks.sizing [--lines 500000]: what a generated shop costs in SQLite and in PostgreSQL.

Each figure for PostgreSQL is our process's CPU plus, after the sign, its backend's.
"""

import argparse
import tempfile
from pathlib import Path

import psutil

from anytimerec.evaluation.synthetic import generate
from anytimerec.jit.clock import process_s
from anytimerec.store import histories, tenants
from anytimerec.store.backup import backup, restore
from anytimerec.store.recording import record
from anytimerec.store.store import Store
from benchmarks.harness import print_table
from tests.servers import Postgres

BATCHES = 10_000, 100, 1  # lines in a transaction: a backlog, a busy topic, and single events
READS = 5_000


def measure(store, shop, lines, folder):
    database, figures = store.database, {}
    tenant, on_postgres = tenants.find(database, "default"), database.engine.dialect == "postgresql"
    backend = psutil.Process(database.row("SELECT pg_backend_pid()")[0]) if on_postgres else None

    def cost(name, units, work):
        def clocks_s():
            return [process_s(), *([sum(backend.cpu_times()[:2])] if backend else [])]

        before_s = clocks_s()
        work()
        spent_us = [1e6 * (after - before) / units for before, after in zip(before_s, clocks_s(), strict=True)]
        figures[name] = " + ".join(f"{float(f'{us:.2g}'):g}" for us in spent_us)

    def write(batches):
        for changes in batches:
            record(database, tenant.id, changes)

    def read_all():
        with database.snapshot():
            return sum(len(numbers) for numbers, _ in histories.purchases_since(database, tenant.id, 0))

    edges = 0, lines - 21_000, lines - 1_000, lines
    for size, start, end in zip(BATCHES, edges, edges[1:], strict=False):
        batches = [shop[first : min(first + size, end)].changes() for first in range(start, end, size)]
        cost(f"Store a line, {size:,} to a transaction, µs", end - start, lambda batches=batches: write(batches))
    user_ids = [f"u{user}" for user in shop.users[:: lines // READS].tolist()]
    cost("Read a user's history, µs", len(user_ids), lambda: [histories.of_user(database, tenant, u) for u in user_ids])
    cost("Read the shop for a build, µs a line", lines, read_all)
    if on_postgres:
        [(size_bytes,)] = database.rows("SELECT sum(pg_total_relation_size(relid)) FROM pg_stat_user_tables")
    else:
        [(size_bytes,)] = database.rows("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")
    figures["Database, bytes a line"] = size_bytes // lines
    cost("Backup, µs a line", lines, lambda: backup(store, folder / "backup.zip"))
    cost("Restore, µs a line", lines, lambda: restore(store, folder / "backup.zip", replace=True))
    figures["Backup without models, bytes a line"] = (folder / "backup.zip").stat().st_size // lines
    database.close()
    return figures


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lines", type=int, default=500_000)
    lines = parser.parse_args().lines
    shop = generate(lines, users := lines // 20, items := lines // 50)
    with tempfile.TemporaryDirectory(prefix="sizing-") as name, Postgres(folder := Path(name)) as postgres:
        urls = str(folder / "anytimerec.db"), postgres.url()
        sqlite, server = (measure(Store(url, str(folder / "models")), shop, lines, folder) for url in urls)
    title = f"{lines:,} lines, {users:,} users, {items:,} items"
    print_table(title, ["", "SQLite", "PostgreSQL"], [(name, sqlite[name], server[name]) for name in sqlite])


if __name__ == "__main__":
    main()
