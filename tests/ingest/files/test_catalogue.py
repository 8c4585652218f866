import json

SHOPIFY = """\
Handle,Title,Product Category,Published,Option1 Value,Variant SKU,Variant Inventory Qty,Variant Price,Image Src,Status
tee,Tee,Apparel > Shirts,TRUE,S,TEE-S,4,19.00,front.png,active
tee,,,,M,TEE-M,0,21.00,,
tee,,,,,,,,back.png,
"""
WOOCOMMERCE = """\
ID,Type,SKU,Name,Published,Description,In stock?,Stock,Sale price,Regular price,Categories,Parent
11,variation,TEE-S,Tee - S,1,Soft,1,,15,19,"Clothing > Shirts, Hats\\, caps",TEE
12,simple,MUG,Mug,1,Large,0,,,"1,250.50",Kitchen,
"""


def entries(load):
    return {
        item_id: (item.title, json.loads(item.categories or "[]"), item.price, bool(item.available), item.group_id)
        for item_id, item in load.catalogue.items()
    }


def test_shopify_variants_share_their_product_fields(load):
    report = load(SHOPIFY)
    assert (report["kind"], report["rejected"]) == ("catalogue", 0)
    assert entries(load) == {
        "TEE-S": ("Tee", ["Apparel", "Shirts"], 19, True, "tee"),
        "TEE-M": ("Tee", ["Apparel", "Shirts"], 21, False, "tee"),
    }


def test_woocommerce_products_are_recognised(load):
    load(WOOCOMMERCE)
    assert entries(load) == {
        "TEE-S": ("Tee - S", ["Clothing", "Shirts", "Hats, caps"], 19, True, "TEE"),
        "MUG": ("Mug", ["Kitchen"], 1250.5, False, None),
    }


def test_json_lines_hold_the_fields_of_update_items(load):
    load(
        '{"item_id": 7}\n{"item_id": "A", "categories": ["x", "y"], "price": 2.5, "available": false, "group_id": "g"}'
    )
    assert entries(load) == {"7": (None, [], None, True, None), "A": (None, ["x", "y"], 2.5, False, "g")}


def test_a_stock_list_changes_only_what_it_holds(load):
    load("sku,title,price\nA,Mug,3\nB,Pot,4\n")
    load("sku,quantity,price\nA,0,\nB,12,5\n", "--catalogue")
    assert entries(load) == {"A": ("Mug", [], 3, False, None), "B": ("Pot", [], 5, True, None)}


def test_a_row_of_totals_is_not_an_item(load):
    assert load("sku,title,price\nA,Mug,3\nTOTAL,Total cereal,4\nTotal,,7\n")["skipped"] == {"a row of totals": 1}
    assert set(load.catalogue) == {"A", "TOTAL"}


def test_bad_entries_are_rejected_alone(load):
    report = load("sku,price,available\nA,3,yes\nB,-1,yes\nC,ask,yes\nD,3,maybe\n,3,yes\n")
    assert [tuple(rejection.values()) for rejection in report["rejections"]] == [
        (3, "price must be a number, zero or more"),
        (4, "price 'ask' is not a number"),
        (5, "available 'maybe' is not a yes, a no or a count of stock"),
        (6, "the row has no item"),
    ]
    assert set(load.catalogue) == {"A"}
