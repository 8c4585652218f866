"""Whose slice comes next, and how long it may be. A pure function of the ledger and the clock."""

from collections.abc import Iterable
from typing import NamedTuple

from anytimerec.store import pacing
from anytimerec.store.clock import period
from anytimerec.store.ledger import US_PER_S, Build, Grant, Spending
from anytimerec.store.tenants import Tenant

_SLICE_US = 4 * US_PER_S
_CONTENDED_SLICE_US = US_PER_S  # nobody interrupts a slice, so it is shorter while others wait
_REFRESH_SLICE_US = 300_000  # news for a complete model: publish the most affected rows soon, and the rest after
_REST_MS, _LONGEST_REST_MS = 1_000, 30_000  # between refreshes of a complete model, so that each takes in more events
_LONGEST_BACKOFF_MS = 300_000


class Candidate(NamedTuple):
    """A tenant that has work, and no slice running."""

    tenant: Tenant
    build: Build
    spending: Spending
    grant: Grant | None  # its oldest open one


class Turn(NamedTuple):
    build: Build
    cpu_us: int
    balance_us: int  # all that is left of the grant, or of the period's budget
    grant_id: str | None


def schedule(candidates: Iterable[Candidate], at_ms: int) -> list[Turn]:
    """List the slices that may start now, the most deserving first."""
    ready = [candidate for candidate in candidates if candidate.grant or _is_due(candidate, at_ms)]
    ready.sort(key=lambda candidate: (_served(candidate, at_ms), candidate.build.ended_ms))
    return [_turn(candidate, _CONTENDED_SLICE_US if len(ready) > 1 else _SLICE_US, at_ms) for candidate in ready]


def _is_due(candidate: Candidate, at_ms: int) -> bool:
    tenant, build, spending, _ = candidate
    if build.failures:
        pause_ms = min(500 << min(build.failures, 20), _LONGEST_BACKOFF_MS)
    else:
        rest_ms = min(max(_REST_MS, 20 * build.overhead_us // 1000), _LONGEST_REST_MS)
        pause_ms = 0 if any(build.pending.values()) else rest_ms
    rested = not 0 <= at_ms - build.ended_ms < pause_ms
    return rested and pacing.credit_us(tenant, build, spending, at_ms) >= pacing.worthwhile_slice_us(tenant, build)


def _served(candidate: Candidate, at_ms: int) -> float:
    """How long the tenant's budget takes to earn what it has been charged lately. A grant counts as one whole core.

    Taking the least served first shares busy workers in proportion to budget. Charges fade, so nobody waits for ever.
    """
    start_ms, end_ms = period(candidate.tenant.plan.per, at_ms)
    us_per_ms = 1000 if candidate.grant else pacing.budget_us(candidate.tenant) / (end_ms - start_ms)
    return candidate.build.recent_us_at(at_ms) / us_per_ms


def _turn(candidate: Candidate, length_us: int, at_ms: int) -> Turn:
    tenant, build, spending, grant = candidate
    if tenant.latest_version and not any(build.pending.values()):
        length_us = max(_REFRESH_SLICE_US, pacing.smallest_slice_us(tenant, build))
    else:
        length_us = max(length_us, pacing.worthwhile_slice_us(tenant, build))
    if grant:
        usable_us = balance_us = grant.left_us
    else:
        usable_us = pacing.credit_us(tenant, build, spending, at_ms)
        balance_us = pacing.balance_us(tenant, spending)
    cpu_us = usable_us if usable_us < 1.25 * length_us else length_us  # a small remainder would be of no use alone
    return Turn(build, cpu_us, balance_us, grant.id if grant else None)
