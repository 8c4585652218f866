"""Drive a gRPC server from this process, and run the server that does nothing: `python -m benchmarks.load PORT`."""

import itertools
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import grpc
import numpy as np
import psutil
from numpy.typing import NDArray

SERVICE = "anytimerec.v1.Recommender"
CALLERS = 16

Call = Callable[[], bytes]


@contextmanager
def on_cores(cores: set[int]) -> Iterator[None]:
    """Processes that start meanwhile stay on these cores. Linux only."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cores)
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


def caller(port: int, rpc: str, payloads: Sequence[bytes]) -> Call:
    """Each call sends the next payload, on a connection of its own making, and raises unless it succeeds."""
    channel = grpc.insecure_channel(f"127.0.0.1:{port}", [("grpc.use_local_subchannel_pool", 1)])
    grpc.channel_ready_future(channel).result(60)
    method, following = channel.unary_unary(f"/{SERVICE}/{rpc}"), itertools.cycle(payloads).__next__
    return lambda: method(following())


def saturate(call: Call, is_over: Callable[[], bool], callers: int = CALLERS) -> int:
    """Keep `callers` calls in flight, and count those answered."""

    def keep_calling(_: int) -> int:
        count = 0
        while not is_over():
            call()
            count += 1
        return count

    with ThreadPoolExecutor(callers) as pool:
        return sum(pool.map(keep_calling, range(callers)))


def cpu_us_per_call(call: Call, server: psutil.Process, duration_s: float, callers: int = CALLERS) -> float:
    """On one core, this is the inverse of the highest rate. It stays true when the client is the slower side."""
    end_s, before_s = time.monotonic() + duration_s, sum(server.cpu_times()[:2])
    count = saturate(call, lambda: time.monotonic() > end_s, callers)
    return 1e6 * (sum(server.cpu_times()[:2]) - before_s) / count


def latencies_ms(call: Call, per_second: float, duration_s: float) -> NDArray[np.float64]:
    """Call at a fixed rate. Each time runs from when the call was due, so a stall counts for all that it delays."""
    start_s, taken_s = time.monotonic() + 0.1, np.zeros(round(per_second * duration_s))

    def every_nth(first: int) -> None:
        for n in range(first, len(taken_s), CALLERS):
            due_s = start_s + n / per_second
            time.sleep(max(0, due_s - time.monotonic()))
            call()
            taken_s[n] = time.monotonic() - due_s

    with ThreadPoolExecutor(CALLERS) as pool:
        list(pool.map(every_nth, range(CALLERS)))
    return 1000 * taken_s


@contextmanager
def repeating(action: Callable[[], object], pause_s: float) -> Iterator[None]:
    stop = threading.Event()

    def repeat() -> None:
        while not stop.wait(pause_s):
            action()

    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(repeat)
        try:
            yield
        finally:
            stop.set()
            running.result()


def do_nothing(port: int) -> None:
    server = grpc.server(ThreadPoolExecutor(CALLERS))
    handler = grpc.unary_unary_rpc_method_handler(lambda request, context: b"")
    server.add_registered_method_handlers(SERVICE, {"Recommend": handler})
    server.add_insecure_port(f"127.0.0.1:{port}")
    server.start()
    server.wait_for_termination()


if __name__ == "__main__":
    do_nothing(int(sys.argv[1]))
