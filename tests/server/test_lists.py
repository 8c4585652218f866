import pytest

from tests.server.running import ITEMS, ids, refused
from tests.service import eventually
from tests.shop import build, buy, send

LISTS = [
    ("Recommend", {"user_id": "u0"}),
    ("Recommend", {"user_id": "stranger"}),
    ("Recommend", {"item_ids": ["cup"]}),
    ("SimilarItems", {"item_id": "cup"}),
    ("SimilarItems", {"item_id": "unknown"}),
    ("BoughtTogether", {"item_ids": ["cup"]}),
    ("BuyAgain", {"user_id": "u11"}),
    ("Bestsellers", {}),
    ("Bestsellers", {"trending": True}),
]


def every_list(server, **rules):
    batch = server("BatchRecommend", requests=[{"user_id": "u0", **rules}])["results"][0]["list"]
    return [*(ids(server(rpc, **fields, **rules)) for rpc, fields in LISTS), ids(batch)]


def test_a_user_never_seen_before_gets_the_neighbors_of_their_purchase(shop):
    shop("Record", events=[buy("new", "cup")])
    reply = shop("Recommend", user_id="new", explain=True)
    first = reply["items"][0]
    assert (first["item_id"], first["source"], first["because"]) == ("saucer", "model", ["cup"])
    assert set(ids(reply)) == ITEMS - {"cup"}
    assert {item["item_id"]: item["source"] for item in reply["items"]}["bag"] == "fallback"


def test_a_purchase_stored_by_another_process_leaves_the_very_next_answer(shop, database, tenant):
    assert "pot" in ids(shop("Recommend", user_id="u0"))
    send(database, tenant, buy("u0", "pot"))
    assert "pot" not in ids(shop("Recommend", user_id="u0"))
    assert "pot" in ids(shop("Recommend", user_id="u0", include_purchased=True))


def test_a_return_and_an_erasure_change_the_next_answer(shop):
    shop("Record", events=[{"type": "return", "user_id": "u0", "order_id": "o0", "item_id": "saucer"}])
    assert ids(shop("Recommend", user_id="u0"))[0] == "saucer"
    shop("Record", events=[{"type": "erase_user", "user_id": "u0"}])
    assert shop("Recommend", user_id="u0") == shop("Recommend", user_id="stranger")
    assert ids(shop("BuyAgain", user_id="u0")) == []


def test_buy_again_lists_an_item_first_sold_a_moment_ago(shop, database, tenant):
    assert set(ids(shop("BuyAgain", user_id="u0"))) == {"cup", "saucer"}
    send(database, tenant, buy("u0", "novelty"))
    assert set(ids(shop("BuyAgain", user_id="u0"))) == {"cup", "saucer", "novelty"}


def test_a_basket_adds_to_the_history_and_is_never_recommended(shop):
    reply = shop("Recommend", user_id="u0", item_ids=["pot", "pot", "unknown"], explain=True)
    assert (ids(reply)[0], reply["items"][0]["because"]) == ("spoon", ["pot"])
    assert set(ids(reply)) == ITEMS - {"cup", "saucer", "pot"}


@pytest.mark.parametrize(("rpc", "fields"), [LISTS[3], LISTS[5]])
def test_lists_about_an_item_name_it_as_the_reason(shop, rpc, fields):
    reply = shop(rpc, explain=True, limit=2, **fields)
    assert [(item["item_id"], item["because"]) for item in reply["items"]] == [("saucer", ["cup"]), ("pot", ["cup"])]


def test_an_unavailable_top_seller_leaves_every_list_without_a_rebuild(shop):
    assert all("bag" in listed for listed in every_list(shop))
    shop("UpdateItems", items=[{"item_id": "bag", "available": False}])
    assert not any("bag" in listed for listed in every_list(shop))
    assert (
        ids(shop("Bestsellers", filter={"only_item_ids": ["bag"]}, boosts=[{"item_ids": ["bag"], "factor": 9}])) == []
    )


def test_a_catalogue_change_reaches_another_server(shop, start):
    assert ids(shop("Bestsellers"))[0] == "bag"
    start()("UpdateItems", items=[{"item_id": "bag", "available": False}])
    eventually(lambda: "bag" not in ids(shop("Bestsellers")), 10)


def test_filters_keep_exactly_the_items_that_qualify_in_every_list(shop):
    catalogue = [
        {"item_id": "saucer", "categories": ["china"], "price": 4},
        {"item_id": "pot", "categories": ["china", "gifts"], "price": 19.99},
        {"item_id": "bag", "categories": ["gifts"], "price": 0},
    ]
    shop("UpdateItems", items=catalogue)
    unfiltered = every_list(shop)
    for rules, qualifying in [
        ({"only_item_ids": []}, set()),
        ({"only_item_ids": ["hat", "bag", "unknown"]}, {"hat", "bag"}),
        ({"exclude_item_ids": ["saucer", "unknown"]}, ITEMS - {"saucer"}),
        ({"categories": ["gifts", "unknown"]}, {"pot", "bag"}),
        ({"categories": ["unknown"]}, set()),
        ({"min_price": 4, "max_price": 19.99}, {"saucer", "pot"}),
        ({"max_price": 0}, {"bag"}),
        ({"categories": ["china"], "min_price": 5, "only_item_ids": ["pot", "bag"]}, {"pot"}),
    ]:
        assert every_list(shop, filter=rules) == [[i for i in listed if i in qualifying] for listed in unfiltered]


