"""What the columns and cells of an order file mean."""

import pytest

from tests.shop import popularity, send

SHOPIFY = """\
Name,Email,Financial Status,Paid at,Total,Created at,Lineitem quantity,Lineitem name,Lineitem sku,Billing Name,Id
#1001,a@example.com,paid,2026-03-01 10:05:00 -0500,30,2026-03-01 10:00:00 -0500,1,Tee - S,TEE-S,Buyer A,5501
#1001,,,,,,2,Mug,MUG,,
#1002,b@example.com,refunded,,10,2026-03-02 10:00:00 -0500,1,Tee - S,TEE-S,Buyer B,5502
#1002,,,,,,1,Mug,MUG,,
#1003,,paid,,10,2026-03-03 10:00:00 -0500,1,Mug,MUG,,5503
"""
WOOCOMMERCE = """\
Order Number,Order Status,Order Date,Customer User ID,First Name (Billing),SKU,Item #,Item Name,Quantity (- Refund)
71,Completed,2026-03-01 10:00,12,A,TEE-S,1,Tee - S,1
71,Completed,2026-03-01 10:00,12,A,MUG,2,Mug,0
72,wc-cancelled,2026-03-02 10:00,13,B,MUG,1,Mug,1
73,Processing,2026-03-03 10:00,0,C,MUG,1,Mug,3
"""


@pytest.mark.parametrize(
    "header",
    [
        ["CustomerID", "StockCode", "InvoiceNo", "InvoiceDate"],
        ["Customer ID", "SKU", "Order ID", "Created at"],
        ["customer_id", "PRODUCT_ID", "order_id", "TRANSACTION_DT"],
        ["Email", "Lineitem sku", "Name", "Created at"],
        ["user_id", "item_id", "order_id", "timestamp"],
    ],
    ids=",".join,
)
def test_the_usual_headers_are_recognised(load, header):
    report = load(",".join(header) + "\nu,A,o1,2026-01-05\n")
    assert report["columns"] == dict(zip(["user", "item", "order", "time"], header, strict=True))


def test_two_plausible_columns_are_named_with_the_option_that_settles_it(load):
    content = "Customer ID,Email,SKU\n7,a@example.com,A\n"
    assert "'Customer ID' and 'Email' could each be the user column: choose one with --user-column" in load.refusal(
        content
    )
    load(content, "--user-column", "Email")
    assert load.lines[0][:2] == ("a@example.com", "A")


def test_unknown_headers_can_be_named(load):
    content = "Kunde;Artikel;Menge\nu;A;3\n"
    assert "--item-column" in load.refusal(content)
    assert "there is no column 'Ware'" in load.refusal(content, "--user-column", "Kunde", "--item-column", "Ware")
    load(content, "--user-column", "Kunde", "--item-column", "Artikel", "--quantity-column", "Menge")
    assert load.lines[0][:3] == ("u", "A", 3)


def test_shopify_rows_take_the_order_fields_from_its_first_row(load):
    assert load(SHOPIFY)["skipped"] == {"cancelled": 2}
    assert load.lines == [
        ("a@example.com", "MUG", 2, "2026-03-01 15:00"),
        ("a@example.com", "TEE-S", 1, "2026-03-01 15:00"),
    ]
    assert popularity(load.database, load.tenant) == {"MUG": 2, "TEE-S": 1}


def test_woocommerce_customer_zero_is_a_guest(load):
    assert load(WOOCOMMERCE)["skipped"] == {"cancelled": 1, "quantity 0": 1}
    assert load.lines == [("12", "TEE-S", 1, "2026-03-01 10:00")]
    assert popularity(load.database, load.tenant) == {"MUG": 1, "TEE-S": 1}


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        (["01104905", "7"], ["01104905", "7"]),
        (["17850.0", "100.0"], ["17850", "100"]),
        (["17850.0", "17850.1"], ["17850.0", "17850.1"]),
        (['"=""0110"""', "'0220"], ["0110", "0220"]),
        (["NA", "null", "Na"], ["NA", "null", "Na"]),
    ],
)
def test_ids_stay_what_the_live_shop_sends(load, written, meant):
    load("user,item\n" + "".join(f"{user},A\n" for user in written))
    assert [line[0] for line in load.lines] == sorted(meant)


def test_a_negative_quantity_is_a_return_and_a_row_without_a_customer_is_a_guest_order(load):
    report = load("InvoiceNo,CustomerID,StockCode,Quantity\n1,u,A,2\n1,u,B,1\nC2,u,A,-2\n3,,B,1\n4,,B,1\n")
    assert (report["users"], report["pairs"]) == (1, 1)
    assert popularity(load.database, load.tenant) == {"B": 3}


def test_an_imported_order_and_its_live_event_count_once(load):
    load("order,user,item,quantity,time\no1,u,A,1,2026-01-05\no2,u,B,1,2026-01-06\no1,u,A,2,2026-01-05\n")
    before = load.tenant
    send(load.database, before, {"order_id": "o1", "user_id": "u", "item_id": "A", "quantity": 3})
    assert load.tenant.change == before.change
    assert load.lines[0] == ("u", "A", 3, "2026-01-05 00:00")


@pytest.mark.parametrize(("settler", "meant"), [("25/12/2026", "2026-02-01 00:00"), ("12/25/2026", "2026-01-02 00:00")])
def test_one_row_settles_day_and_month_for_the_whole_column(load, settler, meant):
    load(f"user,item,date\nu,A,1/2/2026\nu,B,{settler}\n")
    assert load.lines[0][3] == meant


def test_dates_that_no_row_settles_need_the_option(load):
    content = "user,item,date\nu,A,1/1/2026\nu,B,1/2/2026\n"
    refusal = load.refusal(content)
    assert "'1/2/2026' on line 3" in refusal
    assert "--date-order" in refusal
    load(content, "--date-order", "day-first")
    assert load.lines[1][3] == "2026-02-01 00:00"


def test_dates_in_both_orders_are_refused_with_a_line_of_each(load):
    refusal = load.refusal("user,item,date\nu,A,25/12/2026\nu,B,12/25/2026\n")
    assert "'25/12/2026' on line 2 and '12/25/2026' on line 3" in refusal


@pytest.mark.parametrize(
    "written",
    [
        "2026-03-25T14:30:00Z",
        "2026-03-25 09:30:00 -0500",
        "25.03.2026 14:30",
        "3/25/26 2:30 PM",
        "March 25, 2026 2:30 pm",
        "25-Mar-2026 14:30",
        "20260325143000",
        "1774449000",
        "1774449000000",
        "46106.60416667",
    ],
)
def test_times_are_read_as_people_and_programs_write_them(load, written):
    load(f'user,item,date\nu,A,"{written}"\n')
    assert load.lines[0][3] == "2026-03-25 14:30"


def test_a_number_that_could_be_thousands_or_decimals_needs_the_option(load):
    content = "user;item;quantity\nu;A;1,250\n"
    assert "--decimal" in load.refusal(content)
    load(content, "--decimal", ",")
    assert load.lines[0][2] == 1.25


def test_the_usual_title_goes_into_the_catalogue_and_replaces_none(load):
    load("sku,title\nB,Kettle\n")
    load("user,sku,description\nu,A,Mug\nv,A,damaged\nw,A,Mug\nu,B,KETTLE 2L\n")
    assert {item_id: item.title for item_id, item in load.catalogue.items()} == {"A": "Mug", "B": "Kettle"}
