"""One slice, as a worker runs it: load, advance the model, write it. The worker meters its own CPU for all three."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import msgspec
import numpy as np
import structlog

from anytimerec.builder.shops import OutOfCpuError, Shop, Shops
from anytimerec.model import format as model_format
from anytimerec.model.format import CorruptModelError, NewerModelError
from anytimerec.model.model import Model
from anytimerec.model.settings import Settings
from anytimerec.store import histories, ledger, pacing, tenants, versions
from anytimerec.store.clock import now_ms
from anytimerec.store.errors import NotFoundError, UnavailableError
from anytimerec.store.ledger import US_PER_S, Outcome
from anytimerec.store.store import Store
from anytimerec.store.tenants import Tenant
from anytimerec.store.versions import Version
from anytimerec.training.advance import Meter, advance, restart
from anytimerec.training.allowance import Allowance
from anytimerec.training.methods import service_ladder

log = structlog.get_logger()

# Generous costs of publishing. A virtual machine can take ten times longer to fill memory that it has never used.
_PUBLISH_S, _PUBLISH_S_PER_BYTE, _PUBLISH_SHARE = 0.004, 4e-9, 0.04

_shops = Shops()


class Job(NamedTuple):
    store: Store
    tenant_id: str
    cpu_us: int
    threads: int = 1


def run_slice(job: Job) -> Outcome:
    """A failure is an outcome too, since the CPU that it used must be charged."""
    meter = Meter()
    try:
        outcome = _run(job._replace(store=_opened(job.store)), meter)
    except OutOfCpuError:
        outcome = Outcome({}, overhead_us=2 * job.cpu_us)
    except Exception as error:
        log.exception("slice failed", tenant_id=job.tenant_id)
        # Any of the tenant's keys can read this, so hosts and paths are left to the log.
        cause = (
            str(error).partition(":")[0]
            if isinstance(error, UnavailableError | NewerModelError)
            else type(error).__name__
        )
        outcome = Outcome({}, error=f"{cause}: the builder's log has more")
    return outcome._replace(cpu_us={stage: round(cpu_s * US_PER_S) for stage, cpu_s in meter.cpu_s.items()})


@functools.lru_cache(maxsize=1)
def _opened(store: Store) -> Store:
    """Each job brings an equal copy of the store. Keep the first, and its connections."""
    return store


def _run(job: Job, meter: Meter) -> Outcome:
    database, allowance = job.store.database, Allowance.of(job.cpu_us / US_PER_S, job.threads)

    # 1. Read the data and the latest model as of one moment.
    with meter.charging("load"), database.snapshot():
        tenant, shop = tenants.get(database, job.tenant_id), _shops.get(job.store, job.tenant_id)
        if not shop.is_loaded and job.cpu_us < (needed_us := pacing.cold_start_us(tenant)) // 2:
            return Outcome({}, overhead_us=needed_us)  # the slice was sized for a worker that holds the shop
        purchases = shop.purchases(database, tenant, allowance.share(0.7))
        settings = Settings.of(tenant.plan.method, tenant.plan.settings)
        ladder = service_ladder(settings.method)
        latest, previous = _latest_sound(job.store, tenant, shop, settings)
        if previous.settings != settings:
            latest, previous = None, restart(previous, settings, ladder)
        seen = previous.notes.get("change", 0)
        changed = histories.changed_since(database, tenant.id, seen) if seen else np.zeros(0, np.int64)

    # 2. Build, holding back enough to publish.
    has_news, held_s = tenant.change > seen, _publishing_cost(previous, allowance.left_s)
    progress = advance(previous, purchases, ladder, allowance, changed if has_news else None, meter, held_s)
    if not (has_news or progress.work_s or progress.complete):  # the next piece of work needs a longer slice
        return Outcome({}, overhead_us=2 * job.cpu_us)

    # 3. Write the file. The builder publishes it when it settles.
    with meter.charging("publish"):
        progress.model.notes["change"] = tenant.change
        name = versions.new_file_name(tenant.id, now_ms())
        files = shop.loader.save(name, progress.model, latest, progress.complete)
    summary = {
        "method": settings.method,
        "settings": msgspec.to_builtins(settings),
        "change": tenant.change,
        "lines": tenant.lines,
        "complete": progress.complete,
        "total_cpu_seconds": sum(ledger.build(database, tenant.id).totals_us.values()) / US_PER_S + meter.total_s,
        **progress.model.notes.get("summary", {}),
    }
    version = Version(0, 0, *files, round(meter.total_s * US_PER_S), 0, summary)
    one_off_s = meter.cpu_s["publish"] * progress.complete  # the next refresh need not write a base again
    overhead_us = round((meter.total_s - progress.work_s - one_off_s) * US_PER_S)
    return Outcome({}, overhead_us=overhead_us, built_change=tenant.change, pending=progress.pending, version=version)


def _publishing_cost(previous: Model, slice_s: float) -> Callable[[Model], float]:
    """New bytes count in full. A short slice changes too little to call for a new base file, so old ones are capped."""
    old_bytes = model_format.size_bytes(previous)
    fixed_s = _PUBLISH_S + _PUBLISH_SHARE * slice_s + min(_PUBLISH_S_PER_BYTE * old_bytes, slice_s / 4)
    return lambda model: fixed_s + _PUBLISH_S_PER_BYTE * max(model_format.size_bytes(model) - old_bytes, 0)


def _latest_sound(store: Store, tenant: Tenant, shop: Shop, settings: Settings) -> tuple[Version | None, Model]:
    """Find the model to build on. Each version knows what data it has seen, so an older one only means more work."""
    for version in versions.every(store.database, tenant.id):
        try:
            return version, shop.loader.load(version)
        except (CorruptModelError, NotFoundError) as error:
            log.warning("skipping a damaged model", tenant=tenant.name, version=version.version, error=str(error))
    return None, Model(settings)
