"""Copies of stored state that requests keep fresh themselves, so that an idle tenant costs no polling."""

import math
import threading
from abc import ABC, abstractmethod
from time import monotonic

from anytimerec.server.relay import step_aside
from anytimerec.store.errors import UnavailableError

FRESH_S = 0.1  # after this, one request rereads the state while the others go on with the copy
STALE_S = 0.7  # after this, they wait for it
_HUNG_S = 2  # but not for a read that has taken this long, which the database may never answer


class Copy(ABC):
    """While the database is down, the last copy serves."""

    def __init__(self) -> None:
        self._read_s = -math.inf  # when the last successful read began
        self._began_s = -math.inf
        self._reading = threading.Lock()

    @property
    def is_loaded(self) -> bool:
        return self._read_s > -math.inf

    def keep_fresh(self) -> None:
        now_s = monotonic()
        if (age_s := now_s - self._read_s) > FRESH_S:
            self._catch_up(now_s - FRESH_S, wait=age_s > STALE_S)

    def refresh(self) -> None:
        """Take in everything that was committed before this call."""
        self._catch_up(monotonic(), wait=True)

    @abstractmethod
    def _read(self) -> None: ...

    def _catch_up(self, to_s: float, wait: bool) -> None:
        if not (self._reading.acquire(blocking=False) or (wait and self._await_reader())):
            return
        try:
            if self._read_s <= to_s:
                self._began_s = monotonic()
                self._read()
                self._read_s = self._began_s
        except UnavailableError:
            if not self.is_loaded:
                raise
        finally:
            self._reading.release()

    def _await_reader(self) -> bool:
        step_aside()
        return self._reading.acquire(timeout=max(0, self._began_s + _HUNG_S - monotonic()) if self.is_loaded else -1)
