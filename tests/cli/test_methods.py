"""Each of the papers' methods as a tenant's choice: built by the workers, published, and served over gRPC."""

import numpy as np
import pytest
from scipy import sparse

from anytimerec.algorithms import fit_slim, jaccard_neighbors
from anytimerec.algorithms.local import fit_lsme, fit_mra
from anytimerec.client import Client
from anytimerec.store import ledger, tenants
from anytimerec.store.clock import now_ms
from anytimerec.store.store import Store
from tests.service import Service, eventually
from tests.shop import buy

SLIM = {"l2": 2, "l1": 0.1, "neighbors": 10}
ENSEMBLE = {"local_models": 3, **SLIM}
OWNED = np.random.default_rng(0).random((80, 20)) < 0.3
OWNED[0] = True  # so that items are numbered as they are here
BASKET = [1, 4, 7]


def library_scores(method, owned):
    matrix = sparse.csr_array(owned)
    if method.startswith("mra"):
        models = fit_mra(matrix, **ENSEMBLE)
        return models.borda(BASKET) if method == "mra-borda" else models.weighted(BASKET)
    fit = {"slim": lambda m: fit_slim(m, **SLIM), "lsme": lambda m: fit_lsme(m, **ENSEMBLE)}
    return fit.get(method, lambda m: jaccard_neighbors(m, 10))(matrix).toarray()[BASKET].sum(axis=0)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("methods")
    with Service(folder / "log", "--data-dir", folder, "--build-workers", 1) as service:
        database = Store(str(folder / "anytimerec.db"), str(folder / "models")).database
        yield database, f"127.0.0.1:{service.grpc_port}"
        database.close()


@pytest.mark.parametrize(
    "method", ["jaccard-arbitrary", "jaccard-popular", "jaccard-lsh", "slim", "lsme", "mra-borda", "mra-score"]
)
def test_a_growing_shop_is_served_the_scores_of_the_library(site, method):
    database, address = site
    tenant = tenants.create(database, method, method=method, settings=ENSEMBLE, cpu_seconds=0)
    with Client(address, tenant=method) as client:
        for users in range(40), range(40, 80):
            client.record(buy(f"u{u:02}", *(f"i{item:02}" for item in np.flatnonzero(OWNED[u]))) for u in users)
            ledger.grant(database, tenant.id, 30 * ledger.US_PER_S, now_ms())
            eventually(lambda: not ledger.grants(database))
            latest = tenants.get(database, tenant.id).model_version
            basket = [f"i{item:02}" for item in BASKET]
            eventually(lambda: client.recommend(item_ids=basket).model_version == latest)  # noqa: B023
            served = client.recommend(item_ids=basket, limit=5, explain=True).items
            expected = library_scores(method, OWNED[: users.stop])
            assert [item.score for item in served] == pytest.approx(
                np.sort(np.delete(expected, BASKET))[::-1][:5], abs=0.01
            )
            assert all(item.because and set(item.because) <= set(basket) for item in served)
