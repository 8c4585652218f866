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

from anytimerec.server.errors import ExhaustedError

_Result = TypeVar("_Result")

THREADS = 320
MAX_WAITING = 128  # of one tenant's queries, and again of its writes, so that threads are left for the others

_COMPANY_S = 30  # a tenant counts as active for this long after a call
_TRANSPORT_S = 0.0002  # the CPU that a call takes outside its handler
_BURST_S = 0.02  # of unused time that a tenant can save up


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


class Lane:
    """In company, a tenant's calls run one at a time, spaced so that they take only its share of the worker."""

    def __init__(self, crowd: Crowd, tenant: str) -> None:
        self._crowd, self._tenant = crowd, tenant
        self._turn = threading.Lock()
        self._waiting: list[None] = []  # a counter that needs no lock
        self._free_s = 0.0

    def run(self, work: Callable[[], _Result], calls: int = 1) -> _Result:
        if not self._crowd.meets(self._tenant, time.monotonic()):
            return work()
        if len(self._waiting) >= MAX_WAITING:
            raise ExhaustedError(f"the tenant's calls in progress are over the limit of {MAX_WAITING}")
        self._waiting.append(None)
        with self._turn:
            if (early_s := self._free_s - time.monotonic()) > 0:
                time.sleep(early_s)
            started_s, started_cpu_s = time.monotonic(), time.thread_time()
            try:
                return work()
            finally:
                cost_s = time.thread_time() - started_cpu_s + calls * _TRANSPORT_S
                self._free_s = max(self._free_s, started_s - _BURST_S) + cost_s / self._crowd.share
                self._waiting.pop()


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
