"""Shorthand for putting events into a store, and for reading its state back."""

import json
import os
from pathlib import Path

from anytimerec.builder.slices import Job, run_slice
from anytimerec.events.batch import Batch
from anytimerec.events.event import from_json
from anytimerec.store import items, ledger, tenants
from anytimerec.store.clock import now_ms
from anytimerec.store.recording import record


def dataset(name):
    """Find a real data set, or None when ANYTIMEREC_DATASETS is not set."""
    folder = os.environ.get("ANYTIMEREC_DATASETS")
    return Path(folder, name) if folder else None


def buy(user_id, *item_ids, **fields):
    return {"user_id": user_id, "items": [{"item_id": item_id} for item_id in item_ids], **fields}


def send(database, tenant, *events, at_ms=None):
    batch = Batch()
    for event in events:
        batch.add(from_json(json.dumps(event).encode()), at_ms or now_ms())
    record(database, tenant.id, batch.changes())


def popularity(database, tenant):
    return {item.item_id: item.popularity for item in items.changed_since(database, tenant.id, 0) if item.popularity}


def pairs(database, tenant):
    return tenants.get(database, tenant.id).pairs


def build(store, tenant, cpu_s=30):
    """Run one slice in this process, publish it, and return its outcome."""
    database = store.database
    running = ledger.reserve(database, ledger.build(database, tenant.id), "test", int(cpu_s * 1e6), None, now_ms())
    outcome = run_slice(Job(store, tenant.id, running.reserved_us))
    assert not outcome.error
    ledger.settle(database, running, outcome, now_ms())
    return outcome
