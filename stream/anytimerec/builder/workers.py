"""Where slices run."""

import multiprocessing
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ProcessPoolExecutor
from typing import Protocol

from anytimerec.builder import process
from anytimerec.builder.slices import Job, run_slice
from anytimerec.store.ledger import Outcome

_MAX_FAILED_STARTS = 3


class Workers(Protocol):
    shares_memory: bool  # so that one slice can use the seats of idle workers, as threads

    def idle(self) -> int:
        """Count the workers that could start a slice now."""

    def submit(self, job: Job) -> Future[Outcome]:
        """Run the job at most once. If its worker dies, the future fails."""

    def abort(self, future: Future[Outcome]) -> None:
        """Make a slice that hangs fail."""

    def close(self) -> None: ...


class _Worker:
    """A pool of one, because a process that dies breaks its whole pool, and would forfeit other tenants' slices."""

    def __init__(self, prepare: Callable[[], None]) -> None:
        self.pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), process.begin, (prepare,))
        others = set(multiprocessing.active_children())
        self.task: Future[Outcome] | Future[None] = self.pool.submit(process.warm_up)
        [self.process] = set(multiprocessing.active_children()) - others
        self.tenants: deque[str] = deque(maxlen=100)

    def kill(self) -> None:
        self.process.kill()
        self.pool.shutdown()


class LocalWorkers:
    """Spawned processes. `prepare` runs first in each, to set up logging."""

    shares_memory = True

    def __init__(self, count: int, prepare: Callable[[], None]) -> None:
        self._prepare, self._failed_starts = prepare, 0
        self._workers = [_Worker(prepare) for _ in range(count)]

    def idle(self) -> int:
        for n, worker in enumerate(self._workers):
            if worker.task.done() and (worker.task.exception() or not worker.process.is_alive()):
                worker.kill()
                self._failed_starts = 0 if worker.tenants or not worker.task.exception() else self._failed_starts + 1
                if self._failed_starts > _MAX_FAILED_STARTS * len(self._workers):
                    raise RuntimeError("build workers keep dying as they start") from worker.task.exception()
                self._workers[n] = _Worker(self._prepare)
        return sum(worker.task.done() for worker in self._workers)

    def submit(self, job: Job) -> Future[Outcome]:
        """Prefer a worker that may still hold the tenant's data."""
        worker = max((w for w in self._workers if w.task.done()), key=lambda w: w.tenants.count(job.tenant_id))
        worker.tenants.append(job.tenant_id)
        worker.task = future = worker.pool.submit(run_slice, job)
        return future

    def abort(self, future: Future[Outcome]) -> None:
        for worker in self._workers:
            if worker.task is future:
                worker.kill()

    def close(self) -> None:
        for worker in self._workers:
            worker.kill()
