"""The dashboard in a real Chromium, against the real server."""

import json
import shutil
import urllib.error
import urllib.request
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from anytimerec.evaluation.synthetic import generate
from anytimerec.store import items, keys, offsets, tenants, traffic
from anytimerec.store.clock import now_ms
from anytimerec.store.recording import record
from anytimerec.store.store import Store
from tests.commands import charge
from tests.service import Service
from tests.shop import build, buy, send

MARKUP = '<img src=x onerror="document.title=1"><b>Teapot</b> &amp; </script>'
MARKUP_USER = "<i>ana</i>"

expect.set_options(timeout=30_000)


@contextmanager
def serving(folder):
    """A server with the shop `acme`, whose texts hold markup, and the shop `rival`."""
    store = Store(str(folder / "anytimerec.db"), str(folder / "models"))
    database = store.database
    acme = tenants.create(database, "acme", method="slim", settings={"l1": 0}, price_per_cpu_hour=3.6)
    send(database, acme, *(buy(f"u{n}", "pot", "cup") for n in range(5)), buy(MARKUP_USER, "pot"), buy("bo", "hat"))
    items.update(database, acme.id, [items.ItemUpdate("pot", MARKUP, [MARKUP]), items.ItemUpdate("cup", "W" * 1000)])
    build(store, acme)
    send(database, tenants.create(database, "rival"), buy("rival-user", "rival-item"))
    offsets.move(database, offsets.Position("purchases", 0), offsets.Position("purchases", 0, 9, lag_records=1234), 7)
    with Service(folder / "log", "--role", "server", "--data-dir", folder) as service:
        service.store, service.url = store, f"http://127.0.0.1:{service.http_port}/"
        yield service
    database.close()


@pytest.fixture(scope="module")
def open_service(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("open")) as service:
        yield service


@pytest.fixture(scope="module")
def locked_service(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("locked")) as service:
        yield service


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser):
    """Fails the test on a script error, a breach of the content security policy, or a request to another host."""
    page, faults = browser.new_page(viewport={"width": 1300, "height": 900}), []
    page.on("pageerror", faults.append)
    page.on("console", lambda message: "Failed to load resource" in message.text or faults.append(message.text))
    page.on("request", lambda request: request.url.startswith("http://127.0.0.1:") or faults.append(request.url))
    yield page
    page.close()
    assert faults == []


def new_key(service, scope, tenant=None):
    database = service.store.database
    return keys.create(database, scope, tenant and tenants.find(database, tenant).id, now_ms())


def sign_in(page, secret):
    page.get_by_label("API key").fill(secret)
    page.get_by_role("button", name="Sign in").click()


def post(service, view, headers, **request):
    try:
        asking = urllib.request.Request(f"{service.url}dashboard/{view}", json.dumps(request).encode(), headers)
        with urllib.request.urlopen(asking) as reply:
            return json.load(reply)
    except urllib.error.HTTPError as refusal:
        return refusal.code


def card(page, title):
    return page.locator(".card", has=page.get_by_role("heading", name=title, exact=True))


def test_tenants_can_be_filtered_paged_and_sorted(page, open_service):
    for n in range(60):
        tenants.create(open_service.store.database, f"shop{n:02}")
    page.goto(open_service.url)
    names = page.locator("tbody .name")
    expect(card(page, "Consumer lag")).to_contain_text("1,2347 dead letters")
    page.get_by_label("Filter by name").fill("SHOP")
    page.get_by_role("button", name="Next").click()
    expect(names).to_have_text([f"shop{n}" for n in range(25, 50)])
    page.get_by_role("button", name="Tenant").click()
    expect(names.first).to_have_text("shop59")
    page.get_by_label("Filter by name").fill("nobody")
    expect(page.get_by_text("No tenant matches")).to_be_visible()


def test_a_tenants_page_shows_its_ledger_quality_and_traffic(page, open_service):
    database = open_service.store.database
    shop = tenants.create(database, "measured")
    record(database, shop.id, generate().changes())
    summary = build(open_service.store, shop).version.summary
    charge(database, shop, now_ms() - 3 * 3_600_000, error=MARKUP, forfeited=2_500_000)
    traffic.add(database, shop.id, now_ms(), {"model_items": 30, "fallback_items": 10, "rejected_events": 17})

    page.goto(open_service.url + "#/measured")
    expect(card(page, "Fallbacks")).to_contain_text("25%")
    expect(card(page, "Traffic")).to_contain_text("refusals17Consumer lag, now1,234 records")
    expect(card(page, "Model versions").locator("tbody tr")).to_contain_text(["v1 Serving"])
    expect(page.get_by_text("The last build failed. " + MARKUP)).to_be_visible()
    card(page, "Quality against CPU").locator(".point.minor").hover()
    expect(page.locator(".tip:visible b")).to_have_text([f"{summary[n]:.4f}" for n in ("ndcg", "bestsellers_ndcg")])

    expect(card(page, "Budget spent")).not_to_contain_text("forfeited")
    page.get_by_text("Day", exact=True).click()
    page.locator(".bar", has_text="forfeited").hover()
    expect(page.locator(".tip:visible")).to_contain_text("forfeited2.5")


