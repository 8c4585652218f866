"""Real Apache Kafka for tests, started by the same launcher as `make kafka`."""

import asyncio
import json
import shutil
import subprocess
import sys
from pathlib import Path
from uuid import uuid4

import pytest
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient, NewTopic

from deploy.kafka import launch


class Broker:
    """One broker on loopback. It can be stopped, and started again on its data and its port."""

    def __init__(self, data, *arguments):
        self.port = launch.free_port()
        self.address = f"127.0.0.1:{self.port}"
        self._command = [sys.executable, launch.__file__, f"--port={self.port}", f"--data={data}", *arguments]

    def start(self):
        command = [*self._command, "--attached"]
        self._launcher = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        if not any(line.startswith("Kafka is listening") for line in self._launcher.stdout):
            raise RuntimeError("Kafka did not start")
        return self

    def stop(self):
        """Kill the broker, as a power cut would."""
        if self._launcher.returncode is None:
            self._launcher.communicate()

    __enter__ = start

    def __exit__(self, *_):
        self.stop()

    def publish(self, topic, values, *options):
        """Publish with kcat, a client that shares no code with ours. A value is bytes, or else is sent as JSON."""
        lines = b"".join((one if isinstance(one, bytes) else json.dumps(one).encode()) + b"\n" for one in values)
        subprocess.run(["kcat", "-P", "-b", self.address, "-t", topic, *options], input=lines, check=True)

    def transact(self, topic, *outcomes):
        """Send each (value, "commit" or "abort") in a transaction of its own."""

        async def send():
            async with AIOKafkaProducer(bootstrap_servers=self.address, transactional_id=topic) as producer:
                for value, outcome in outcomes:
                    await producer.begin_transaction()
                    await producer.send_and_wait(topic, value)
                    await getattr(producer, f"{outcome}_transaction")()

        asyncio.run(send())

    def admin(self, method, *arguments):
        """Call one method of aiokafka's admin client."""

        async def call():
            admin = AIOKafkaAdminClient(bootstrap_servers=self.address)
            try:
                await admin.start()
                return await getattr(admin, method)(*arguments)
            finally:
                await admin.close()

        return asyncio.run(call())

    def create_topic(self, name=None, partitions=1, **config):
        name = name or uuid4().hex
        config = {key.replace("_", "."): str(value) for key, value in config.items()}
        [(_, code, message)] = self.admin("create_topics", [NewTopic(name, partitions, 1, None, config)]).topic_errors
        assert not code, message
        return name

    def records(self, topic):
        """Read all of the topic's first partition."""

        async def read():
            partition, records = TopicPartition(topic, 0), []
            options = {"auto_offset_reset": "earliest", "fetch_max_wait_ms": 10}
            async with AIOKafkaConsumer(bootstrap_servers=self.address, **options) as consumer:
                consumer.assign([partition])
                [end] = (await consumer.end_offsets([partition])).values()
                while await consumer.position(partition) < end:
                    records.append(await consumer.getone())
            return records

        return asyncio.run(read())


def _need_programs():
    for program, purpose in ("java", "to run Kafka"), ("mvn", "to fetch Kafka"), ("kcat", "to publish to Kafka"):
        if not shutil.which(program):
            pytest.skip(f"needs {program} {purpose}")


def _security(folder: Path, sasl_port, mutual_port):
    """Make a certificate for 127.0.0.1, and give the launcher's arguments for two listeners with TLS."""
    request = "openssl req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=kafka -keyout key.pem -out ca.pem"
    subprocess.run(
        [*request.split(), "-addext", "subjectAltName=IP:127.0.0.1"], cwd=folder, check=True, capture_output=True
    )
    (folder / "keystore.pem").write_text((folder / "key.pem").read_text() + (folder / "ca.pem").read_text())
    jaas = "listener.name.sasl_ssl.{}.sasl.jaas.config=org.apache.kafka.common.security.{} required {};"
    properties = [
        "ssl.keystore.type=PEM",
        f"ssl.keystore.location={folder}/keystore.pem",
        "ssl.truststore.type=PEM",
        f"ssl.truststore.location={folder}/ca.pem",
        "listener.name.ssl.ssl.client.auth=required",
        "sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
        jaas.format("plain", "plain.PlainLoginModule", f'user_{USERNAME}="{PASSWORD}"'),
        *(jaas.format(f"scram-sha-{bits}", "scram.ScramLoginModule", "") for bits in (256, 512)),
    ]
    users = [f"--add-scram=SCRAM-SHA-{bits}=[name={USERNAME},password={PASSWORD}]" for bits in (256, 512)]
    listeners = f"--listen=SASL_SSL={sasl_port}", f"--listen=SSL={mutual_port}"
    return [*listeners, *users, *(f"--set={line}" for line in properties)]


USERNAME, PASSWORD = "shop", "correct-horse-battery"


@pytest.fixture(scope="session")
def kafka(tmp_path_factory):
    """The shared broker. With TLS, it asks for SASL on `secure_address`, and for a certificate on `mutual_address`."""
    _need_programs()
    folder, ports = tmp_path_factory.mktemp("kafka"), (launch.free_port(), launch.free_port())
    with Broker(folder, *_security(folder, *ports), "--set=auto.create.topics.enable=false") as broker:
        broker.secure_address, broker.mutual_address = (f"127.0.0.1:{port}" for port in ports)
        broker.ca_file, broker.key_file = folder / "ca.pem", folder / "key.pem"
        yield broker


@pytest.fixture
def own_kafka(tmp_path_factory):
    """A broker for one test, which may stop it and start it again."""
    _need_programs()
    with Broker(tmp_path_factory.mktemp("kafka")) as broker:
        yield broker
