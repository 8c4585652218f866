"""CPU clocks that stand still while Numba compiles or loads a kernel, since that is the operator's cost."""

import threading
import time

from numba.core import event


class _Thread(threading.local):
    depth = 0
    started_s = 0.0
    compiling_s = 0.0


class _Compiling(event.Listener):
    def __init__(self) -> None:
        self.total_s = 0.0
        self.thread = _Thread()
        self._lock = threading.Lock()

    def on_start(self, _: object) -> None:
        if not self.thread.depth:  # the compiler's lock is re-entrant
            self.thread.started_s = time.thread_time()
        self.thread.depth += 1

    def on_end(self, _: object) -> None:
        self.thread.depth -= 1
        if not self.thread.depth:
            spent_s = time.thread_time() - self.thread.started_s
            self.thread.compiling_s += spent_s
            with self._lock:
                self.total_s += spent_s


_compiling = _Compiling()
event.register("numba:compiler_lock", _compiling)  # type: ignore[no-untyped-call]


def process_s() -> float:
    """CPU used by every thread of this process, native ones included."""
    return time.process_time() - _compiling.total_s


def thread_s() -> float:
    return time.thread_time() - _compiling.thread.compiling_s