def test_an_empty_and_an_unknown_tenant_each_say_so(page, open_service):
    page.goto(open_service.url + "#/default")
    expect(page.locator(".empty strong")).to_have_text(
        ["Nothing spent in this span", "No measurement yet", "No model yet"]
    )
    page.goto(open_service.url + "#/nobody")
    expect(page.get_by_text("there is no tenant 'nobody'")).to_be_visible()


def test_the_playground_gives_titles_and_reasons_and_markup_stays_text(page, open_service):
    page.goto(open_service.url + "#/acme/playground")
    page.get_by_role("button", name=MARKUP_USER).click()
    results = page.locator(".results li")
    expect(results.locator("strong")).to_have_text(["W" * 1000, "hat"])
    expect(results.first.locator(".because")).to_have_text("Because of " + MARKUP)
    expect(results.last).to_contain_text("Fallback")

    page.get_by_label("Search items and users").fill("www")
    expect(page.locator(".found .option")).to_have_count(1)
    page.locator(".found .option").click()
    page.get_by_text("Similar", exact=True).click()
    expect(results.first.locator("strong")).to_have_text(MARKUP)
    assert page.locator("main img, main b, main i, main script").count() == 0


@pytest.mark.parametrize("address", ["#/", "#/acme", "#/acme/playground"])
def test_a_phone_needs_no_sideways_scrolling(page, open_service, address):
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto(open_service.url + address)
    expect(page.locator("tbody tr, .option").first).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_the_policy_stops_markup_even_if_a_script_tried_to_write_it(browser, open_service):
    page = browser.new_page()
    page.goto(open_service.url)
    with pytest.raises(Exception, match="TrustedHTML"):
        page.evaluate("document.body.innerHTML = '<b>bold</b>'")
    page.close()


@pytest.mark.parametrize("headers", [{"Origin": "https://shop.example"}, {"Host": "shop.example"}])
def test_an_open_service_gives_another_origin_nothing(open_service, headers):
    assert post(open_service, "tenants", headers) == 403


def test_an_operator_signs_in_sees_every_tenant_and_signs_out(page, locked_service):
    _, secret = new_key(locked_service, keys.OPERATOR)
    assert post(locked_service, "tenants", {"Authorization": f"Bearer {secret}"})["operator"]
    page.goto(locked_service.url)
    sign_in(page, "wrong")
    expect(page.get_by_text("That key was refused.")).to_be_visible()
    sign_in(page, secret)
    expect(page.locator("tbody .name")).to_have_text(["acme", "default", "rival"])
    assert secret not in page.url + locked_service.log.read_text()
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_label("API key")).to_be_visible()


def test_a_tenants_key_sees_its_own_shop_until_it_is_revoked(page, locked_service):
    key, secret = new_key(locked_service, keys.READ, "acme")
    assert post(locked_service, "tenants", {"Authorization": f"Bearer {secret}"})
    page.goto(locked_service.url)
    sign_in(page, secret)
    expect(card(page, "Model served")).to_contain_text("v1")
    expect(page.locator(".links a")).to_have_text(["acme"])
    keys.revoke(locked_service.store.database, key.id, now_ms())
    expect(page.get_by_text("That key was refused.")).to_be_visible()
    assert "acme" not in page.inner_text("body")


@pytest.mark.parametrize("view", ["tenant", "search", "items"])
def test_no_call_reaches_another_tenant_or_works_without_a_key(locked_service, view):
    headers = {"Authorization": "Bearer " + new_key(locked_service, keys.ADMIN, "acme")[1]}
    assert [post(locked_service, view, headers, tenant=name) for name in ("rival", "nobody")] == [403, 403]
    assert "rival" not in json.dumps([post(locked_service, view, headers), post(locked_service, "tenants", headers)])
    assert post(locked_service, view, {}, tenant="acme") == post(locked_service, "tenants", {}) == 401


def test_only_an_admin_lists_users_and_only_the_operator_counts_all_dead_letters(locked_service):
    reader, admin = ({"Authorization": "Bearer " + new_key(locked_service, s, "acme")[1]} for s in ("read", "admin"))
    assert len(post(locked_service, "search", admin, text="u")["users"]) == 5
    assert [post(locked_service, "search", reader, text=text)["users"] for text in ("u", "u1")] == [[], ["u1"]]
    assert "dead_letters" not in post(locked_service, "tenant", admin)["service"]


@pytest.mark.parametrize(
    "request_", [{"span": "year"}, {"text": "x" * 257}, {"text": "\0"}, {"item_ids": ["a"] * 1001}]
)
def test_a_bad_request_is_refused(open_service, request_):
    assert post(open_service, "search", {}, **request_) == 400
