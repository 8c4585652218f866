"""Keep one tenant's flood from delaying the others.

gRPC hands calls over in order of arrival, and refusing one costs nearly as much as answering it. So refusals alone
would leave a small shop queueing behind the flood. Holding the flood's calls back does work: their threads sleep,
their client waits, and the worker has time to spare when the small shop's call comes.
"""

import math
import threading
import time
from collections.abc import Callable
from typing import TypeVar

from anytimerec.server.connections import working_s
from anytimerec.server.errors import ExhaustedError
from anytimerec.server.relay import step_aside

_Result = TypeVar("_Result")

THREADS = 320
MAX_WAITING = 128  # of one tenant's queries, and again of its writes, so that there are threads left for the others

_COMPANY_S = 10  # a tenant counts as active for this long after a call
_TRANSPORT_S = 0.00025  # the CPU that a held call takes outside its handler, its change of threads included
_BURST_S = 0.02  # of unused time that a tenant can save up
_SAMPLE_CPU_S = 0.04
_LARGEST_STRETCH = 8
_EASING = 0.95


class Crowd:
    """Knows whether a tenant has the worker to itself."""

    def __init__(self, share: float) -> None:
        self.share = share
        self._latest = ""
        self._shared_until_s = -math.inf

    def meets(self, tenant: str, now_s: float) -> bool:
        """Note a call, and say whether another tenant has called lately."""
        if tenant != self._latest:
            if self._latest and self.share < 1:
                self._shared_until_s = now_s + _COMPANY_S
            self._latest = tenant
        return now_s < self._shared_until_s


class Stretch:
    """How much longer work takes than its CPU time, as it does on a busy host or under a container's CPU limit.

    It shows only while the worker is saturated, which holding calls back then prevents. So it falls slowly.
    """

    def __init__(self) -> None:
        self.factor = 1.0
        self._cpu_s = self._taken_s = 0.0

    def observe(self, cpu_s: float, taken_s: float) -> None:
        self._cpu_s, self._taken_s = self._cpu_s + cpu_s, self._taken_s + taken_s
        if self._cpu_s > _SAMPLE_CPU_S:
            self.factor = min(max(self._taken_s / self._cpu_s, self.factor * _EASING, 1), _LARGEST_STRETCH)
            self._cpu_s = self._taken_s = 0.0


class Lane:
    """In company, a tenant's calls are spaced so that they take only its share of the worker's time."""

    def __init__(self, crowd: Crowd, tenant: str, blocks: bool = False) -> None:
        """Calls that `blocks` can wait long for the database, so they are counted even when the tenant is alone."""
        self._crowd, self._tenant, self._blocks = crowd, tenant, blocks
        self._lock = threading.Lock()
        self._calls = 0  # waiting or running
        self._free_s = 0.0  # when the next call may start
        self._spacing_s = 0.0  # what the last call cost, and so the guess for the next
        self._stretch = Stretch()

    def run(self, work: Callable[[], _Result]) -> _Result:
        in_company = self._crowd.meets(self._tenant, now_s := time.monotonic())
        if not (in_company or self._blocks):
            return work()
        with self._lock:
            if self._calls >= MAX_WAITING:
                raise ExhaustedError(f"the tenant's calls in progress are over the limit of {MAX_WAITING}")
            start_s, guess_s = max(self._free_s, now_s - _BURST_S), self._spacing_s
            self._calls, self._free_s = self._calls + 1, start_s + guess_s
        if start_s > now_s:
            step_aside()
            time.sleep(start_s - now_s)
        started_s, started_cpu_s = working_s(), time.thread_time()
        try:
            return work()
        finally:
            cpu_s, taken_s = time.thread_time() - started_cpu_s, working_s() - started_s
            with self._lock:
                self._stretch.observe(cpu_s, taken_s)
                spacing_s = (cpu_s + _TRANSPORT_S) * self._stretch.factor / self._crowd.share * in_company
                self._calls, self._spacing_s = self._calls - 1, spacing_s
                self._free_s += spacing_s - guess_s


class RateLimit:
    """A token bucket that holds one second's requests. The workers on a host each allow an equal part."""

    def __init__(self, workers: int) -> None:
        self._workers = workers
        self._tokens, self._filled_s = math.inf, 0.0
        self._lock = threading.Lock()

    def take(self, per_second: float) -> None:
        rate, now_s = per_second / self._workers, time.monotonic()
        with self._lock:
            self._tokens = min(self._tokens + (now_s - self._filled_s) * rate, max(rate, 1))
            self._filled_s = now_s
            if self._tokens < 1 or not rate:
                raise ExhaustedError(f"the tenant's rate limit of {per_second:g} requests per second is reached")
            self._tokens -= 1
