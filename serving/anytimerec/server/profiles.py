"""Live histories, in the form that the scorer takes."""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from anytimerec.events.fold import Ints, Runs, owned_purchases
from anytimerec.events.lines import LINE, LineArray
from anytimerec.jit import kernel
from anytimerec.model.history import Profile
from anytimerec.model.ranking import Items
from anytimerec.store import histories
from anytimerec.store.database import Database
from anytimerec.store.tenants import Tenant

NOBODY = Profile(np.zeros(0, np.int32), np.zeros(0, np.uint32))


def of_user(database: Database, tenant: Tenant, user_id: str) -> Profile:
    return _profile(histories.of_user(database, tenant, user_id))


def of_users(database: Database, tenant: Tenant, user_ids: list[str]) -> dict[str, Profile]:
    bounds, items, times_s = _owned(*Runs.unpack(histories.of_users(database, tenant, user_ids)))
    spans = zip(user_ids, pairwise(bounds.tolist()), strict=True)
    return {user_id: Profile(items[start:end], times_s[start:end]) for user_id, (start, end) in spans}


def of_buyer(database: Database, tenant_id: str, number: int) -> Profile:
    return _profile(histories.of_buyer(database, tenant_id, number))


def warm_up() -> None:
    _profile(np.zeros(0, LINE))


def _profile(lines: LineArray) -> Profile:
    _, items, times_s = _owned(np.array((0, len(lines))), lines)
    return Profile(items, times_s)


@kernel
def _owned(bounds: Ints, lines: LineArray) -> tuple[Ints, Items, NDArray[np.uint32]]:
    bounds, owned = owned_purchases(bounds, lines)
    items, times_s = np.empty(len(owned), np.int32), np.empty(len(owned), np.uint32)
    for n in range(len(owned)):
        items[n], times_s[n] = owned[n]["item"], min(owned[n]["time_ms"] // 1000, 2**32 - 1)
    return bounds, items, times_s
