"""Run the ingest role in a process of its own, as the supervisor does."""

import logging
import multiprocessing
import os
import signal
import threading
import time
from pathlib import Path
from uuid import uuid4

from anytimerec.ingest.settings import KafkaSettings, Topic
from anytimerec.store import offsets, tenants, traffic
from tests.service import eventually

# Children fork from one clean process that has done the slow part of starting, which saves seconds in each test.
_PROCESSES = multiprocessing.get_context("forkserver")
_PROCESSES.set_forkserver_preload(["tests.ingest.preload"])


def settings_for(address, *topics, **fields):
    topics = tuple(Topic(topic) if isinstance(topic, str) else topic for topic in topics)
    return KafkaSettings(address, topics, **{"group": uuid4().hex} | fields)


def counted(database, name="events", tenant="default"):
    rows = traffic.between(database, tenants.find(database, tenant).id, 0, 2**62)
    return sum(count for _, kind, count in rows if kind == name)


def read_so_far(database):
    return sum(max(position.next_offset, 0) for position in offsets.every(database))


def _main(store, settings, pulses, log, prepare):
    from anytimerec.ingest.consumer import consume

    output = os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    os.dup2(output, 1), os.dup2(output, 2)
    logging.basicConfig(level=logging.DEBUG)
    stop = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stop.set())
    if prepare:
        prepare()

    def pulse():
        pulses.value += 1

    consume(store, settings, stop, pulse)


class Ingest:
    """As a context manager, it waits until the role is ready, and checks that it stops cleanly."""

    def __init__(self, store, settings, prepare=None):
        store.database  # noqa: B018 (creates the schema)
        self._pulses = _PROCESSES.RawValue("i")
        self._log = Path(store.models_url).with_name(f"ingest-{uuid4().hex}.log")
        arguments = store, settings, self._pulses, self._log, prepare
        self.process = _PROCESSES.Process(target=_main, args=arguments, daemon=True)
        self.process.start()

    @property
    def pulses(self):
        return self._pulses.value

    @property
    def log(self):
        return self._log.read_text()

    def is_silent_for(self, seconds):
        before = self.pulses
        time.sleep(seconds)
        return self.pulses == before

    def exit_code(self, seconds=30):
        self.process.join(seconds)
        code = self.process.exitcode
        self.process.kill()
        return code

    def __enter__(self):
        eventually(lambda: self.pulses or not self.process.is_alive())
        assert self.pulses, self.log
        return self

    def __exit__(self, error, *_):
        self.process.terminate()
        code = self.exit_code(15)
        print(self.log)
        assert error or code == 0
