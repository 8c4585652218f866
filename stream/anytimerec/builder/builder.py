"""The builder's loop: settle the slices that ended, and start those that the scheduler chooses."""

import secrets
import threading
import time
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress
from typing import NamedTuple

import structlog

from anytimerec.builder.scheduler import Candidate, Turn, schedule
from anytimerec.builder.slices import Job
from anytimerec.builder.workers import Workers
from anytimerec.store import builders, ledger, tenants, versions
from anytimerec.store.clock import MINUTE_MS, now_ms
from anytimerec.store.errors import ConflictError, NotFoundError, UnavailableError
from anytimerec.store.ledger import US_PER_S, Build, Outcome
from anytimerec.store.store import Store

log = structlog.get_logger()

_POLL_S = 0.2
_SCHEDULING_SHARE = 0.03  # of a core, however many tenants wait for their budgets
_HEARTBEAT_MS = 2_000
_OVERDRAFT_US = 40_000  # what a tenant can be charged beyond its balance; the rest of an overrun is the operator's


class _Running(NamedTuple):
    build: Build
    turn: Turn

    def hangs(self, at_ms: int) -> bool:
        return at_ms - self.build.started_ms > 2 * MINUTE_MS + 20 * self.turn.cpu_us // 1000


class Builder:
    """Serves every tenant, or with `only_grant` spends that one grant and nothing else."""

    def __init__(self, store: Store, workers: Workers, only_grant: str | None = None) -> None:
        self._store, self._workers, self._only_grant = store, workers, only_grant
        self._id = secrets.token_hex(8)
        self._running: dict[Future[Outcome], _Running] = {}
        self._turns: list[Turn] = []
        self._scheduled_ms = self._rest_ms = self._heartbeat_ms = 0

    def run(self, stop: threading.Event, pulse: Callable[[], None]) -> None:
        """Build until `stop` is set, then let the running slices publish. `pulse` says that the builder can work."""
        try:
            while not stop.is_set() or self._running:
                try:
                    self._step(starting=not stop.is_set())
                    if self._running or self._workers.idle():
                        pulse()
                except UnavailableError as error:
                    log.warning("builder is waiting for the store", error=str(error))
                    if stop.wait(1):
                        return
            with suppress(UnavailableError):
                builders.leave(self._store.database, self._id)
        finally:
            self._workers.close()

    def _step(self, starting: bool) -> None:
        at_ms = now_ms()
        if abs(at_ms - self._heartbeat_ms) >= _HEARTBEAT_MS:
            builders.beat(self._store.database, self._id, self._only_grant, at_ms)
            self._heartbeat_ms = at_ms
        for future, running in list(self._running.items()):
            if future.done():
                self._finish(running, future)
                del self._running[future]
            elif running.hangs(at_ms):
                self._workers.abort(future)
        if starting and self._workers.idle():
            self._start_slices(now_ms())
        if self._running:
            wait(self._running, _POLL_S, FIRST_COMPLETED)
        else:
            time.sleep(_POLL_S)

    def _start_slices(self, at_ms: int) -> None:
        if abs(at_ms - self._scheduled_ms) >= max(self._rest_ms, 1000 * _POLL_S * bool(self._turns)):
            started_s = time.thread_time()
            self._turns, self._scheduled_ms = schedule(self._candidates(at_ms), at_ms)[::-1], at_ms
            self._rest_ms = round(1000 * (time.thread_time() - started_s) / _SCHEDULING_SHARE)
        while self._turns and (idle := self._workers.idle()):
            turn = self._turns.pop()
            threads = idle if self._workers.shares_memory and not self._turns else 1
            with suppress(ConflictError):
                # The slice is dated when its balance was read, so that it is charged to that balance's period.
                build = ledger.reserve(
                    self._store.database, turn.build, self._id, turn.cpu_us, turn.grant_id, self._scheduled_ms
                )
                future = self._workers.submit(Job(self._store, build.tenant, turn.cpu_us, threads))
                self._running[future] = _Running(build, turn)

    def _candidates(self, at_ms: int) -> list[Candidate]:
        database = self._store.database
        with database.snapshot():
            builds = {build.tenant: build for build in ledger.unfinished(database)}
            grants = [grant for grant in ledger.grants(database) if self._only_grant in (None, grant.id)]
            oldest = {grant.tenant: grant for grant in reversed(grants)}
            waiting = [t for t, build in builds.items() if not build.builder and (t in oldest or not self._only_grant)]
            candidates = [
                Candidate(tenant, builds[tenant.id], ledger.spending(database, tenant, at_ms), oldest.get(tenant.id))
                for tenant in tenants.among(database, waiting)
            ]
            alive = builders.alive(database, at_ms)
        for grant in grants:
            if grant.tenant not in builds:
                ledger.close_grant(database, grant.id, at_ms)
        ours = {running.build.tenant for running in self._running.values()}
        for build in builds.values():
            if build.builder == self._id and build.tenant not in ours:
                self._settle(build, Outcome({}, error="the slice could not be started"))
            elif build.builder not in (None, self._id, *alive):
                self._settle(build, ledger.forfeit(build, "the builder stopped during a slice"))
        return candidates

    def _finish(self, running: _Running, future: Future[Outcome]) -> None:
        if error := future.exception():
            outcome = ledger.forfeit(running.build, f"the build worker died or hung ({type(error).__name__})")
        else:
            outcome = _capped(future.result(), running.turn.balance_us + _OVERDRAFT_US)
        self._settle(running.build, outcome)

    def _settle(self, build: Build, outcome: Outcome) -> None:
        try:
            tenant = ledger.settle(self._store.database, build, outcome, now_ms())
        except ConflictError:
            log.warning("slice discarded: another builder settled it", tenant_id=build.tenant)
            return
        except NotFoundError:
            versions.delete_files(self._store, build.tenant)
            return
        facts = {"tenant": tenant.name, "cpu_seconds": outcome.total_us / US_PER_S}
        if outcome.error:
            log.error("slice failed", **facts, error=outcome.error)
        elif outcome.version:
            log.info("model published", **facts, version=tenant.latest_version, pending=outcome.pending)
            with suppress(UnavailableError, NotFoundError):  # the next publication tries again
                versions.prune(self._store, tenant.id, now_ms())


def _capped(outcome: Outcome, most_us: int) -> Outcome:
    used_us = outcome.total_us
    if used_us <= most_us:
        return outcome
    log.warning("slice overran its tenant's balance", unbilled_cpu_seconds=(used_us - most_us) / US_PER_S)
    return outcome._replace(cpu_us={stage: us * most_us // used_us for stage, us in outcome.cpu_us.items()})
