"""What each tenant used in each period, and what that costs. CPU is added up from the ledger in whole microseconds."""

from collections import Counter
from dataclasses import dataclass, field

from anytimerec.store import ledger, traffic
from anytimerec.store.clock import HOUR_MS, Per, period
from anytimerec.store.database import Database
from anytimerec.store.ledger import FORFEITED
from anytimerec.store.tenants import Tenant

_US_PER_HOUR = 1000 * HOUR_MS


@dataclass
class Usage:
    """One tenant in one period."""

    start_ms: int
    end_ms: int
    stages_us: Counter[str] = field(default_factory=Counter)
    forfeited_us: int = 0
    granted_us: int = 0  # the part of `cpu_us` that grants paid for
    cost: float = 0.0  # of `cpu_us`
    forfeited_cost: float = 0.0
    counts: Counter[traffic.Name] = field(default_factory=Counter)

    @property
    def cpu_us(self) -> int:
        return self.stages_us.total() + self.forfeited_us


def by_period(database: Database, tenant: Tenant, start_ms: int, end_ms: int, per: Per) -> list[Usage]:
    """Cut the range into calendar periods, and report those in which anything was used, oldest first.

    Traffic, and charges older than the previous hour, are dated at the start of their hour.
    """
    with database.snapshot():
        charges = ledger.charges(database, tenant.id, start_ms, end_ms)
        counts = traffic.between(database, tenant.id, start_ms, end_ms)
        prices = database.rows("SELECT until_ms, price FROM former_prices WHERE tenant = ? ORDER BY 1", tenant.id)
    periods: dict[int, Usage] = {}

    def holding(at_ms: int) -> Usage:
        first_ms, last_ms = period(per, at_ms)
        if first_ms not in periods:
            periods[first_ms] = Usage(max(first_ms, start_ms), min(last_ms, end_ms))
        return periods[first_ms]

    for at_ms, stage, cpu_us, granted_us in charges:
        price = next((price for until_ms, price in prices if at_ms < until_ms), tenant.plan.price_per_cpu_hour or 0)
        usage, cost = holding(at_ms), price * cpu_us / _US_PER_HOUR
        usage.granted_us += granted_us
        usage.cost += cost
        if stage == FORFEITED:
            usage.forfeited_us += cpu_us
            usage.forfeited_cost += cost
        else:
            usage.stages_us[stage] += cpu_us
    for at_ms, name, count in counts:
        holding(at_ms).counts[name] += count
    return [periods[first_ms] for first_ms in sorted(periods)]
