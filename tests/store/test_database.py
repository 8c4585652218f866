"""What both engines promise."""

import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from anytimerec.store import offsets, tenants
from anytimerec.store.database import Database
from anytimerec.store.errors import ConflictError
from anytimerec.store.offsets import Position
from tests.service import eventually
from tests.shop import buy, popularity, send


@pytest.fixture
def elsewhere():
    """Run a function on another thread, and so on another connection."""
    with ThreadPoolExecutor(1) as pool:
        yield lambda function: pool.submit(function).result()


def test_values_come_back_as_they_went_in(database):
    blob = "BYTEA" if database.engine.dialect == "postgresql" else "BLOB"
    database.run(f"CREATE TABLE t (n BIGINT, x DOUBLE PRECISION, s TEXT, b {blob})")
    rows = [(-(2**63), 0.1, "it's 100% ? $1 \\ 🛒", b"\0\xff"), (0, None, "", b""), (2**63 - 1, 1e300, None, None)]
    database.run_many("INSERT INTO t VALUES (?, ?, ?, ?)", rows)
    database.run_many("INSERT INTO t VALUES (?, ?, ?, ?)", [])
    assert database.rows("SELECT * FROM t ORDER BY n") == rows
    assert database.rows("SELECT '?%', n FROM t WHERE s = ?", "") == [("?%", 0)]


def test_sums_are_ints_and_averages_are_floats(database):
    database.run("CREATE TABLE t (n BIGINT)")
    database.run_many("INSERT INTO t VALUES (?)", [(10_000,), (10_001,), (10_001,), (9_998,)])
    assert repr(database.row("SELECT sum(n), avg(n) FROM t")) == "(40000, 10000.0)"


def test_ids_sort_by_code_point(database):
    for name in "b", "B", "a-z", "ab":
        tenants.create(database, name)
    assert [tenant.name for tenant in tenants.every(database)] == ["B", "a-z", "ab", "b", "default"]


def test_any_number_of_keys_can_be_looked_up(database, tenant):
    send(database, tenant, buy("ann", "A", "NULL", '{"x",y}'))
    sql = "SELECT item_id FROM items WHERE tenant = ? AND item_id IN (...)"
    keys = ["NULL", *map(str, range(70_000)), '{"x",y}']
    assert sorted(database.rows_among(sql, tenant.id, keys=keys)) == [("NULL",), ('{"x",y}',)]
    assert database.rows_among(sql, tenant.id, keys=[]) == []


def test_a_snapshot_neither_sees_nor_blocks_later_writes(database, tenant, elsewhere):
    send(database, tenant, buy("ann", *"ABCDE"))
    with database.snapshot():
        pages = database.pages("SELECT item_id FROM items ORDER BY number", size=2)
        first = next(pages)
        elsewhere(lambda: send(database, tenant, buy("bob", "F")))
        assert [len(page) for page in (first, *pages)] == [2, 2, 1]
        assert "F" not in popularity(database, tenant)
    assert "F" in popularity(database, tenant)


def test_pages_left_unread_do_no_harm(database, tenant):
    send(database, tenant, buy("ann", *"ABCDE"))
    with database.snapshot():
        pages = database.pages("SELECT item_id FROM items", size=2)
        next(pages)
    with database.transaction():
        pages.close()
        send(database, tenant, buy("bob", "A"))
    assert popularity(database, tenant)["A"] == 2


def test_concurrent_writers_count_each_buyer_once(database, tenant):
    def write(writer):
        for n in range(10):
            send(database, tenant, buy(f"{writer}-{n}", "A", n), buy(f"everyone's-{n}", "B"))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(4)))
    assert popularity(database, tenant) == {"A": 40, "B": 10} | {str(n): 4 for n in range(10)}


def test_of_consumers_that_race_from_one_offset_one_wins(database):
    start, barrier = Position("purchases", 0), threading.Barrier(4)

    def move(n):
        barrier.wait()
        with database.transaction():
            offsets.move(database, start, start._replace(next_offset=n))

    with ThreadPoolExecutor(4) as pool:
        errors = [future.exception() for future in [pool.submit(move, n) for n in range(4)]]
    assert offsets.get(database, "purchases", 0).next_offset == errors.index(None)
    assert sum(isinstance(error, ConflictError) for error in errors) == 3


@pytest.mark.parametrize("store", ["sqlite"], indirect=True)
def test_an_erasure_behind_a_long_read_lets_writers_through_and_is_scrubbed_after_it(database, tenant, elsewhere):
    send(database, tenant, buy("ann@example.org", "A"))

    def is_in_a_file():
        return any(b"ann@example.org" in path.read_bytes() for path in Path(database.url).parent.iterdir())

    with database.snapshot():
        popularity(database, tenant)
        elsewhere(lambda: send(database, tenant, {"type": "erase_user", "user_id": "ann@example.org"}))
        elsewhere(lambda: send(database, tenant, buy("bob", "A")))
        assert is_in_a_file()
    eventually(lambda: not is_in_a_file())


def test_a_newer_schema_is_refused(database):
    database.run("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(ConflictError, match=r"schema 9999.*upgrade anytimerec"):
        Database.open(database.url)
