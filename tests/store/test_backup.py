import json
import sqlite3
import threading
from contextlib import closing
from zipfile import ZipFile

import pytest
from click.testing import CliRunner

from anytimerec.cli.main import main
from anytimerec.events.limits import InvalidInputError
from anytimerec.model import format as model_format
from anytimerec.store import histories, ledger, offsets, tenants, versions
from anytimerec.store.backup import backup, restore
from anytimerec.store.errors import ConflictError
from anytimerec.store.models import Loader
from anytimerec.store.offsets import Position
from anytimerec.store.store import Store
from tests.shop import build, buy, pairs, popularity, send

on_sqlite = pytest.mark.parametrize("store", ["sqlite"], indirect=True)


@pytest.fixture
def shop(store, tenant):
    tenants.configure(store.database, tenant.id, method="jaccard-popular")
    send(store.database, tenant, buy("ann", "A", "B"), buy("bob", "A", "C"), {"type": "erase_user", "user_id": "eve"})
    offsets.move(store.database, Position("purchases", 0), Position("purchases", 0, 3, 2, b"print"))
    build(store, tenant)
    return tenants.get(store.database, tenant.id)


@pytest.fixture
def file(tmp_path):
    return tmp_path / "backup.zip"


@pytest.fixture
def fresh(tmp_path):
    store = Store(str(tmp_path / "fresh" / "anytimerec.db"), str(tmp_path / "fresh" / "models"))
    yield store
    store.database.close()


def state(store):
    database, tenant = store.database, tenants.find(store.database, "default")
    version = versions.get(database, tenant.id, tenant.model_version)
    return (
        tenant[1:],
        popularity(database, tenant),
        histories.of_user(database, tenant, "ann").tolist(),
        ledger.charges(database, tenant.id, 0, 2**62),
        offsets.every(database),
        b"".join(model_format.ModelFile.of(Loader(store.files).load(version)).encode()),
    )


def test_the_state_survives_a_move_to_the_cluster_engines_and_back(store, shop, file, postgres, s3, fresh):
    cluster = Store(postgres.new_database(), s3.url())
    for source, target in (store, cluster), (cluster, fresh):
        assert backup(source, file) == restore(target, file) == (1, 4, 1, 1, 0)
        assert state(target) == state(store)

    tenant = tenants.find(cluster.database, "default")
    send(cluster.database, tenant, buy("eve", "A", timestamp=1), buy("ann", "C"))
    assert popularity(cluster.database, tenant) == {"A": 2, "B": 1, "C": 2}
    assert build(cluster, tenant).complete


def test_a_backup_taken_during_writes_is_of_one_moment(store, shop, file, fresh):
    def write():
        while not done.is_set():
            with store.database.transaction():
                start = offsets.get(store.database, "purchases", 0)
                offsets.move(store.database, start, start._replace(next_offset=start.next_offset + 1))
                send(store.database, shop, buy(f"user {start.next_offset}", "A"))

    done, writer, seen = threading.Event(), threading.Thread(target=write), set()
    writer.start()
    try:
        while len(seen) < 3:
            backup(store, file)
            restore(fresh, file, replace=True)
            seen.add(offset := offsets.get(fresh.database, "purchases", 0).next_offset)
            tenant = tenants.find(fresh.database, "default")
            assert (popularity(fresh.database, tenant)["A"], tenant.pairs) == (offset - 1, offset + 1)
    finally:
        done.set()
        writer.join()


def test_restoring_over_data_needs_replace_and_then_fences_running_consumers(store, shop, file):
    backup(store, file)
    later = tenants.create(store.database, "later")
    position = Position("purchases", 1, 9, 8, b"print")
    offsets.move(store.database, Position("purchases", 1), position)
    with pytest.raises(ConflictError, match="--replace"):
        restore(store, file)
    assert tenants.get(store.database, later.id) == later

    restore(store, file, replace=True)
    assert [tenant.name for tenant in tenants.every(store.database)] == ["default"]
    assert store.files.list(shop.id) == []
    with pytest.raises(ConflictError):
        offsets.move(store.database, position, position._replace(next_offset=10))


@on_sqlite
def test_a_damaged_model_is_left_out_and_built_again(store, shop, file, fresh):
    [name] = store.files.list(shop.id)
    store.files.write(name, [store.files.read(name)[:-1]])
    assert backup(store, file).tenants_to_rebuild == 1
    restore(fresh, file)
    assert len(ledger.unfinished(fresh.database)) == 1
    assert build(fresh, tenants.find(fresh.database, "default")).complete


@on_sqlite
@pytest.mark.parametrize(
    "damage", [lambda content: content[:-50], lambda content: content[:200] + b"?" + content[201:]]
)
def test_a_damaged_backup_changes_nothing(store, shop, file, damage):
    backup(store, file)
    file.write_bytes(damage(file.read_bytes()))
    with pytest.raises(InvalidInputError, match="damaged"):
        restore(store, file, replace=True)
    assert pairs(store.database, shop) == 4


@on_sqlite
def test_a_backup_from_a_later_release_is_refused(store, shop, file, fresh, tmp_path, monkeypatch):
    backup(store, file)
    monkeypatch.setattr(model_format, "FORMAT", 0)
    with pytest.raises(ConflictError, match=r"format 1.*upgrade anytimerec"):
        restore(fresh, file)

    with ZipFile(file) as archive:
        saved = archive.extract("anytimerec.db", tmp_path / "edited")
    with closing(sqlite3.connect(saved, isolation_level=None)) as connection:
        connection.execute("UPDATE alembic_version SET version_num = '9999'")
    with ZipFile(file, "w") as archive:
        archive.write(saved, "anytimerec.db")
    with pytest.raises(ConflictError, match=r"schema 9999.*upgrade anytimerec"):
        restore(fresh, file)


@on_sqlite
def test_the_commands_report_what_they_did_and_guard_against_slips(store, shop, file, tmp_path):
    def run(command, folder, *options):
        return CliRunner().invoke(main, [command, str(file), "--data-dir", str(folder), *options])

    assert "there is no database" in run("backup", tmp_path / "typo").stderr
    assert json.loads(run("backup", tmp_path, "--json").stdout)["lines"] == 4
    assert file.stat().st_mode & 0o077 == 0
    assert "--replace" in run("backup", tmp_path).stderr
    assert "order lines: 4" in run("restore", tmp_path / "new").stdout
