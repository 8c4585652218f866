"""Kafka, PostgreSQL, S3, Dask, and two hosts that each run every role."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from urllib.error import HTTPError

import psutil

from anytimerec.store import offsets, tenants
from anytimerec.store.store import Store
from tests.kafka_broker import Broker
from tests.servers import S3, DaskScheduler, Postgres, SmallDisk, kill_tree
from tests.service import Service, eventually

TOPIC = "purchases"
PARTITIONS = 3
BUDGETS_S = {"default": 30, "thrifty": 0.5, "direct": 1}  # a minute's; the last two are too small, so that they bind

_COMPILE_KERNELS = Path(__file__).parents[2] / "deploy" / "compile_kernels.py"
_PROMPT_RETENTION = ["--set=log.retention.check.interval.ms=500", "--set=log.initial.task.delay.ms=0"]


class Host(Service):
    """One `anytimerec run`."""

    def process_of(self, role):
        """Wait until the supervisor has a live process for the role."""

        def find():
            with suppress(psutil.NoSuchProcess):
                return (process := self.role(role)).status() != psutil.STATUS_ZOMBIE and process

        return eventually(find)

    def health(self):
        try:
            return True, self.get("/healthz")
        except HTTPError as error:
            return False, error.read().decode()

    def is_working(self):
        return all(state.endswith("ready") for state in self.health()[1].strip().split(", "))

    def kill(self):
        if self.process.poll() is None:
            kill_tree(psutil.Process(self.process.pid))
        self.process.wait()

    def __exit__(self, *_):
        self.kill()


class Cluster(ExitStack):
    """The first host builds in its own process pool, and the second on Dask."""

    def __init__(self, folder):
        super().__init__()
        self.folder = folder
        self.excused = set()  # the hosts whose server is down, and "database" while that is

    def start(self):
        self.disk = self.enter_context(SmallDisk(size_mib=256))
        broker = Broker(self.folder / "kafka", "--set=auto.create.topics.enable=false", *_PROMPT_RETENTION)
        servers = broker, Postgres(self.folder, self.disk), S3(self.folder), DaskScheduler(self.folder)
        with subprocess.Popen([sys.executable, _COMPILE_KERNELS]):  # or on a first run every role would, all at once
            self.kafka, self.postgres, self.s3, self.dask = self.start_all(servers)
        self.dask_worker = self.enter_context(self.dask.worker("--no-nanny"))
        self.kafka.create_topic(TOPIC, PARTITIONS)
        self.store = Store(self.postgres.url(), self.s3.url())
        self.database = self.enter_context(closing(self.store.database))
        for name, cpu_s in BUDGETS_S.items():
            tenant = tenants.find(self.database, name) if name == "default" else tenants.create(self.database, name)
            tenants.configure(self.database, tenant.id, cpu_seconds=cpu_s, per="minute")
        self.hosts = self.start_all([self.host("a", "--build-workers=1"), self.host("b", "--dask", self.dask.address)])
        return self

    def start_all(self, servers):
        with ThreadPoolExecutor() as pool:
            return list(pool.map(self.enter_context, servers))

    def host(self, name, *options):
        """Passwords go in variables, as they would in production."""
        settings = {"DATABASE": self.store.database_url, "MODELS": self.store.models_url, "KAFKA": self.kafka.address}
        environment = {f"ANYTIMEREC_{key}": value for key, value in settings.items()} | {"TMPDIR": str(self.folder)}
        return Host(self.folder / f"host-{name}.log", *options, environment=environment)

    @contextmanager
    def excusing(self, what):
        self.excused.add(what)
        try:
            yield
        finally:
            self.excused.remove(what)

    def logs(self):
        return "".join(log.read_text() for pattern in ("host-*.log", "dask*.log") for log in self.folder.glob(pattern))

    def tenant(self, name="default"):
        return tenants.find(self.database, name)

    def log_offsets(self, end=True):
        """Ask Kafka where each partition ends, or begins."""
        [topic] = self._kcat("-L", "-t", TOPIC)["topics"]
        asked = [f"-t{TOPIC}:{partition['partition']}:{-1 if end else -2}" for partition in topic["partitions"]]
        found = self._kcat("-Q", *asked)[TOPIC]
        return {int(number): entry["offset"] for number, entry in found.items() if number != "topic"}

    def await_ingest(self):
        """Wait until all that Kafka holds now has been stored."""
        wanted = eventually(self.log_offsets)

        def has_caught_up():
            stored = {number: max(offsets.get(self.database, TOPIC, number).next_offset, 0) for number in wanted}
            if any(stored[number] < wanted[number] for number in wanted):
                return False
            ends = self.log_offsets()
            return all(stored[number] <= ends[number] for number in wanted)  # or else it speaks of a former topic

        eventually(has_caught_up)

    def await_model(self):
        """Wait until both hosts answer from a model that has seen all that is stored now."""
        sql = "SELECT latest_version FROM tenants JOIN builds ON tenant = id WHERE name = ? AND built_change >= ?"
        change = self.tenant().change
        [version] = eventually(lambda: self.database.row(sql, "default", change))
        for host in self.hosts:
            eventually(lambda host=host: host.call("bestsellers")["model_version"] >= version)

    def await_recovery(self):
        for host in self.hosts:
            eventually(host.is_working)
        self.await_ingest()
        self.await_model()

    def _kcat(self, *arguments):
        reply = subprocess.run(["kcat", "-J", "-b", self.kafka.address, *arguments], capture_output=True, text=True)
        if reply.returncode:
            raise ConnectionError(reply.stderr)
        return json.loads(reply.stdout)
