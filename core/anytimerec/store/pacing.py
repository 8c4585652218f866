"""How much of its budget a tenant may spend now. Pure functions of the ledger and the clock."""

from anytimerec.store.clock import period
from anytimerec.store.ledger import US_PER_S, Build, Spending
from anytimerec.store.tenants import Tenant

_HEAD_START = 0.02  # of the budget, usable as soon as a period begins
_FIRST_MODEL = 0.25  # of the budget, which a new shop may draw ahead

# Reading a shop and taking it in, on a slow machine, before any slice has measured it.
_FIXED_US, _US_PER_LINE, _US_PER_BUYER = 20_000, 0.15, 2.0


def budget_us(tenant: Tenant) -> int:
    return round(tenant.plan.cpu_seconds * US_PER_S)


def credit_us(tenant: Tenant, build: Build, spending: Spending, at_ms: int) -> int:
    """The budget is released evenly over its period. What is not spent adds up until the period ends."""
    start_ms, end_ms = period(tenant.plan.per, at_ms)
    budget = budget_us(tenant)
    released = budget * ((at_ms - start_ms) / (end_ms - start_ms) + _HEAD_START)
    if sum(build.totals_us.values()) < _FIRST_MODEL * budget:
        released += max(_FIRST_MODEL * budget, worthwhile_slice_us(tenant, build) * (not tenant.latest_version))
    return int(min(released, budget)) - spending.from_budget_us


def cold_start_us(tenant: Tenant) -> int:
    """What a worker that does not hold the shop needs before it can do useful work."""
    return int(_FIXED_US + _US_PER_LINE * tenant.lines + _US_PER_BUYER * tenant.buyers)


def smallest_slice_us(tenant: Tenant, build: Build) -> int:
    """Less than this could be used up before there is anything to publish."""
    return max(int(1.5 * build.overhead_us), _FIXED_US) if build.overhead_us else cold_start_us(tenant)


def worthwhile_slice_us(tenant: Tenant, build: Build) -> int:
    """Credit adds up to this before a slice starts, so that most of it goes on the model."""
    smallest = smallest_slice_us(tenant, build)
    return max(smallest, min(4 * smallest, budget_us(tenant) // 2))
