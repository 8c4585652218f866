from anytimerec.store import quality, versions
from anytimerec.store.clock import HOUR_MS
from anytimerec.store.versions import Version


def test_the_curve_keeps_each_new_measurement_after_its_version_is_pruned(store, database, tenant):
    for cpu_s, ndcg in enumerate([None, 0.1, 0.1, 0.3, *[0.2] * 8]):
        measured = {"ndcg": ndcg, "bestsellers_ndcg": 0.05} if ndcg else {}
        versions.publish(
            database, tenant.id, Version(0, 0, "file", None, 0, 0, {"total_cpu_seconds": cpu_s} | measured)
        )
    versions.prune(store, tenant.id, HOUR_MS)
    assert versions.every(database, tenant.id)[-1].version > 5
    assert quality.latest(database, tenant.id, 9) == [(2, 1, 0.1, 0.05), (4, 3, 0.3, 0.05), (5, 4, 0.2, 0.05)]
