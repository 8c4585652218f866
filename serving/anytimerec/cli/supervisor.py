"""Run each role in a process of its own, restart those that die or hang, and stop them all in order."""

import multiprocessing
import os
import sys
import tempfile
import threading
import time
from collections.abc import Callable, MutableSequence, Sequence
from dataclasses import dataclass
from multiprocessing.process import BaseProcess
from typing import NamedTuple

import structlog

from anytimerec.builder.process import SINGLE_THREADED, end_with_parent
from anytimerec.cli.logs import configure_logging
from anytimerec.cli.signals import stop_on_signals

log = structlog.get_logger()

_STUCK_S = 60  # without a pulse; the health check fails from then on
_KILL_S = 120
_STARTUP_S = 240  # more on top of both, for a first start that compiles the kernels
_DRAIN_S = 25
_LONGEST_BACKOFF_S = 30


class Vitals(NamedTuple):
    """When each role last showed that it works, in memory that all the processes share."""

    names: Sequence[str]
    started_s: MutableSequence[float]  # zero while the role is down
    pulsed_s: MutableSequence[float]  # zero until the first pulse

    def silence_s(self, n: int) -> float:
        return time.monotonic() - (self.pulsed_s[n] or self.started_s[n] + _STARTUP_S)

    def state(self, n: int) -> str:
        if not self.started_s[n]:
            return "down"
        return "stuck" if self.silence_s(n) > _STUCK_S else "ready" if self.pulsed_s[n] else "starting"

    def states(self) -> list[tuple[str, str]]:
        return [(name, self.state(n)) for n, name in enumerate(self.names)]


class Lifeline(NamedTuple):
    """What a role gets from its supervisor."""

    stop: threading.Event
    pulse: Callable[[], None]
    vitals: Vitals


class Role(NamedTuple):
    name: str
    run: Callable[[Lifeline], None]  # must be picklable


@dataclass
class _Child:
    role: Role
    process: BaseProcess | None = None
    restart_at_s: float = 0
    backoff_s: float = 0


class Supervisor:
    def __init__(self, roles: Sequence[Role], log_level: str) -> None:
        self._context = multiprocessing.get_context("spawn")  # gRPC does not survive a fork
        self._children, self._log_level = [_Child(role) for role in roles], log_level
        started_s, pulsed_s = (self._context.RawArray("d", len(roles)) for _ in range(2))
        self.vitals = Vitals([role.name for role in roles], started_s, pulsed_s)

    def run(self, stop: threading.Event) -> None:
        with tempfile.TemporaryDirectory(prefix="anytimerec-metrics-") as metrics:
            os.environ.update(SINGLE_THREADED, PROMETHEUS_MULTIPROC_DIR=metrics)
            try:
                while not stop.is_set():
                    for n, child in enumerate(self._children):
                        self._tend(n, child)
                    stop.wait(0.2)
            finally:
                self._drain()

    def _tend(self, n: int, child: _Child) -> None:
        now_s, vitals = time.monotonic(), self.vitals
        if child.process is None:
            if now_s >= child.restart_at_s:
                vitals.started_s[n], vitals.pulsed_s[n] = now_s, 0
                child.process = self._context.Process(target=_live, args=(child.role, vitals, n, self._log_level))
                child.process.start()
                log.info("role started", name=child.role.name, pid=child.process.pid)
        elif not child.process.is_alive():
            lasted = now_s - vitals.started_s[n] > _LONGEST_BACKOFF_S
            child.backoff_s = 0 if lasted else min(2 * child.backoff_s + 0.5, _LONGEST_BACKOFF_S)
            log.error("role died", name=child.role.name, exit_code=child.process.exitcode, restart_in_s=child.backoff_s)
            child.process, child.restart_at_s, vitals.started_s[n] = None, now_s + child.backoff_s, 0
        elif vitals.silence_s(n) > _KILL_S:
            log.error("role is stuck", name=child.role.name)
            child.process.kill()

    def _drain(self) -> None:
        processes = [child.process for child in self._children if child.process]
        for process in processes:
            process.terminate()
        deadline_s = time.monotonic() + _DRAIN_S
        for process in processes:
            process.join(max(0, deadline_s - time.monotonic()))
            process.kill()
            process.join()
        log.info("stopped")


def _live(role: Role, vitals: Vitals, n: int, log_level: str) -> None:
    def pulse() -> None:
        vitals.pulsed_s[n] = time.monotonic()

    stop_on_signals(stop := threading.Event())
    end_with_parent()
    configure_logging(log_level, role.name)
    try:
        role.run(Lifeline(stop, pulse, vitals))
    except Exception:
        log.exception("role failed")
        sys.stderr.flush()
        os._exit(1)  # a library's threads must not keep a failed role half alive