def test_a_number_among_allowed_ids_is_its_text(server):
    server("Record", events=[buy("u0", "17", "A", "B")])
    assert ids(server("Bestsellers", filter={"only_item_ids": ["", 17, "B"]})) == ["17", "B"]


def test_a_repeated_allow_list_finds_an_item_that_is_new_since(shop):
    rules = {"only_item_ids": ["hat", "scarf"]}
    assert ids(shop("Bestsellers", filter=rules)) == ["hat"]
    shop("Record", events=[buy("u0", "scarf")])
    assert ids(shop("Bestsellers", filter=rules)) == ["hat", "scarf"]


def test_excluding_the_best_of_six_items_still_gives_two(shop):
    assert ids(shop("Bestsellers", limit=2, filter={"exclude_item_ids": ["bag"]})) == ["cup", "saucer"]


def test_an_update_changes_only_the_fields_that_are_present(shop):
    shop("UpdateItems", items=[{"item_id": "hat", "categories": ["wear"], "price": 5}])
    shop("UpdateItems", items=[{"item_id": "hat", "price": 7}])
    assert ids(shop("Bestsellers", filter={"categories": ["wear"], "min_price": 6})) == ["hat"]
    shop("UpdateItems", items=[{"item_id": "hat", "categories": []}])
    assert ids(shop("Bestsellers", filter={"categories": ["wear"]})) == []


def test_one_bad_update_applies_none(shop):
    with refused("INVALID_ARGUMENT", "items[1]: price"):
        shop("UpdateItems", items=[{"item_id": "bag", "available": False}, {"item_id": "hat", "price": -1}])
    assert "bag" in ids(shop("Bestsellers"))


def test_a_listed_item_that_never_sold_comes_last(shop):
    shop("UpdateItems", items=[{"item_id": "scarf", "categories": ["wear"]}])
    assert ids(shop("Bestsellers"))[-2:] == ["hat", "scarf"]
    assert ids(shop("Recommend", user_id="u0", filter={"categories": ["wear"]})) == ["scarf"]


def test_boosts_reorder_by_id_and_by_category(shop):
    shop("UpdateItems", items=[{"item_id": "bag", "categories": ["luggage"]}])
    boosts = [{"item_ids": ["hat"], "factor": 100}, {"categories": ["luggage"], "factor": 0.01}]
    assert ids(shop("Bestsellers", boosts=boosts)) == ["hat", "cup", "saucer", "pot", "spoon", "bag"]
    extreme = [{"item_ids": ["hat"], "factor": 1e6}] * 50 + [{"item_ids": ["cup"], "factor": 1e-300}] * 50
    scores = [item["score"] for item in shop("Bestsellers", boosts=extreme)["items"]]
    assert len(scores) == len(ITEMS)
    assert 0 < min(scores) < max(scores) < 1e30


def test_a_list_holds_one_item_of_a_variant_group(shop):
    shop("UpdateItems", items=[{"item_id": item_id, "group_id": "set"} for item_id in ("saucer", "pot", "bag")])
    assert all(len({"saucer", "pot", "bag"} & set(listed)) == 1 for listed in every_list(shop))
    assert ids(shop("SimilarItems", item_id="cup")) == ["saucer", "spoon", "hat"]


def test_pages_join_up_to_the_whole_list(shop):
    pages = [every_list(shop, limit=2, offset=offset) for offset in (0, 2, 4, 6)]
    assert [[item for page in paged for item in page] for paged in zip(*pages, strict=True)] == every_list(shop)


def test_degenerate_shops_get_valid_replies(server, store, tenant):
    assert every_list(server, explain=True) == [[]] * (len(LISTS) + 1)
    for version, event in enumerate([buy("u0", "cup"), buy("u1", "cup"), buy("u0", "bag")], 1):
        server("Record", events=[event])
        every_list(server, explain=True)
        build(store, tenant)
        eventually(lambda version=version: server("Bestsellers")["model_version"] == version)
        assert ids(server("Recommend", user_id="stranger"))[0] == "cup"
        assert all(set(listed) <= {"cup", "bag"} for listed in every_list(server, explain=True))


def test_each_request_of_a_batch_succeeds_or_fails_alone(shop):
    requests = [{"user_id": "u0"}, {"limit": 1001}, {"tenant": "nobody"}, {"filter": {"only_item_ids": []}}]
    results = shop("BatchRecommend", requests=requests)["results"]
    assert results[0]["list"] == shop("Recommend", user_id="u0")
    assert [result["error"]["code"] for result in results[1:3]] == ["INVALID_ARGUMENT", "NOT_FOUND"]
    assert ids(results[3]["list"]) == []


def test_a_batch_lists_for_every_user_what_single_calls_do(shop):
    shop("Record", events=[buy("hoarder", "cup", *(f"i{n}" for n in range(1500)))])  # a history of several chunks
    requests = [{"user_id": user_id} for user_id in ["hoarder", "", "stranger", *(f"u{n % 24}" for n in range(60))]]
    results = shop("BatchRecommend", requests=requests)["results"]
    assert [result["list"] for result in results] == [shop("Recommend", **request) for request in requests]


def test_a_duplicate_or_a_bad_event_takes_no_other_with_it(server):
    events = [buy("u1", "A"), buy("u1", "A"), {"user_id": "u1"}, buy("u2", "B"), buy("u3", "C", tenant="other")]
    for _ in range(2):
        reply = server("Record", events=events)
        assert (reply["accepted"], [rejection["index"] for rejection in reply["rejected"]]) == (3, [2, 4])
        assert server("GetStatus")["pairs"] == 2
