"""Slices on dask.distributed.

A worker meters the CPU of its whole process, so only workers with one thread are used. Dask would run a task again
when its worker dies, which would spend one reservation twice, so each slice is tied to one worker process.
"""

import functools
import os
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from importlib.metadata import version
from typing import Any

import distributed
import structlog

from anytimerec.builder import process
from anytimerec.builder.slices import Job, run_slice
from anytimerec.store.errors import UnavailableError
from anytimerec.store.ledger import Outcome

log = structlog.get_logger()
dask: Any = distributed  # its annotations do not tell the blocking calls from the asynchronous ones

_POLL_S = 1
_TIMEOUT_S = 10


class _Seat:
    """One worker process, and what this builder last asked of it."""

    def __init__(self, client: Any, address: str, prepare: Callable[[], None]) -> None:
        self._client, self.address = client, address
        self.tenants: deque[str] = deque(maxlen=100)
        self.hangs = False
        self.warming = self.run(_warm_up, version("anytimerec"), prepare)

    @property
    def is_idle(self) -> bool:
        return self.task.done() and not self.task.exception()

    def run(self, function: Callable[..., Any], *arguments: object) -> Future[Any]:
        task: Future[Any] = Future()
        self.task = task
        try:
            # Dask cancels a task when the last reference to its future goes.
            self._remote = self._client.submit(function, *arguments, workers=[self.address], pure=False)
            self._remote.add_done_callback(functools.partial(_relay, task))
        except Exception as error:
            task.set_exception(error)
        return task

    def fail(self, reason: str) -> None:
        with suppress(InvalidStateError):
            self.task.set_exception(UnavailableError(reason))

    def end_process(self) -> None:
        """Its nanny, or whatever else watches over it, starts another."""
        with suppress(OSError):
            self._client.run(os._exit, 1, workers=[self.address], on_error="ignore", callback_timeout=_TIMEOUT_S)


class DaskWorkers:
    """The workers of the scheduler at `address`, as they come and go. `prepare` runs first in each."""

    shares_memory = False

    def __init__(self, address: str, prepare: Callable[[], None]) -> None:
        self._address, self._prepare = address, prepare
        self._seats: list[_Seat] = []
        self._closing = threading.Event()
        self._watcher = threading.Thread(target=self._watch, daemon=True)  # a slow scheduler must not stop heartbeats
        self._watcher.start()

    def idle(self) -> int:
        return sum(seat.is_idle for seat in self._seats)

    def submit(self, job: Job) -> Future[Outcome]:
        """Prefer a worker that may still hold the tenant's data."""
        idle = [seat for seat in self._seats if seat.is_idle]
        if not idle:
            raise UnavailableError("the Dask worker has just left")
        seat = max(idle, key=lambda seat: seat.tenants.count(job.tenant_id))
        seat.tenants.append(job.tenant_id)
        return seat.run(_run_once, seat.warming.result(), job)

    def abort(self, future: Future[Outcome]) -> None:
        for seat in self._seats:
            if seat.task is future:
                seat.hangs = True

    def close(self) -> None:
        self._closing.set()
        self._watcher.join(_TIMEOUT_S)

    def _watch(self) -> None:
        while not self._closing.is_set():
            try:
                with dask.Client(self._address, timeout=_TIMEOUT_S, set_as_default=False) as client:
                    self._follow(client)
            except Exception as error:
                log.warning("waiting for the Dask scheduler", address=self._address, error=repr(error))
            for seat in self._seats:
                seat.fail("the Dask scheduler was lost")
            self._seats = []
            self._closing.wait(_POLL_S)

    def _follow(self, client: Any) -> None:
        refused: set[str] = set()
        while not self._closing.is_set():
            threads = client.nthreads(callback_timeout=_TIMEOUT_S)
            for address in {address for address, count in threads.items() if count != 1} - refused:
                log.error("a Dask worker is left unused: start it with --nthreads 1", worker=address)
                refused.add(address)
            refused &= threads.keys()
            staying = [seat for seat in self._seats if self._keeps(seat, threads, refused)]
            new = threads.keys() - refused - {seat.address for seat in staying}
            self._seats = staying + [_Seat(client, address, self._prepare) for address in new]
            self._closing.wait(_POLL_S)

    def _keeps(self, seat: _Seat, threads: dict[str, int], refused: set[str]) -> bool:
        if seat.hangs:
            seat.end_process()
        if seat.hangs or seat.address not in threads:
            seat.fail("the Dask worker has gone")
        elif seat.warming.done() and isinstance(error := seat.warming.exception(), ImportError):
            log.error("a Dask worker is left unused: it cannot run slices", worker=seat.address, error=str(error))
            refused.add(seat.address)
        elif seat.warming.done() and (error := seat.warming.exception()):
            log.error("a Dask worker failed to warm up", worker=seat.address, error=repr(error))
        return not (seat.task.done() and seat.task.exception())


def _relay(task: Future[Any], remote: Any) -> None:
    with suppress(InvalidStateError):
        try:
            task.set_result(remote.result(_TIMEOUT_S))
        except Exception as error:
            task.set_exception(error)


def _warm_up(release: str, prepare: Callable[[], None]) -> str:
    """Runs on a worker, and names its process."""
    if version("anytimerec") != release:
        raise ImportError(f"it has anytimerec {version('anytimerec')}, and the builder has {release}")
    prepare()
    _rehearse_once()
    return str(dask.get_worker().id)


_rehearse_once = functools.cache(process.warm_up)


def _run_once(worker_id: str, job: Job) -> Outcome:
    if dask.get_worker().id != worker_id:
        raise UnavailableError("another Dask worker has taken the address of the one that had the slice")
    return run_slice(job)
