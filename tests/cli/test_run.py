"""The service as an operator meets it: real processes, real signals."""

import re
import socket

import psutil
import pytest

from anytimerec.evaluation.synthetic import generate
from anytimerec.store import ledger, tenants
from anytimerec.store.clock import now_ms
from anytimerec.store.recording import record
from tests.service import Service, command, command_json, eventually, free_port
from tests.shop import buy


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("service")


@pytest.fixture(scope="module")
def service(folder):
    with Service(folder / "log", "--data-dir", folder, "--build-workers", 1) as service:
        yield service


def ids(reply):
    return [item["item_id"] for item in reply["items"]]


def build_worker(service):
    return max(service.role("builder").children(), key=lambda child: child.memory_info().rss)


def gone(processes):
    def has_ended(process):
        try:
            return process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    return all(map(has_ended, processes))


def test_recorded_purchases_become_recommendations_with_no_command(service):
    service.call("record", events=[buy(f"u{n}", "teacup", "saucer") for n in range(5)] + [buy("ann", "teacup")])
    eventually(lambda: ids(service.call("similar-items", item_id="teacup", limit=1)) == ["saucer"])
    assert ids(service.call("recommend", user_id="ann")) == ["saucer"]


def test_with_nothing_new_nothing_is_spent(service, folder):
    eventually(lambda: service.call("get-status")["build"]["state"] == "idle")
    before = service.call("get-status")
    assert command_json("build", "--data-dir", folder, "--cpu-seconds", 5)["cpu_seconds"] == 0
    assert service.call("get-status")["model_version"] == before["model_version"]


@pytest.mark.parametrize("role", ["server", "builder"])
def test_a_role_that_is_killed_comes_back(service, role):
    victim = service.role(role)
    family = [victim, *victim.children()]
    victim.kill()
    eventually(lambda: gone(family) and len(service.starts(role)) == 2 and service.get("/healthz"))
    service.call("record", events=[buy(f"{role}{n}", role, "lid") for n in range(3)])
    eventually(lambda: service.call("similar-items", item_id=role, limit=1)["items"][0]["source"] == "model")
    assert '"role died"' in service.log.read_text()


def test_a_killed_worker_forfeits_its_slice_and_building_resumes(store, database, tenant, tmp_path):
    tenants.configure(database, tenant.id, method="slim", settings={"exact": True, "l1": 0.01}, cpu_seconds=3000)
    record(database, tenant.id, generate(400_000, 10_000, 10_000).changes())
    with Service(tmp_path / "log", "--data-dir", tmp_path, "--build-workers", 1) as service:
        eventually(lambda: tenants.get(database, tenant.id).latest_version)
        record(database, tenant.id, generate(400_000, 10_000, 10_000, seed=1).changes())
        eventually(lambda: ledger.build(database, tenant.id).builder)
        build_worker(service).kill()

        status = eventually(lambda: (reply := service.call("get-status"))["build"]["error"] and reply)
        assert "died" in status["build"]["error"]
        assert status["budget"]["forfeited_cpu_seconds"] > 0
        assert service.call("recommend", user_id="u1")["model_version"] == status["model_version"]
        assert re.search(r'build_cpu_seconds_total\{[^}]*"forfeited"', service.get("/metrics"))
        eventually(lambda: int(service.call("get-status")["model_version"]) > int(status["model_version"]))
        assert not service.call("get-status")["build"]["error"]


def test_sigterm_lets_the_running_slice_publish_and_leaves_no_process(store, database, tenant, tmp_path):
    record(database, tenant.id, generate(400_000, 10_000, 10_000).changes())
    service = Service(tmp_path / "log", "--data-dir", tmp_path).start()
    try:
        eventually(lambda: ledger.build(database, tenant.id).slices)
        processes = service.descendants()
    finally:
        assert service.stop() == 0
    eventually(lambda: gone(processes), 10)
    tenant = tenants.get(database, tenant.id)
    assert tenant.latest_version
    assert ledger.build(database, tenant.id).builder is None
    assert ledger.spending(database, tenant, now_ms()).forfeited_us == 0


def test_killing_the_supervisor_leaves_no_orphan(tmp_path):
    with Service(tmp_path / "log", "--data-dir", tmp_path) as service:
        eventually(lambda: service.role("builder").children())
        processes = service.descendants()
        service.process.kill()
        eventually(lambda: gone(processes), 20)


def test_a_taken_port_is_named_before_anything_starts(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as stranger:
        port = stranger.getsockname()[1]
        result = command("run", "--data-dir", tmp_path, "--grpc-port", port, "--http-port", free_port(), check=False)
    assert result.returncode == 1
    assert str(port) in result.stderr
    assert "Traceback" not in result.stderr


def test_the_demo_shows_recommendations_and_a_call_that_works(tmp_path):
    with Service(tmp_path / "log", name="demo") as demo:
        eventually(lambda: "Try" in demo.log.read_text())
        output = demo.log.read_text()
        assert "generated" in output
        assert re.search(r"is shown \w+ [a-z ]+, ", output)
        assert len(demo.call("recommend", user_id=re.search(r'"user_id": "(\w+)"', output)[1])["items"]) == 10
