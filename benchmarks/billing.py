"""Whether the ledger can be billed: charges against grants, and against the CPU that the system measured."""

import time
from collections.abc import Iterator

from anytimerec.evaluation.synthetic import generate
from anytimerec.model.model import JACCARD
from anytimerec.model.settings import METHODS
from anytimerec.store import versions
from anytimerec.store.models import Loader
from benchmarks.building import Site, shop_named, site
from benchmarks.harness import print_table

GRANTS_S = 0.3, 0.3, 0.5, 1, 2, 3


def measured_s(here: Site) -> float:
    return sum(sum(worker.cpu_times()[:2]) for worker in here.workers())


def grants(name: str) -> Iterator[tuple[object, ...]]:
    name, shop = shop_named(name)
    with site() as here:
        for method in METHODS:
            here.grant(10, here.tenant(f"{method}-warm-up", generate(), method=method))  # loads the method's kernels
            tenant, before_s = here.tenant(method, shop, method=method), measured_s(here)
            charged_s = [here.grant(grant_s, tenant) for grant_s in GRANTS_S]
            time.sleep(0.1)
            excess_ms = max(1000 * (charge - grant) for charge, grant in zip(charged_s, GRANTS_S, strict=True))
            system_s = measured_s(here) - before_s
            yield name, method, sum(charged_s), system_s, sum(charged_s) / system_s, excess_ms


def one_second() -> Iterator[tuple[object, ...]]:
    with site() as here:
        tenant = here.tenant("shop", generate(1_500_000, 150_000, 30_000))
        charged_s = here.grant(1, tenant)
        model = Loader(here.store.files).load(versions.every(here.database, tenant.id)[0])
        yield charged_s, int(model.table(JACCARD).built(model.item_count).sum()), model.item_count


if __name__ == "__main__":
    header = ["Data", "Method", "Charged", "Measured", "Ratio (0.95 to 1.05)", "Most over a grant, ms (at most 50)"]
    print_table(f"Grants of {', '.join(map(str, GRANTS_S))} CPU-seconds in a row", header, grants("ta-feng"))
    print_table("One CPU-second on 1.5 million lines", ["Charged", "Items with neighbors", "Items"], one_second())
