"""Run the real commands, and the real service, as separate processes."""

import json
import os
import socket
import subprocess
import sys
import time
import urllib.error
import urllib.request
from contextlib import suppress

import psutil

COMMAND = [sys.executable, "-m", "anytimerec.cli"]


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def eventually(check, timeout_s=120):
    """Return the first true result of `check`, which may also fail to connect for a while."""
    deadline_s = time.monotonic() + timeout_s
    while time.monotonic() < deadline_s:
        with suppress(OSError):
            if result := check():
                return result
        time.sleep(0.05)
    raise TimeoutError(f"still false after {timeout_s} s: {check()!r}")


def command(*arguments, check=True):
    result = subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True)
    assert result.returncode == 0 or not check, result.stderr
    return result


def command_json(*arguments):
    return json.loads(command(*arguments, "--json").stdout)


class Service:
    """`anytimerec run` on free loopback ports. Its output goes to the file `log`."""

    def __init__(self, log, *arguments, name="run", environment=None, program=COMMAND):
        self.log, self.grpc_port, self.http_port = log, free_port(), free_port()
        ports = ["--grpc-port", self.grpc_port, "--http-port", self.http_port]
        self.arguments = [*program, name, *map(str, [*ports, *arguments])]
        self.environment = os.environ | (environment or {})

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()

    def start(self):
        with self.log.open("a") as log:
            self.process = subprocess.Popen(self.arguments, stdout=log, stderr=log, env=self.environment)
        try:
            eventually(lambda: self.process.poll() is not None or self.get("/readyz"), 240)
            assert self.process.poll() is None, self.log.read_text()
        except BaseException:
            self.stop()
            raise
        return self

    def stop(self):
        self.process.terminate()
        return self.process.wait(60)

    def get(self, path):
        with urllib.request.urlopen(f"http://127.0.0.1:{self.http_port}{path}", timeout=10) as reply:
            return reply.read().decode()

    def call(self, rpc, **request):
        url, headers = f"http://127.0.0.1:{self.http_port}/v1/{rpc}", {"content-type": "application/json"}
        with urllib.request.urlopen(
            urllib.request.Request(url, json.dumps(request).encode(), headers), timeout=30
        ) as reply:
            return json.load(reply)

    def descendants(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def starts(self, name):
        """List the ids of the processes that the supervisor has started for a role."""
        entries = [json.loads(line) for line in self.log.read_text().splitlines() if '"role started"' in line]
        return [entry["pid"] for entry in entries if entry["name"] == name]

    def role(self, name):
        return psutil.Process(self.starts(name)[-1])
