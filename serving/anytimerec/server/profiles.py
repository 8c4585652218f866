"""Live histories, in the form that the scorer takes."""

import numpy as np

from anytimerec.events.fold import owned_purchases
from anytimerec.events.lines import LINE, LineArray
from anytimerec.model.scorer import Profile
from anytimerec.store import histories
from anytimerec.store.database import Database
from anytimerec.store.tenants import Tenant
from anytimerec.training.purchases import profile_of

NOBODY = Profile(np.zeros(0, np.int32), np.zeros(0, np.uint32))


def of_user(database: Database, tenant: Tenant, user_id: str) -> Profile:
    return _profile(histories.of_user(database, tenant, user_id))


def of_buyer(database: Database, tenant_id: str, number: int) -> Profile:
    return _profile(histories.of_buyer(database, tenant_id, number))


def warm_up() -> None:
    _profile(np.zeros(0, LINE))


def _profile(lines: LineArray) -> Profile:
    return profile_of(owned_purchases(np.array([0, len(lines)]), lines)[1])
