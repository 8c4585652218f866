"""What the service's builder charges, with loading and publishing counted, beside rtrec and beside the bare kernels."""

import contextlib
import io
import sys
import time
from collections.abc import Iterator

import numpy as np

from anytimerec.algorithms import fit_slim
from anytimerec.evaluation.synthetic import Shop, generate
from anytimerec.model.model import TOGETHER, TRENDING
from anytimerec.model.settings import Settings
from anytimerec.store import versions
from anytimerec.store.recording import record
from anytimerec.store.tenants import Tenant
from anytimerec.training.purchases import Purchases
from benchmarks.building import Site, shop_named, site
from benchmarks.harness import print_table, timed

Row = tuple[str, float | str, float | str, float | str, str]

NEW_LINES = 1_000
PLENTY_S = 3_600


def refresh(here: Site, tenant: Tenant, lines: Shop) -> tuple[float, float]:
    """Record lines into a complete model. Give the CPU-seconds to the next version, and to a complete one."""
    before = versions.every(here.database, tenant.id)[0].version
    record(here.database, tenant.id, lines.changes())
    drained_s = here.grant(PLENTY_S, tenant)
    return versions.get(here.database, tenant.id, before + 1).cpu_us / 1e6, drained_s


def rtrec_refresh_s(past: Shop, new: Shop) -> float:
    from rtrec.models import SLIM

    def events(shop: Shop) -> list[tuple[int, int, float, float]]:
        return [(u, i, t / 1000, 1.0) for u, i, t in np.c_[shop.users, shop.items, shop.times_ms].tolist()]

    model, more = SLIM(min_value=0, max_value=1, nn_feature_selection=50), events(new)
    with contextlib.redirect_stderr(io.StringIO()):
        model.fit(events(past), progress_bar=False)
        return timed(lambda: model.fit(more, progress_bar=False))[1]


def beside_rtrec() -> Iterator[Row]:
    name, shop = shop_named("online-retail")
    past, new = shop[:-NEW_LINES], shop[-NEW_LINES:]
    peer_s = rtrec_refresh_s(past, new)
    with site() as here:
        tenant = here.tenant("shop", past, method="slim", settings={"neighbors": 50})
        here.grant(PLENTY_S, tenant)
        drained_s = refresh(here, tenant, new)[1]
        what = f"{name}: 1,000 new lines to a complete model, against rtrec's incremental fit"
        yield what, drained_s, peer_s, peer_s / drained_s, "at least 10"


def large_shop() -> Iterator[Row]:
    shop = generate(10_000_000 + NEW_LINES, 1_000_000, 200_000)
    for method in "slim", "auto":
        with site() as here:
            tenant = here.tenant("shop", shop[:-NEW_LINES], method=method)
            full_s = here.grant(PLENTY_S, tenant)
            first_s, drained_s = refresh(here, tenant, shop[-NEW_LINES:])
            what = f"10 million lines, `{method}`: 1,000 new lines to"
            yield f"{what} a published model, against the full build", first_s, full_s, first_s / full_s, "under 0.02"
            yield f"{what} a complete model", drained_s, full_s, drained_s / full_s, ""
            yield f"10 million lines, `{method}`: the worker's peak MiB", here.peak_worker_mib(), "", "", "under 2,048"


def slicing() -> Iterator[Row]:
    name, shop = shop_named("ta-feng")
    settings, shape = Settings.of("slim", {}), (shop.user_count, shop.item_count)
    matrix = Purchases.of(shop.users, shop.items, shop.times_ms // 1000, shape).pairs()
    bare_s = timed(lambda: fit_slim(matrix, settings.l2, settings.l1, settings.neighbors), repeats=3)[1]
    with site() as here:
        sliced_s = []
        for n in range(3):
            here.grant(PLENTY_S, tenant := here.tenant(f"shop{n}", shop, method="slim"))
            sliced_s.append(sum(s for stage, s in here.charged_s(tenant).items() if stage not in (TOGETHER, TRENDING)))
    what = f"{name}: loading, Jaccard, SLIM and publishing in slices, against `fit_slim`"
    yield what, min(sliced_s), bare_s, min(sliced_s) / bare_s, "under 1.25"


def two_workers() -> Iterator[Row]:
    name, shop = shop_named("ta-feng")
    wall_s = {}
    for workers in 1, 2:
        with site(workers) as here:
            shops = [here.tenant(f"shop{n}", shop, method="slim") for n in range(8)]
            wall_s[workers] = timed(lambda: here.grant(PLENTY_S, *shops), clock=time.perf_counter)[1]  # noqa: B023
    what = f"{name}: wall seconds for eight such shops on two workers, against one"
    yield what, wall_s[2], wall_s[1], wall_s[1] / wall_s[2], "at least 1.8"


if __name__ == "__main__":
    parts = {part.__name__: part for part in (beside_rtrec, slicing, two_workers, large_shop)}
    rows = (row for name in sys.argv[1:] or parts for row in parts[name]())
    print_table("Refreshing, in CPU-seconds", ["Work", "Ours", "Baseline", "Ratio", "Target"], rows)
