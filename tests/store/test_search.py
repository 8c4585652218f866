import pytest

from anytimerec.store import items, search, tenants
from anytimerec.store.items import ItemUpdate
from tests.shop import buy, send

TITLES = {"A": "Red Teapot", "B": "Teapot, red, 50% off", "C": "Красный Чайник", "red": "Blue mug", "D!": None}


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("teapot RED", ["B", "A"]),
        ("red", ["red", "B", "A"]),
        ("чайник", ["C"]),
        ("%", ["B"]),
        ("_", []),
        ("d!", ["D!"]),
        ("' OR ''='", []),
        ("", ["B", "A", "C"]),
    ],
)
def test_items_match_by_every_word_with_the_exact_id_and_best_sellers_first(database, tenant, text, found):
    items.update(database, tenant.id, [ItemUpdate(*entry) for entry in TITLES.items()])
    items.update(database, tenants.create(database, "other").id, [ItemUpdate("Z", "Red teapot")])
    send(database, tenant, buy("u1", "B"))
    assert [item.item_id for item in search.items(database, tenant, text, 3)] == found


def test_users_match_by_their_start_and_neither_guests_nor_erased_users_show(database, tenant):
    send(database, tenant, *(buy(user_id, "A") for user_id in ["ana", "anaïs", "anna", "bo"]), at_ms=1000)
    send(database, tenant, {"order_id": "o1", "item_id": "A"}, {"type": "erase_user", "user_id": "anna"})
    assert search.users(database, tenant, "an", 8) == ["ana", "anaïs"]
    assert search.users(database, tenant, "", 8) == ["ana", "anaïs", "bo"]
    assert search.users(database, tenant, "ana", 1) == ["ana"]
