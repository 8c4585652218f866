"""There is no container engine in CI. So the files are rendered by their own tools, and what they say is run as
plain processes, with only addresses and paths moved to loopback and a temporary folder."""

import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from urllib.request import Request, urlopen

import pytest
import yaml

from anytimerec.events.limits import InvalidInputError
from anytimerec.store import keys
from tests.kafka_broker import Broker
from tests.servers import S3_KEYS, Server, program
from tests.service import eventually, free_port
from tests.shop import buy

DEPLOY = Path(__file__).parents[2] / "deploy"
CHART = DEPLOY / "helm" / "anytimerec"
IMAGE = [line.split(" ", 1) for line in (DEPLOY / "Dockerfile").read_text().splitlines() if re.match("[A-Z]+ ", line)]
ORDERS = [buy("ann", "A", "B"), buy("bob", "A", "B"), buy("cat", "C")]


def output(*command, **options):
    return subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def fetch(port, path, key="", **request):
    headers = {"authorization": f"Bearer {key}", "content-type": "application/json"}
    body = json.dumps(request).encode() if request else None
    with urlopen(Request(f"http://127.0.0.1:{port}{path}", body, headers), timeout=10) as reply:
        return reply.read().decode()


class Container(Server):
    """The image's entry point and settings, and then a deployment's own."""

    def __init__(self, folder, arguments, variables, probe="/readyz"):
        self.port, image = free_port(), dict(IMAGE)
        assert "ANYTIMEREC_HOST=0.0.0.0" in image["ENV"]
        local = {"HOST": "127.0.0.1", "DATA_DIR": folder / "data", "HTTP_PORT": self.port, "GRPC_PORT": free_port()}
        variables = variables | {f"ANYTIMEREC_{name}": value for name, value in local.items()}
        variables["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        self.shell = ["env", *(f"{name}={value}" for name, value in variables.items())]
        command = [*self.shell, *json.loads(image["ENTRYPOINT"]), *(arguments or json.loads(image["CMD"]))]
        super().__init__(folder / f"{self.port}.log", command, lambda: fetch(self.port, probe))

    def recommends_b_with_a(self, key):
        reply = json.loads(fetch(self.port, "/v1/similar-items", key, item_id="A"))
        return [(item["item_id"], item["source"]) for item in reply["items"][:1]] == [("B", "model")]


def test_the_image_compiles_the_kernels_and_then_drops_root():
    [compiling] = [command for verb, command in IMAGE if verb == "RUN" and "compile" in command]
    output(sys.executable, *compiling.split()[1:], cwd=DEPLOY.parent)
    assert dict(IMAGE)["USER"] == "10001:10001"
    shipped = re.findall(r"^!(.*)", (DEPLOY / "Dockerfile.dockerignore").read_text(), re.MULTILINE)
    assert [path for path in shipped if not (DEPLOY.parent / path).exists()] == []


def test_the_compose_services_work_together(tmp_path):
    rendered = output(program("docker-compose"), "--file", DEPLOY / "compose.yaml", "config", "--format=json")
    services = json.loads(rendered)["services"]
    assert {port["host_ip"] for service in services.values() for port in service.get("ports", ())} == {"127.0.0.1"}
    ports = {"9092": free_port(), "19092": free_port(), "9093": free_port(), "9090": free_port()}
    (tmp_path / "keys").mkdir()

    def moved(text):
        text = re.sub(r"(kafka|anytimerec|127\.0\.0\.1)?:(\d{4,5})\b", lambda at: f"127.0.0.1:{ports[at[2]]}", text)
        text = text.replace("/etc/prometheus", str(DEPLOY / "monitoring"))
        return re.sub(r"/keys|/var/lib/kafka", lambda path: f"{tmp_path}{path[0]}", text)

    properties = {name[6:].lower().replace("_", "."): value for name, value in services["kafka"]["environment"].items()}
    settings = [f"--set={name}={moved(value)}" for name, value in properties.items()]
    kafka = Broker(tmp_path, *settings, f"--port={ports['9092']}")
    kafka.address = moved("127.0.0.1:9092")
    variables = {name: moved(value) for name, value in services["anytimerec"]["environment"].items()}
    service = Container(tmp_path, services["anytimerec"]["command"], variables)
    ports["8080"] = service.port
    (config := tmp_path / "prometheus.yml").write_text(moved((DEPLOY / "prometheus.yml").read_text()))
    options = [f"--config.file={config}", f"--storage.tsdb.path={tmp_path}/tsdb", moved("--web.listen-address=:9090")]
    prometheus = Server(tmp_path / "prometheus.log", [program("prometheus"), *options], lambda: True)

    for _ in range(2):
        output(*service.shell, *services["key"]["entrypoint"], *map(moved, services["key"]["command"]))
    [key] = (tmp_path / "keys" / "operator").read_text().split()
    with prometheus, kafka, service:
        kafka.publish("purchases", ORDERS)
        eventually(lambda: service.recommends_b_with_a(key))
        output(*service.shell, *json.loads(dict(IMAGE)["HEALTHCHECK"].partition(" CMD ")[2]))
        eventually(lambda: '"1"]' in fetch(ports["9090"], "/api/v1/query?query=anytimerec_database_up"))
        assert "AnytimerecRecordsLost" in fetch(ports["9090"], "/api/v1/rules")


def test_the_chart_s_roles_work_together(tmp_path, kafka, postgres, s3):
    key, topic = "k" * 32, kafka.create_topic()
    secret = {"ANYTIMEREC_DATABASE": postgres.new_database(), "ANYTIMEREC_OPERATOR_KEY": key, **S3_KEYS}
    settings = {"models": s3.url(), "kafka": kafka.address, "kafka-group": topic, "topics": [{"name": topic}]}
    values = json.dumps({"settings": settings, "secret": {"values": secret}, "podMonitor": {"enabled": True}})
    output(program("helm"), "lint", "--strict", CHART)
    manifests = list(filter(None, yaml.safe_load_all(output("helm", "template", CHART, "--values=-", input=values))))
    [stored] = [manifest for manifest in manifests if manifest["kind"] == "Secret"]
    assert key not in json.dumps([manifest for manifest in manifests if manifest is not stored])

    pods = {}
    for deployment in (manifest for manifest in manifests if manifest["kind"] == "Deployment"):
        [spec] = deployment["spec"]["template"]["spec"]["containers"]
        assert spec["envFrom"] == [{"secretRef": {"name": stored["metadata"]["name"]}}]
        assert spec["resources"]["limits"]["memory"]
        own = {one["name"]: one["value"] for one in spec["env"] if "value" in one and "ANYTIMEREC" in one["name"]}
        ready = spec["readinessProbe"]["httpGet"]["path"]
        pods[spec["name"]] = Container(tmp_path, spec["args"], stored["stringData"] | own, ready), spec

    with ExitStack() as running, ThreadPoolExecutor() as pool:
        list(pool.map(running.enter_context, [pod for pod, _ in pods.values()]))
        kafka.publish(topic, ORDERS)
        eventually(lambda: pods["server"][0].recommends_b_with_a(key))
        for pod, spec in pods.values():
            assert "ready" in fetch(pod.port, spec["livenessProbe"]["httpGet"]["path"])
            assert "anytimerec_database_up 1" in fetch(pod.port, "/metrics", key)
    assert not (tmp_path / "data").exists()


def test_an_operator_key_from_a_secret_is_adopted_once_and_stays_revoked(database):
    with pytest.raises(InvalidInputError, match="32"):
        keys.adopt(database, "short", 0)
    keys.adopt(database, "k" * 32, 0)
    keys.revoke(database, keys.every(database)[0].id, 1)
    keys.adopt(database, "k" * 32, 2)
    assert [key.works for key in keys.every(database)] == [False]
