"""Run a throwaway Apache Kafka on loopback: one KRaft node, in the foreground. It needs Java 17 or newer, and Maven."""

import argparse
import hashlib
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

POM = Path(__file__).with_name("pom.xml")
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "anytimerec")
QUICK_START = ["-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData"]
LOGGING = ["-Dorg.slf4j.simpleLogger.defaultLogLevel=error"]

# The shell kills the broker when its own standard input closes, which happens however the holder of that pipe ends.
GUARD = 'exec 3<&0; "$@" & broker=$!; (cat <&3; kill -KILL $broker) >/dev/null 2>&1 & wait $broker 2>/dev/null'


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def resolve_jars() -> Path:
    jars = CACHE / f"kafka-{hashlib.sha256(POM.read_bytes()).hexdigest()[:12]}"
    if not jars.exists():
        if not shutil.which("mvn"):
            sys.exit("Fetching Kafka needs Maven, and there is no mvn on the PATH.")
        print(f"Fetching Kafka into {jars}", file=sys.stderr)
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as work:
            goal = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"
            command = ["mvn", "--batch-mode", "--quiet", "--file", str(POM), goal, f"-DoutputDirectory={work}/jars"]
            if subprocess.run(command, stdout=sys.stderr).returncode:
                sys.exit("Maven could not fetch Kafka.")
            if not jars.exists():  # another launcher may have finished first
                Path(work, "jars").rename(jars)
    return jars


def properties(port: int, others: list[str], data: Path) -> list[str]:
    controller = f"127.0.0.1:{free_port()}"
    listeners = ",".join(listener.replace("=", "://127.0.0.1:") for listener in [f"PLAINTEXT={port}", *others])
    return [
        "process.roles=broker,controller",
        "node.id=1",
        f"log.dirs={data.as_posix()}/logs",
        f"listeners={listeners},CONTROLLER://{controller}",
        f"advertised.listeners={listeners}",
        "listener.security.protocol.map=PLAINTEXT:PLAINTEXT,SSL:SSL,SASL_SSL:SASL_SSL,CONTROLLER:PLAINTEXT",
        "controller.listener.names=CONTROLLER",
        f"controller.quorum.voters=1@{controller}",
        "broker.heartbeat.interval.ms=500",
        "broker.session.timeout.ms=3000",  # a restarted broker waits for its former session to expire
        "group.initial.rebalance.delay.ms=0",
        "log.cleaner.dedupe.buffer.size=8388608",
        "offsets.topic.num.partitions=1",
        "offsets.topic.replication.factor=1",
        "transaction.state.log.num.partitions=1",
        "transaction.state.log.replication.factor=1",
        "transaction.state.log.min.isr=1",
    ]


def run(options: argparse.Namespace, data: Path) -> int:
    java = ["java", *QUICK_START, *LOGGING, "-cp", f"{resolve_jars()}/*"]
    config = data / "server.properties"
    config.write_text("\n".join(properties(options.port, options.listen, data) + options.set))
    if not (data / "logs" / "meta.properties").exists():
        scram = [f"--add-scram={user}" for user in options.add_scram]
        tool = ["kafka.tools.StorageTool", "format", "--cluster-id=anytimerec-throwaway-A", f"--config={config}"]
        subprocess.run([*java, *tool, *scram], check=True, stdout=subprocess.DEVNULL)

    command = ["sh", "-c", GUARD, "kafka", *java, "kafka.Kafka", str(config)]
    broker = subprocess.Popen(command, stdin=None if options.attached else subprocess.PIPE, start_new_session=True)
    try:
        while broker.poll() is None and not is_listening(options.port):
            time.sleep(0.1)
        if broker.poll() is None:
            print(f"Kafka is listening on 127.0.0.1:{options.port}", flush=True)
        return broker.wait()
    finally:
        if broker.poll() is None:
            os.killpg(broker.pid, signal.SIGKILL)
        while is_listening(options.port):
            time.sleep(0.05)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=9092)
    parser.add_argument("--data", type=Path, help="keep the broker's data in this folder, to start on it again")
    parser.add_argument("--listen", action="append", default=[], metavar="SSL|SASL_SSL=PORT", help="set up with --set")
    parser.add_argument("--set", action="append", default=[], metavar="NAME=VALUE", help="a broker property")
    parser.add_argument("--add-scram", action="append", default=[], metavar="USER", help="as kafka-storage takes it")
    parser.add_argument("--attached", action="store_true", help="stop when standard input closes")
    options = parser.parse_args()
    if not shutil.which("java"):
        sys.exit("Kafka needs Java 17 or newer, and there is no java on the PATH.")
    if is_listening(options.port):
        sys.exit(f"Port {options.port} is taken.")

    for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
        signal.signal(number, lambda *_: sys.exit(0))
    with tempfile.TemporaryDirectory(prefix="kafka-") as throwaway:
        data = (options.data or Path(throwaway)).resolve()
        data.mkdir(parents=True, exist_ok=True)
        return run(options, data)


if __name__ == "__main__":
    sys.exit(main())
