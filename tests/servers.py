"""Real PostgreSQL, S3 and Dask on loopback. Each can be killed, and started again on its data and its port."""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from urllib.request import Request, urlopen
from uuid import uuid4

import psutil
import psycopg
import pytest

from deploy.kafka.launch import is_listening
from tests.service import eventually, free_port

PASSWORD = "correct-horse-battery"
S3_KEYS = {"AWS_ACCESS_KEY_ID": "shop", "AWS_SECRET_ACCESS_KEY": PASSWORD}

_NOBODY = 65534
_AS_NOBODY = ["setpriv", f"--reuid={_NOBODY}", f"--regid={_NOBODY}", "--clear-groups"]
_IS_ROOT = os.geteuid() == 0


def program(name):
    """Find a program on the PATH, or where Debian keeps PostgreSQL's. Without it the test is skipped."""
    found = shutil.which(name) or max(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"), default=None)
    return str(found or pytest.skip(f"needs the program {name}"))


def kill_tree(process):
    """Kill a process and all that it started, as a power cut would."""
    with suppress(psutil.NoSuchProcess):
        process.suspend()  # so that it starts no more
        for member in [*process.children(recursive=True), process]:
            with suppress(psutil.NoSuchProcess):
                member.kill()
                eventually(lambda member=member: member.status() == psutil.STATUS_ZOMBIE)


class Server:
    def __init__(self, log, command, is_ready):
        self.log, self._command, self._is_ready = log, list(map(str, command)), is_ready

    def start(self):
        with self.log.open("a") as log:
            self.process = psutil.Popen(self._command, stdout=log, stderr=log, cwd="/")
        try:
            eventually(lambda: not self.is_running or self._is_ready())
            assert self.is_running, self.log.read_text()
        except BaseException:
            self.stop()
            raise
        return self

    @property
    def is_running(self):
        return self.process.poll() is None

    def stop(self):
        kill_tree(self.process)
        self.process.wait()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()


class SmallDisk:
    """A filesystem in memory that can be filled. Only commands that begin with `enter` see it, at `path`."""

    def __init__(self, size_mib):
        self.path = Path(tempfile.mkdtemp(prefix="small-disk-"))
        mount = f'mount -t tmpfs -o size={size_mib}m tmpfs "$0" && echo mounted && cat'
        command = [program("unshare"), "--mount", *([] if _IS_ROOT else ["--map-root-user"]), "sh", "-c", mount]
        self._holder = subprocess.Popen([*command, self.path], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        if not self._holder.stdout.readline():
            pytest.skip("needs permission to make a mount namespace")
        user = [] if _IS_ROOT else ["--user", "--preserve-credentials"]
        self.enter = ["nsenter", f"--target={self._holder.pid}", "--mount", *user]
        self._ballast = Path(f"/proc/{self._holder.pid}/root{self.path}/ballast")

    def fill(self):
        """Take whatever room there is now."""
        room = shutil.disk_usage(self._ballast.parent).free
        with suppress(OSError), self._ballast.open("ab", buffering=0) as ballast:
            ballast.write(bytes(room))

    def free(self):
        self._ballast.unlink()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._holder.communicate()
        self.path.rmdir()


class Postgres(Server):
    """It refuses to run as root, so it then runs as nobody."""

    def __init__(self, folder, disk=None):
        self.port, self._home = free_port(), Path(tempfile.mkdtemp(prefix="postgres-"))
        self._home.chmod(0o777)
        (self._home / "password").write_text(PASSWORD)
        data = (disk.path if disk else self._home) / "data"
        prefix = [*(disk.enter if disk else []), *(_AS_NOBODY if _IS_ROOT else ["unshare", "--user"] if disk else [])]
        options = ["--username=shop", "--auth=scram-sha-256", "--no-locale", "--encoding=UTF8", "--wal-segsize=1"]
        initdb = [*prefix, program("initdb"), data, "--no-sync", f"--pwfile={self._home}/password", *options]
        subprocess.run(initdb, check=True, capture_output=True, cwd="/")
        settings = ["listen_addresses=127.0.0.1", f"port={self.port}", "unix_socket_directories=", "max_wal_size=32MB"]
        command = [*prefix, program("postgres"), "-D", data, *(f"--{setting}" for setting in settings)]
        super().__init__(folder / "postgres.log", command, self.answers)

    def url(self, name="postgres"):
        return f"postgresql://shop:{PASSWORD}@127.0.0.1:{self.port}/{name}"

    def run(self, sql):
        with psycopg.connect(self.url(), autocommit=True) as connection:
            return connection.execute(sql)

    def answers(self):
        with suppress(psycopg.OperationalError):
            return bool(self.run("SELECT 1"))
        return False

    def new_database(self):
        """Give the URL of an empty schema, which is much quicker to make than a database."""
        self.run(f"CREATE SCHEMA {(name := 's' + uuid4().hex)}")
        return f"{self.url()}?options=-csearch_path%3D{name}"

    def __exit__(self, *_):
        if self.is_running:
            self.process.send_signal(signal.SIGQUIT)  # unlike a kill, this frees its shared memory
        self.process.wait()
        shutil.rmtree(self._home)


class S3(Server):
    """SeaweedFS. It puts its keys into this process's environment, so that no client looks for others."""

    def __init__(self, folder):
        os.environ.pop("AWS_SESSION_TOKEN", None)
        os.environ.update(S3_KEYS)
        (data := folder / "s3").mkdir()
        identity = {"name": "shop", "credentials": [{"accessKey": "shop", "secretKey": PASSWORD}], "actions": ["Admin"]}
        (data / "keys.json").write_text(json.dumps({"identities": [identity]}))
        parts = ["master", "volume", "filer", "s3"]
        self._ports = {f"{part}.port{kind}": free_port() for part in parts for kind in ("", ".grpc")}
        options = self._ports | {"dir": data, "s3.config": data / "keys.json", "ip": "127.0.0.1", "s3.port.iceberg": 0}
        options |= {"master.peers": "none", "master.telemetry": "false", "master.volumeSizeLimitMB": 256}
        options |= {"volume.max": 100, "volume.minFreeSpace": "10MiB"}
        options |= {f"{part}.localSocket": data / f"{part}.sock" for part in ("filer", "s3")}
        one_volume = ["env", "WEED_MASTER_VOLUME_GROWTH_COPY_1=1"]  # by default the first write waits for seven
        command = [
            *one_volume,
            program("weed"),
            "server",
            "-s3",
            *(f"-{name}={value}" for name, value in options.items()),
        ]
        super().__init__(folder / "s3.log", command, self._answers)

    def url(self, bucket="models"):
        return f"s3://{bucket}/{uuid4().hex}?endpoint=http://127.0.0.1:{self._ports['s3.port']}"

    def _answers(self):
        """The first file that is put in a bucket's folder makes the bucket."""
        url = f"http://127.0.0.1:{self._ports['filer.port']}/buckets/models/ready"
        return is_listening(self._ports["s3.port"]) and urlopen(Request(url, b"yes", method="PUT"), timeout=5).read()


class DaskScheduler(Server):
    def __init__(self, folder):
        port = free_port()
        self.address = f"tcp://127.0.0.1:{port}"
        options = ["--host=127.0.0.1", f"--port={port}", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
        command = [sys.executable, "-m", "dask", "scheduler", *options]
        super().__init__(folder / "dask.log", command, lambda: is_listening(port))

    def worker(self, *options):
        defaults = ["--host=127.0.0.1", "--nthreads=1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
        scratch = f"--local-directory={self.log.parent}"
        unprofiled = ["env", "DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED=False"]  # as the manual advises
        command = [*unprofiled, sys.executable, "-m", "dask", "worker", self.address, *defaults, scratch, *options]
        return Server(self.log.with_name("dask-worker.log"), command, lambda: True)


@pytest.fixture(scope="session")
def postgres(tmp_path_factory):
    with Postgres(tmp_path_factory.mktemp("postgres")) as server:
        yield server


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    with S3(tmp_path_factory.mktemp("s3")) as server:
        yield server
