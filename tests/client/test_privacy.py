"""Exporting a user's data, and erasing it from everything that the service keeps."""

import json
import struct
import subprocess
import sys
from datetime import datetime

import pytest
from click.testing import CliRunner

from anytimerec.cli.main import main
from anytimerec.client import Client
from anytimerec.evaluation.synthetic import generate
from anytimerec.model.ensemble import finished_anchors
from anytimerec.server.recommender import Recommender
from anytimerec.store import histories, ledger, tenants, versions
from anytimerec.store.clock import now_ms
from anytimerec.store.models import Loader
from anytimerec.v1.recommender_pb2 import RecommendRequest
from tests.service import Service
from tests.shop import build, buy, send

SHOP = generate(3_000, 300, 60)
EVENTS = [
    buy(f"customer-{user:03}@example.com", f"i{item}", order_id=f"order-{order}", timestamp=time_ms)
    for user, item, order, time_ms in zip(
        *(column.tolist() for column in (SHOP.users, SHOP.items, SHOP.orders, SHOP.times_ms)), strict=True
    )
]


@pytest.fixture
def run(tmp_path):
    def run(*arguments):
        result = CliRunner().invoke(main, [*arguments, "--data-dir", str(tmp_path), "--json"], catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return json.loads(result.stdout)

    return run


@pytest.fixture
def anchor(store, database, tenant):
    """The id of a user on whom a local model is anchored, in a shop with two versions and no budget left."""
    tenants.configure(database, tenant.id, method="mra-score", settings={"local_models": 3})
    for half in EVENTS[:2_000], EVENTS[2_000:]:
        for start in range(0, len(half), 100):  # small transactions make SQLite move rows about
            send(database, tenant, *half[start : start + 100])
        build(store, tenant)
    tenants.configure(database, tenant.id, cpu_seconds=0)
    model = Loader(store.files).load(versions.every(database, tenant.id)[0])
    [(user_id,)] = database.rows("SELECT user_id FROM buyers WHERE number = ?", finished_anchors(model)[0])
    return user_id.decode()


def files_holding(folder, *texts):
    """Search with another process: closing a file would drop the locks that SQLite holds on it in this one."""
    script = "import pathlib as p, sys; print(*(f.name for f in p.Path(sys.argv[1]).rglob('*') if f.is_file()"
    script += " and any(bytes.fromhex(text) in f.read_bytes() for text in sys.argv[2:])))"
    return subprocess.check_output([sys.executable, "-c", script, folder, *(text.hex() for text in texts)]).split()


def traces(database, tenant, user_id):
    """The user's id, and the order key and time of each of their lines, as the database writes them."""
    lines = histories.of_user(database, tenant, user_id).tolist()
    return [user_id.encode(), *(struct.pack("<Qq", order, time_ms) for _, order, time_ms, _ in lines)]


def test_erasing_through_the_running_service_leaves_the_id_in_no_file_and_needs_no_budget(
    anchor, database, tenant, tmp_path
):
    assert files_holding(tmp_path, anchor.encode())
    spent = ledger.spending(database, tenants.get(database, tenant.id), now_ms()).cpu_us
    with (
        Service(tmp_path / "log", "--data-dir", tmp_path, "--role", "server") as service,
        Client(f"127.0.0.1:{service.grpc_port}") as client,
    ):
        assert client.recommend(anchor) != client.recommend("a stranger")
        assert client.record([{"type": "erase_user", "user_id": anchor}]).accepted == 1
        assert files_holding(tmp_path, anchor.encode()) == []
        assert client.recommend(anchor) == client.recommend("a stranger")
    assert len(list(tmp_path.glob("models/*/*.model"))) == 2
    assert ledger.spending(database, tenants.get(database, tenant.id), now_ms()).cpu_us == spent


def test_no_model_holds_a_history_and_a_compacting_erasure_leaves_no_line(anchor, run, database, tenant, tmp_path):
    stored = traces(database, tenant, anchor)
    assert files_holding(tmp_path, *stored[1:])
    assert files_holding(tmp_path / "models", b"customer-", *stored) == []
    assert run("user", "erase", anchor, "--compact")["erased_lines"] == len(stored) - 1
    assert files_holding(tmp_path, *stored) == []


def test_an_erased_anchor_leaves_the_loaded_ensemble_at_once(anchor, run, store):
    basket = [event["items"][0]["item_id"] for event in EVENTS if event["user_id"] == anchor]
    request = RecommendRequest(item_ids=basket)
    with Recommender(store) as serving:
        before = serving.recommend(request)
        run("user", "erase", anchor)
        after = serving.recommend(request)
    with Recommender(store) as restarted:
        assert restarted.recommend(request) == after != before


def test_neither_a_replay_nor_a_rollback_brings_the_history_back(anchor, run, database, tenant, store, tmp_path):
    run("user", "erase", anchor)
    erased = tenants.get(database, tenant.id)
    send(database, tenant, *EVENTS)
    assert tenants.get(database, tenant.id) == erased
    assert run("model", "rollback")["model_version"] == 1
    assert run("recommend", "--user", anchor) == run("recommend", "--user", "a stranger")
    assert run("user", "export", anchor)["lines"] == []
    assert files_holding(tmp_path, anchor.encode()) == []


def test_an_export_holds_every_line_of_one_user_and_no_other(run, database, tenant):
    returned = {"type": "return", "user_id": "u", "item_id": "A", "quantity": 0.5, "timestamp": "2026-01-07T00:00:00Z"}
    bought = buy("u", "A", "B", order_id="o1", timestamp="2026-01-05T08:26:00.250Z")
    send(database, tenant, returned, bought, buy("v", "C"))
    lines = run("user", "export", "u")["lines"]
    assert [(line["timestamp"], line["type"], line["item_id"], line["quantity"]) for line in lines] == [
        ("2026-01-05T08:26:00.250Z", "purchase", "A", 1),
        ("2026-01-05T08:26:00.250Z", "purchase", "B", 1),
        ("2026-01-07T00:00:00Z", "return", "A", 0.5),
    ]
    assert lines[0]["order_key"] == lines[1]["order_key"]


def test_the_command_erases_lines_dated_ahead_and_later_purchases_start_anew(run, database, tenant):
    ahead_ms = now_ms() + 8 * 3_600_000
    send(database, tenant, buy("u", "A"), buy("u", "B", timestamp=ahead_ms))
    assert run("user", "erase", "u")["erased_lines"] == 2
    send(database, tenant, buy("u", "C", timestamp=ahead_ms + 1))
    exported = run("user", "export", "u")
    assert [line["item_id"] for line in exported["lines"]] == ["C"]
    assert round(datetime.fromisoformat(exported["erased_up_to"]).timestamp() * 1000) == ahead_ms


def test_a_tenant_at_its_stored_data_limit_can_still_erase(run, database, tenant):
    send(database, tenant, buy("u", "A"))
    tenants.configure(database, tenant.id, max_rows=0)
    run("user", "erase", "u")
    assert tenants.get(database, tenant.id).lines == 0
