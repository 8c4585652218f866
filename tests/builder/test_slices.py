import numpy as np
import pytest

from anytimerec.algorithms import jaccard_neighbors
from anytimerec.builder import slices
from anytimerec.builder.shops import Shop, Shops
from anytimerec.evaluation.synthetic import generate
from anytimerec.model.model import JACCARD
from anytimerec.model.settings import METHODS
from anytimerec.store import ledger, tenants, versions
from anytimerec.store.clock import DAY_MS, now_ms
from anytimerec.store.models import Loader
from anytimerec.store.recording import record
from anytimerec.training.allowance import Allowance
from tests.shop import build, buy, send


def latest(store, tenant):
    version = versions.every(store.database, tenant.id)[0]
    return version, Loader(store.files).load(version)


def assert_equals_a_batch_build(store, tenant):
    model, tenant = latest(store, tenant)[1], tenants.get(store.database, tenant.id)
    with store.database.snapshot():
        matrix = Shop(store).purchases(store.database, tenant, Allowance.of(10)).pairs()
    expected = jaccard_neighbors(matrix, model.settings.neighbors)
    np.testing.assert_array_equal(model.table(JACCARD).whole(tenant.items).toarray(), expected.toarray())


@pytest.fixture
def shop(store, tenant):
    tenants.configure(store.database, tenant.id, method="slim")
    record(store.database, tenant.id, generate(20_000, 4_000, 2_000).changes())
    assert build(store, tenant).complete
    return tenant


@pytest.mark.parametrize("method", METHODS)
def test_degenerate_shops_build(store, tenant, method):
    tenants.configure(store.database, tenant.id, method=method)
    erase = {"type": "erase_user", "user_id": "ann"}
    for events in [], [buy("ann", "A")], [buy("ann", "B")], [buy("bob", "A"), erase], [buy("bob", "A", type="return")]:
        send(store.database, tenant, *events)
        assert build(store, tenant).complete
    assert ledger.unfinished(store.database) == []


def test_a_small_change_is_published_as_a_small_delta(store, shop):
    first, _ = latest(store, shop)
    send(store.database, shop, buy("newcomer", "i1900", "brand new"))
    build(store, shop)
    second, _ = latest(store, shop)
    assert second.base_file == first.base_file
    assert len(store.files.read(second.delta_file)) < len(store.files.read(second.base_file)) / 4
    assert_equals_a_batch_build(store, shop)


def test_a_complete_model_gets_a_new_base_if_much_of_the_old_one_is_unused(store, shop):
    loader, (first, _) = Loader(store.files), latest(store, shop)
    model = loader.load(first)
    del model.tables[JACCARD]
    assert loader.save(f"{shop.id}/a", model, first, complete=False) == (first.base_file, f"{shop.id}/a")
    assert loader.save(f"{shop.id}/b", model, first, complete=True) == (f"{shop.id}/b", None)


@pytest.mark.parametrize("same_worker", [True, False])
def test_erasures_returns_and_long_histories_reach_the_model(store, shop, monkeypatch, same_worker):
    send(store.database, shop, buy("collector", *(f"i{n}" for n in range(1500))))
    build(store, shop)
    if not same_worker:
        monkeypatch.setattr(slices, "_shops", Shops())
    erasures = [{"type": "erase_user", "user_id": f"u{n}"} for n in range(50)]
    send(store.database, shop, buy("collector", "i700", type="return"), *erasures)
    build(store, shop)
    assert_equals_a_batch_build(store, shop)


def test_a_buyer_of_50000_items_leaves_the_neighbors_alone(store, shop):
    before = latest(store, shop)[1]
    for start in range(0, 50_000, 10_000):
        send(store.database, shop, buy("bot", *(f"i{n}" for n in range(start, start + 10_000))))
    assert build(store, shop).complete
    after = latest(store, shop)[1]
    assert (after.table(JACCARD).whole(after.item_count) != before.table(JACCARD).whole(after.item_count)).nnz == 0


def test_a_damaged_model_is_replaced(store, shop):
    version, _ = latest(store, shop)
    store.files.write(version.base_file, [store.files.read(version.base_file)[:-100]])
    versions.report_damage(store.database, shop.id, version.version)
    assert len(ledger.unfinished(store.database)) == 1
    build(store, shop)
    assert_equals_a_batch_build(store, shop)


def test_new_settings_are_built_without_new_data(store, shop):
    tenants.configure(store.database, shop.id, settings={"neighbors": 3})
    build(store, shop)
    assert latest(store, shop)[1].settings.neighbors == 3
    assert_equals_a_batch_build(store, shop)


def test_a_slice_too_short_to_read_the_data_asks_for_a_longer_one(store, shop, monkeypatch):
    monkeypatch.setattr(slices, "_shops", Shops())
    outcome = slices.run_slice(slices.Job(store, shop.id, cpu_us=1))
    assert (outcome.version, outcome.error) == (None, "")
    assert outcome.overhead_us > 1


def test_files_that_no_kept_version_names_are_deleted(store, tenant):
    store.files.write(f"{tenant.id}/left-by-a-crash.model", [memoryview(b"x")])
    for n in range(12):
        send(store.database, tenant, buy(n, "A", n))
        build(store, tenant)
    versions.prune(store, tenant.id, now_ms() + DAY_MS)
    kept = versions.every(store.database, tenant.id)
    assert len(kept) < 8
    assert set(store.files.list(tenant.id)) == {name for v in kept for name in (v.base_file, v.delta_file) if name}
