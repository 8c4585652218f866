"""Copies of stored state that requests keep fresh themselves, so that an idle tenant costs no polling."""

import math
import threading
from time import monotonic

from anytimerec.store.errors import UnavailableError

FRESH_S = 0.1  # after this, one request rereads the state while the others go on with the copy
STALE_S = 0.7  # after this, they wait for it


class Copy:
    """While the database is down, the last copy serves."""

    def __init__(self) -> None:
        self._read_s = -math.inf  # when the last successful read began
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

    def _read(self) -> None:
        raise NotImplementedError

    def _catch_up(self, to_s: float, wait: bool) -> None:
        if not self._reading.acquire(wait):
            return
        try:
            if self._read_s <= to_s:
                started_s = monotonic()
                self._read()
                self._read_s = started_s
        except UnavailableError:
            if not self.is_loaded:
                raise
        finally:
            self._reading.release()
