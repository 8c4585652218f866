"""Rejections, dry runs, repeats, interruptions and real files."""

import csv
import random
from collections import Counter

import pytest

from anytimerec.evaluation.synthetic import generate
from anytimerec.ingest.files import delimited, spill
from anytimerec.ingest.files.history import read_history
from anytimerec.ingest.files.importing import import_file
from anytimerec.ingest.files.report import Report
from anytimerec.ingest.files.table import Options
from tests.shop import dataset, popularity, send

FAULTY = f"""\
order,user,item,title,quantity,date
1,u,A,"two
lines",1,2026-01-05
2,u,,,1,2026-01-05

3,u,B,,many,2026-01-05
4,u,B,,1,soon
5,u,B,"an open quote,1,2026-01-05
6,u,B,too,many,1,2026-01-05
7,u,4.71E+12,,1,2026-01-05
8,u,{"B" * 257},,1,2026-01-05
,,B,,1,2026-01-05
9,u,B,,2000000000,2026-01-05
10,u,C,,1,2026-01-05
"""
REJECTIONS = [
    (4, "the row has no item"),
    (6, "quantity 'many' is not a number"),
    (7, "time 'soon' is not a date between the years 1970 and 9999"),
    (8, "cells: the row has 4, the header 6"),
    (9, "cells: the row has 7, the header 6"),
    (10, "a spreadsheet has rounded the item id to '4.71E+12'"),
    (11, "characters in the item id: 257 is over the limit of 256"),
    (12, "the row has no user, and no order to make it a guest order"),
    (13, "quantity is over the limit of 1,000,000,000"),
]


@pytest.fixture
def shuffled(tmp_path, monkeypatch):
    """A file of many blocks and parts, whose orders lie scattered, and the quantities that it holds."""
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 50_000)
    monkeypatch.setattr(spill, "PART_ROWS", 2_000)
    shop = generate(10_000, 300, 100)
    rows = list(zip(shop.orders.tolist(), shop.users.tolist(), shop.items.tolist(), strict=True))
    rows += rows[::3]
    random.Random(0).shuffle(rows)
    path = tmp_path / "orders.csv"
    path.write_text("order,user,item\n" + "".join(f"o{order},u{user},i{item}\n" for order, user, item in rows))
    return path, sorted((f"u{user}", f"i{item}", count) for (_, user, item), count in Counter(rows).items())


def test_bad_rows_are_reported_with_line_and_reason_and_the_rest_is_kept(load, tmp_path):
    report = load(FAULTY, "--rejects", tmp_path / "rejects.csv")
    assert [tuple(rejection.values()) for rejection in report["rejections"]] == REJECTIONS
    assert [line[1] for line in load.lines] == ["A", "C"]
    with (tmp_path / "rejects.csv").open() as file:
        assert sorted((int(row["line"]), row["reason"]) for row in csv.DictReader(file)) == REJECTIONS


def test_a_file_without_one_good_row_fails(load):
    assert "no row could be imported" in load.refusal("user,item\nu,\n")


def test_the_list_of_rejections_cannot_overwrite_the_file(load, tmp_path):
    assert "that is the file to import" in load.refusal(FAULTY, "--rejects", tmp_path / "export")
    assert (tmp_path / "export").read_text() == FAULTY


def test_a_dry_run_shows_how_the_file_was_understood_and_stores_nothing(load):
    output = load.run("CustomerID,StockCode,InvoiceDate\n17850.0,A\x1b[2J,25/3/2026\n12.0,,\n", "--dry-run").stdout
    shown = [" ".join(line.split()) for line in output.splitlines()]
    assert {"user CustomerID", "item StockCode", "time InvoiceDate", "Note: dates are day-first"} <= set(shown)
    assert r"2 17850 A\x1b[2J 2026-03-25T00:00:00+00:00 1.0" in shown
    assert "line 3: the row has no item" in shown
    assert load.tenant.items == 0


def test_an_order_adds_up_across_the_file_and_a_second_import_changes_nothing(load, shuffled):
    path, quantities = shuffled
    load(path)
    before = load.tenant
    load(path)
    assert [line[:3] for line in load.lines] == quantities
    assert load.tenant == before


def test_an_interrupted_import_can_be_run_again(load, shuffled):
    def interrupt(what, done, total):
        if what == "Writing" and done > total / 2:
            raise KeyboardInterrupt

    path, quantities = shuffled
    with pytest.raises(KeyboardInterrupt):
        import_file(load.database, load.tenant, path, Options(), Report(progress=interrupt))
    assert 0 < len(load.lines) < len(quantities)
    pairs = {line[:2] for line in quantities}
    assert load(path)["pairs"] == len(pairs)
    assert [line[:3] for line in load.lines] == quantities
    assert popularity(load.database, load.tenant) == Counter(item for _, item in pairs)


@pytest.mark.parametrize("content", ["user,item\nu,A\nv,A\n", "user,item,date\nu,A,2020-01-05\nv,A,2020-01-05\n"])
def test_importing_again_does_not_bring_an_erased_user_back(load, content):
    load(content)
    send(load.database, load.tenant, {"type": "erase_user", "user_id": "u"})
    load(content)
    assert [line[0] for line in load.lines] == ["v"]


def test_evaluation_reads_the_purchases_of_known_users_oldest_first(tmp_path):
    path = tmp_path / "orders.csv"
    path.write_text("order,user,item,quantity,time\n1,v,B,1,30\n2,u,B,1,20\n3,,A,1,5\n4,u,B,-1,40\n5,v,A,1,10\n")
    history, item_ids = read_history(path)
    rows = zip(history.buyers, history.items, history.times_s, strict=True)
    assert [(history.user_ids[buyer], item_ids[item], time_s) for buyer, item, time_s in rows] == [
        ("v", "A", 10),
        ("u", "B", 20),
        ("v", "B", 30),
    ]


@pytest.mark.parametrize(
    ("name", "users", "pairs"), [("ta-feng.csv.gz", 32_266, 743_228), ("online-retail.csv.gz", 4_372, 265_220)]
)
def test_published_files_import_without_options(load, name, users, pairs):
    report = load(dataset(name) or pytest.skip("ANYTIMEREC_DATASETS is not set"))
    assert (report["users"], report["pairs"], report["rejected"]) == (users, pairs, 0)
