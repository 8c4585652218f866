import pytest

from anytimerec.store import tenants
from tests.commands import run, run_json
from tests.shop import build, buy, popularity, send


def test_a_created_tenant_is_listed_and_shown_with_its_plan(store):
    created = run_json(store, "tenant create acme --cpu-seconds 60 --per day --requests-per-second 5 --max-rows 100")
    assert (
        created["plan"].items() >= {"cpu_seconds": 60, "per": "day", "requests_per_second": 5, "max_rows": 100}.items()
    )
    assert run_json(store, "tenant show acme") == created
    assert [shop["name"] for shop in run_json(store, "tenant list")["tenants"]] == ["acme", "default"]
    assert "60 CPU-s per day" in run(store, "tenant list").stdout


def test_a_fee_buys_cpu_at_the_current_price_until_a_budget_in_cpu_replaces_it(store):
    assert run_json(store, "tenant create acme --fee 5 --price-per-cpu-hour 0.5")["plan"]["cpu_seconds"] == 36_000
    assert run_json(store, "tenant set acme --price-per-cpu-hour 1")["plan"]["cpu_seconds"] == 18_000
    run_json(store, "tenant set acme --cpu-seconds 7")
    plan = run_json(store, "tenant set acme --price-per-cpu-hour 2")["plan"]
    assert (plan["cpu_seconds"], plan["fee"]) == (7, None)


def test_set_changes_only_what_is_given(store):
    before = run_json(store, "tenant create acme --method slim --set l2=50 --set l1=2 --max-rows 9 --per day")["plan"]
    after = run_json(store, "tenant set acme --set neighbors=7 --set l1= --max-rows none")["plan"]
    assert after == before | {"settings": {"l2": 50, "neighbors": 7}, "max_rows": None}


def test_a_new_method_drops_the_old_settings_and_only_method_or_settings_cause_a_rebuild(store, database, tenant):
    run_json(store, "tenant set default --method slim --set l2=50")
    send(database, tenant, buy("u1", "A", "B"))
    build(store, tenant)
    assert run_json(store, "tenant set default --cpu-seconds 900 --set l2=50.0")["state"] == "idle"
    changed = run_json(store, "tenant set default --method trending")
    assert (changed["plan"]["settings"], changed["state"]) == ({}, "building")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("create default", "exists already"),
        ("create =cmd()", "a tenant's name is"),
        ("create a --cpu-seconds -1", "cpu_seconds"),
        ("create a --cpu-seconds nan", "cpu_seconds"),
        ("create a --fee 5", "needs a price"),
        ("create a --fee 5 --price-per-cpu-hour 1 --cpu-seconds 3", "not both"),
        ("create a --fee 1e9 --price-per-cpu-hour 1", "more than the limit"),
        ("create a --method best", "choose from auto"),
        ("create a --set l3=1", "the settings are"),
        ("create a --set l2", "NAME=VALUE"),
        ("create a --max-rows many", "a number, or none"),
        ("set default", "at least one option"),
        ("set default --per day --set l2=-1", "l2"),
        ("set nobody --per day", "no tenant 'nobody'"),
    ],
)
def test_a_bad_plan_is_refused_with_its_reason_and_changes_nothing(store, database, line, message):
    before = tenants.every(database)
    result = run(store, "tenant " + line)
    assert result.exit_code in (1, 2)
    assert message in result.stderr
    assert tenants.every(database) == before


def test_delete_asks_first_then_leaves_no_trace_and_spares_the_others(store, database, tenant, tmp_path):
    doomed = tenants.create(database, "doomed")
    for shop in tenant, doomed:
        send(database, shop, buy(f"{shop.name}-user", f"{shop.name}-item", "B"))
        build(store, shop)

    assert run(store, "tenant delete doomed", "n\n").exit_code == 1
    assert popularity(database, doomed)

    assert run_json(store, "tenant delete doomed --yes") == {"deleted": "doomed"}
    stored = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert b"doomed" not in stored
    assert doomed.id.encode() not in stored
    assert b"default-user" in stored
    assert (bool(store.files.list(doomed.id)), bool(store.files.list(tenant.id))) == (False, True)
    assert run_json(store, "tenant create doomed")["lines"] == 0
