"""CPU that may still be spent, and work that stops before it runs out."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from anytimerec.jit import clock

_Result = TypeVar("_Result")

_CHUNK_S = 0.025  # long enough to hide the cost of a call, short enough to stop on time


@dataclass(frozen=True)
class Allowance:
    """A deadline on the CPU clock of the whole process, so that no thread escapes it."""

    deadline_s: float
    threads: int = 1

    @classmethod
    def of(cls, cpu_s: float, threads: int = 1) -> "Allowance":
        return cls(clock.process_s() + cpu_s, threads)

    @property
    def left_s(self) -> float:
        return self.deadline_s - clock.process_s()

    def share(self, fraction: float) -> "Allowance":
        """A part of what is left now."""
        return Allowance.of(self.left_s * fraction, self.threads)

    def run(self, costs: NDArray[np.number], compute: Callable[[slice], _Result]) -> list[_Result]:
        """Compute tasks in order, a chunk at a time, while the next chunk should fit. Return each chunk's result.

        `costs` need only be proportional to the tasks' CPU, and above zero: each chunk's time sizes the next one.
        """
        totals = np.cumsum(np.r_[0.0, costs])
        results: dict[int, _Result] = {}
        done, lock = 0, threading.Lock()

        def work() -> None:
            nonlocal done
            last_cost = last_s = 0.0
            while (left_s := self.left_s / self.threads) > 0:
                with lock:
                    if done == len(costs) or last_s * costs[done] > last_cost * left_s:
                        return
                    affordable = last_cost * min(8, min(_CHUNK_S, left_s / 2) / max(last_s, 1e-6))
                    fitting = int(np.searchsorted(totals, totals[done] + affordable, "right")) - 1
                    chunk = slice(done, max(fitting, done + 1))
                    done = chunk.stop
                started_s = clock.thread_s()
                results[chunk.start] = compute(chunk)
                last_cost, last_s = totals[chunk.stop] - totals[chunk.start], clock.thread_s() - started_s

        with ThreadPoolExecutor() as pool:
            helpers = [pool.submit(work) for _ in range(self.threads - 1)]
            work()
            for helper in helpers:
                helper.result()
        return [results[start] for start in sorted(results)]
