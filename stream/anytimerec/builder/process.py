"""How a worker process begins. This module loads no numerical library, so that it can still configure them."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable

SINGLE_THREADED = dict.fromkeys(
    ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS", "NUMBA_NUM_THREADS"], "1"
)


def begin(prepare: Callable[[], None]) -> None:
    os.environ.update(SINGLE_THREADED)
    for stop in signal.SIGINT, signal.SIGTERM:  # sent to the whole group, they must not cut a slice short
        signal.signal(stop, signal.SIG_IGN)
    os.nice(5)  # queries and events come first
    end_with_parent()
    prepare()


def end_with_parent() -> None:
    """Leave no orphan, even if the parent is killed outright."""

    def watch(parent: multiprocessing.process.BaseProcess) -> None:
        parent.join()
        os._exit(1)

    threading.Thread(target=watch, args=[multiprocessing.parent_process()], daemon=True).start()


def warm_up() -> None:
    """Compile or load the kernels before a tenant has to wait for them."""
    from anytimerec.builder.rehearsal import rehearse

    rehearse()
