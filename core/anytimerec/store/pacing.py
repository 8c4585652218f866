"""How much of its budget a tenant may spend now. Pure functions of the ledger and the clock."""

from anytimerec.store.clock import period
from anytimerec.store.ledger import US_PER_S, Build, Spending
from anytimerec.store.tenants import Tenant

_HEAD_START = 0.02  # of the budget, usable as soon as a period begins
_FIRST_HEAD_START = 0.25  # in the first period in which a shop is charged

# Reading a shop and taking it in, on a slow machine, before any slice has measured it.
_FIXED_US, _US_PER_LINE, _US_PER_BUYER = 20_000, 0.15, 2.0


def budget_us(tenant: Tenant) -> int:
    return round(tenant.plan.cpu_seconds * US_PER_S)


def balance_us(tenant: Tenant, spending: Spending) -> int:
    return max(0, budget_us(tenant) - spending.from_budget_us)


def credit_us(tenant: Tenant, build: Build, spending: Spending, at_ms: int) -> int:
    """A head start is released at once, and the rest evenly over the period. Unspent credit adds up."""
    start_ms, end_ms = period(tenant.plan.per, at_ms)
    budget, is_first_period = budget_us(tenant), sum(build.totals_us.values()) <= spending.cpu_us
    ahead = budget * (_FIRST_HEAD_START if is_first_period else _HEAD_START)
    if not tenant.latest_version:
        ahead = max(ahead, worthwhile_slice_us(tenant, build))
    released = ahead + (budget * (1 + _HEAD_START) - ahead) * (at_ms - start_ms) / (end_ms - start_ms)
    return int(min(released, budget)) - spending.from_budget_us


def cold_start_us(tenant: Tenant) -> int:
    """What a worker that does not hold the shop needs before it can do useful work."""
    return int(_FIXED_US + _US_PER_LINE * tenant.lines + _US_PER_BUYER * tenant.buyers)


def smallest_slice_us(tenant: Tenant, build: Build) -> int:
    """Less than this could be used up before there is anything to publish."""
    if not build.overhead_us:
        return cold_start_us(tenant)
    smallest, budget = int(1.5 * build.overhead_us), budget_us(tenant)
    # A slice that got nowhere doubles the guess. Until one has failed with the whole budget, that is worth a try.
    return max(min(smallest, budget) if build.overhead_us < 2 * budget else smallest, _FIXED_US)


def worthwhile_slice_us(tenant: Tenant, build: Build) -> int:
    """Credit adds up to this before a slice starts, so that most of it goes on the model."""
    smallest = smallest_slice_us(tenant, build)
    return max(smallest, min(4 * smallest, budget_us(tenant) // 2))
