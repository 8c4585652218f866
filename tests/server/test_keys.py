import json
import socket
import ssl
import subprocess
import urllib.request

import grpc
import pytest
from click.testing import CliRunner

from anytimerec.cli.main import main
from anytimerec.events.limits import InvalidInputError
from anytimerec.server import rpcs
from anytimerec.server.listening import check_can_listen
from anytimerec.server.settings import ServerSettings
from anytimerec.store import keys, tenants
from anytimerec.store.clock import now_ms
from tests.server.running import METHODS, ids, refused, stock_up
from tests.service import eventually
from tests.shop import buy


@pytest.fixture
def secrets(database):
    """A key of each scope, for the tenant acme, beside a tenant called rival."""
    acme, _ = tenants.create(database, "acme"), tenants.create(database, "rival")
    owners = dict.fromkeys(keys.SCOPES, acme.id) | {"operator": None}
    return {scope: keys.create(database, scope, owner, now_ms())[1] for scope, owner in owners.items()}


def test_once_a_key_exists_every_call_needs_one_even_after_it_is_revoked(server):
    made = server("CreateKey", scope="operator")
    assert server("RevokeKey", made["key"], id=made["id"])["revoked"]
    for rpc, method in METHODS.items():
        for key in None, made["key"], "guess":
            with refused("UNAUTHENTICATED"):
                server(rpc, key)
            assert server.http(rpcs.http_path(method), {}, key)[0] == 401
    assert [server.http(path)[0] for path in ("/metrics", "/healthz", "/readyz")] == [401, 200, 200]


def test_each_scope_allows_its_own_calls_and_those_below(secrets, server):
    needs = dict.fromkeys(METHODS, "read") | dict.fromkeys(["Record", "UpdateItems"], "write")
    needs |= dict.fromkeys(["GetTenant", "CreateKey", "ListKeys", "RevokeKey"], "admin")
    needs |= dict.fromkeys(["CreateTenant", "ListTenants", "UpdateTenant", "DeleteTenant"], "operator")
    for rank, scope in enumerate(keys.SCOPES):
        for rpc, method in METHODS.items():
            status, _ = server.http(rpcs.http_path(method), {}, secrets[scope])
            assert (status == 403) == (rank < keys.SCOPES.index(needs[rpc])), (scope, rpc, status)
        assert server.http("/metrics", key=secrets[scope])[0] == (200 if scope == "operator" else 403)


def test_a_key_never_reaches_another_tenant(secrets, server):
    key, theirs = secrets["admin"], server("CreateKey", secrets["operator"], tenant="rival", scope="read")
    for rpc in [name for name, method in METHODS.items() if "tenant" in method.input_type.fields_by_name]:
        for tenant in "rival", "default", "nobody":
            with refused("PERMISSION_DENIED"):
                server(rpc, key, tenant=tenant)
    results = server("BatchRecommend", key, requests=[{"tenant": "rival"}, {}])["results"]
    assert (results[0]["error"]["code"], "list" in results[1]) == ("PERMISSION_DENIED", True)
    assert server("Record", key, events=[buy("u", "A", tenant="rival"), buy("u", "A")])["accepted"] == 1
    assert [server("GetStatus", k)["pairs"] for k in (key, theirs["key"])] == [1, 0]
    with refused("NOT_FOUND"):
        server("RevokeKey", key, id=theirs["id"])
    with refused("PERMISSION_DENIED"):
        server("CreateKey", key, scope="operator")
    assert {listed["tenant"] for listed in server("ListKeys", key)["keys"]} == {"acme"}


def test_a_deleted_tenants_keys_do_not_reach_its_successor(secrets, server, store):
    stock_up(store, tenants.find(store.database, "acme"))
    assert ids(server("Bestsellers", secrets["read"]))
    server("DeleteTenant", secrets["operator"], tenant="acme")
    server("CreateTenant", secrets["operator"], tenant="acme")
    for rpc in "Bestsellers", "Record", "ListKeys":
        with refused("UNAUTHENTICATED"):
            server(rpc, secrets["admin"])
    assert server("Bestsellers", secrets["operator"], tenant="acme") == server("Bestsellers", secrets["operator"])


