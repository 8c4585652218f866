"""What only a database server can do to us."""

import subprocess
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor

import pytest

from anytimerec.events.limits import InvalidInputError
from anytimerec.store import postgres as engine
from anytimerec.store import tenants
from anytimerec.store.database import Database
from anytimerec.store.errors import UnavailableError
from tests.service import free_port
from tests.shop import buy, pairs, send

on_postgres = pytest.mark.parametrize("store", ["postgres"], indirect=True)


def hang_up(postgres, database):
    [(backend,)] = database.rows("SELECT pg_backend_pid()")
    postgres.run(f"SELECT pg_terminate_backend({backend}, 5000)")


@on_postgres
def test_an_idle_connection_that_was_cut_is_replaced_unnoticed(postgres, database, tenant):
    hang_up(postgres, database)
    send(database, tenant, buy("ann", "A"))
    hang_up(postgres, database)
    assert pairs(database, tenant) == 1


@on_postgres
def test_a_transaction_that_was_cut_commits_nothing_even_if_its_caller_goes_on(postgres, database, tenant):
    def write_through_a_cut():
        with database.transaction():
            send(database, tenant, buy("ann", "A"))
            hang_up(postgres, database)
            with pytest.raises(UnavailableError):
                pairs(database, tenant)
            send(database, tenant, buy("bob", "A"))

    with pytest.raises(UnavailableError):
        write_through_a_cut()
    assert pairs(database, tenant) == 0


@on_postgres
@pytest.mark.parametrize("in_pipeline", [False, True])
def test_a_frozen_writer_loses_its_locks(store, monkeypatch, in_pipeline):
    monkeypatch.setattr(engine, "LOCK_TIMEOUT_S", 0.5)
    database, frozen = store.database, store.database.engine.connect()
    tenant = tenants.find(database, "default")
    frozen.execute("BEGIN; UPDATE tenants SET pairs = 99")
    if in_pipeline:
        frozen.pgconn.enter_pipeline_mode()
        frozen.pgconn.send_query_params(b"SELECT 1", [])
        frozen.pgconn.send_flush_request()
        frozen.pgconn.flush()
    with pytest.raises(UnavailableError, match="lock timeout"):
        send(database, tenant, buy("ann", "A"))
    send(database, tenant, buy("ann", "A"))
    assert pairs(database, tenant) == 1
    frozen.close()


def test_hosts_that_start_together_create_the_schema_once(postgres):
    start = "import sys, alembic.command; from anytimerec.store.database import Database as D; D.open(input())"
    hosts = [subprocess.Popen([sys.executable, "-c", start], stdin=subprocess.PIPE, text=True) for _ in range(3)]
    url = postgres.new_database()
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda host: host.communicate(url), hosts))
    assert [host.returncode for host in hosts] == [0, 0, 0]


def test_a_database_that_cannot_hold_unicode_is_refused(postgres):
    postgres.run("CREATE DATABASE latin ENCODING LATIN1 TEMPLATE template0")
    with pytest.raises(InvalidInputError, match="UTF8"):
        Database.open(postgres.url("latin"))


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://shop:hunter2@127.0.0.1:{port}/postgres",
        "postgresql://shop:hunter2@127.0.0.1:{closed}/postgres",
        "postgresql://shop:hunter2%zz@127.0.0.1:{port}/postgres",
        "postgresql://shop:x@hunter2@127.0.0.1:{port}/postgres",
        "postgresql://127.0.0.1:1/hunter2@127.0.0.1:{port}/postgres",
        "postgresql://127.0.0.1:{port}/postgres?password=x&hunter2",
        "postgresql+psycopg://shop:hunter2@127.0.0.1:{port}/postgres",
        "host=127.0.0.1 port={port} password=hunter2",
    ],
)
def test_no_error_quotes_the_password(postgres, url):
    with pytest.raises((InvalidInputError, UnavailableError)) as caught:
        Database.open(url.format(port=postgres.port, closed=free_port()))
    assert "hunter2" not in "".join(traceback.format_exception(caught.value))