def test_a_key_made_by_command_works_at_once_is_stored_hashed_and_can_be_revoked(server, tmp_path, capfd):
    def run(*arguments):
        return CliRunner().invoke(main, ["key", *arguments, "--data-dir", tmp_path, "--json"]).stdout

    key = json.loads(run("create", "--tenant", "default", "--scope", "read"))["key"]
    assert server("GetStatus", key)["tenant"] == "default"
    assert json.loads(run("revoke", key))["revoked"]
    eventually(lambda: server.http("/v1/get-status", {}, key)[0] == 401, 10)
    stored = b"".join(path.read_bytes() for path in tmp_path.glob("anytimerec.db*"))
    shown = run("list") + str(server.http("/v1/get-status", {}, key)) + str(capfd.readouterr())
    assert key[-64:].encode() not in stored + shown.encode()


def test_a_key_pasted_with_a_stray_character_stays_out_of_the_log(secrets, server, caplog):
    with socket.create_connection(("127.0.0.1", server.settings.http_port)) as connection:
        connection.sendall(f"GET /metrics HTTP/1.1\r\nAuthorization: Bearer {secrets['read']}\0\r\n\r\n".encode())
        assert b" 400 " in connection.recv(100)
    assert secrets["read"][-20:] not in caplog.text


def test_the_admin_service_configures_a_running_tenant(server):
    plan = {"fee": 2, "price_per_cpu_hour": 4, "method": "slim", "settings": {"neighbors": 50}, "max_rows": 9}
    assert server("CreateTenant", tenant="acme", plan=plan)["plan"] == plan | {"cpu_seconds": 1800, "per": "hour"}
    with refused("ALREADY_EXISTS"):
        server("CreateTenant", tenant="acme")
    for bad in {"per": "week"}, {"cpu_seconds": float("nan")}, {"method": "magic"}, {"settings": {"l3": 1}}:
        with refused("INVALID_ARGUMENT"):
            server("UpdateTenant", tenant="acme", plan=bad)
    server("Bestsellers", tenant="acme")
    server("UpdateTenant", tenant="acme", plan={"requests_per_second": 0}, clear=["max_rows"])
    assert "max_rows" not in server("GetTenant", tenant="acme")["plan"]
    with refused("RESOURCE_EXHAUSTED"):
        server("Bestsellers", tenant="acme")
    with refused("INVALID_ARGUMENT", "tenant is required"):
        server("DeleteTenant")
    assert [listed["name"] for listed in server("ListTenants")["tenants"]] == ["acme", "default"]


def test_listening_beyond_loopback_needs_keys(store):
    with pytest.raises(InvalidInputError, match="needs keys"):
        check_can_listen(store, ServerSettings(host="0.0.0.0"))


def test_an_open_service_refuses_web_pages_of_other_origins(server):
    port, body = server.settings.http_port, {"events": [buy("u", "A")]}
    for headers in [
        {"Origin": "https://shop.example"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Host": f"rebound.example:{port}", "Origin": f"http://rebound.example:{port}"},
        {"Host": f"127.0.0.1.example:{port}"},
    ]:
        assert server.http("/v1/record", body, headers=headers)[0] == server.http("/metrics", headers=headers)[0] == 403
    with refused("PERMISSION_DENIED"):
        server.method("Record")(b"", metadata=[("origin", "https://shop.example")])
    assert server("GetStatus")["pairs"] == 0
    for host in f"localhost:{port}", f"127.0.0.1:{port}", f"[::1]:{port}":
        assert server.http("/v1/record", body, headers={"Host": host, "Origin": f"http://{host}"})[0] == 200


def test_with_a_certificate_both_ports_speak_only_tls(start, store, tmp_path):
    cert, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    naming = ["-addext", "subjectAltName=IP:127.0.0.1", "-out", cert, "-keyout", key]
    subprocess.run([*request.split(), *naming], check=True, capture_output=True)
    for broken in {"tls_cert": cert}, {"tls_cert": cert, "tls_key": cert}:
        with pytest.raises(InvalidInputError, match="--tls-key"):
            check_can_listen(store, ServerSettings(**broken))

    server = start(tls_cert=cert, tls_key=key)
    with refused("UNAVAILABLE"):
        server("GetStatus")
    with pytest.raises(ConnectionError):
        server.http("/healthz")
    server.channel.close()
    server.channel = grpc.secure_channel(server.target, grpc.ssl_channel_credentials(cert.read_bytes()))
    url, context = (
        f"https://127.0.0.1:{server.settings.http_port}/v1/get-status",
        ssl.create_default_context(cafile=cert),
    )
    with urllib.request.urlopen(url, b"{}", context=context) as reply:
        assert json.load(reply) == server("GetStatus")
