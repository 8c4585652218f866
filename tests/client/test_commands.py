"""`export` and `why-not`, on a small shop with a real model."""

import csv
import json

import pyarrow.parquet
import pytest
from click.testing import CliRunner

from anytimerec.cli.campaign import as_spreadsheet_cell
from anytimerec.cli.main import main
from anytimerec.store import items, tenants
from anytimerec.store.items import ItemUpdate
from tests.shop import build, buy, send

CATALOGUE = [
    ItemUpdate("pot", "Théière", ["Tea"], 30, group_id="pots"),
    ItemUpdate("big pot", group_id="pots"),
    ItemUpdate("4710199010372", "=1+1", ["Tea"], 4),
    ItemUpdate("jug", available=False),
]


@pytest.fixture
def run(tmp_path):
    def run(*arguments, fails=False):
        arguments = [*map(str, arguments), "--data-dir", str(tmp_path), "--json"]
        result = CliRunner().invoke(main, arguments, catch_exceptions=False)
        assert bool(result.exit_code) == fails, result.output
        return result.stderr if fails else json.loads(result.stdout)

    return run


@pytest.fixture
def unbuilt(database, tenant):
    tenants.configure(database, tenant.id, method="jaccard-popular")
    orders = [
        ("0110", "tea"),
        ("a", "tea", "pot", "jug"),
        ("b", "tea", "pot", "4710199010372", "big pot"),
        ("c", "hose"),
    ]
    returned = {"type": "return", "user_id": "c", "item_id": "rake"}
    send(database, tenant, *(buy(*order) for order in orders), buy("", "hose", order_id="guest"), returned)
    items.update(database, tenant.id, CATALOGUE)


@pytest.fixture
def shop(unbuilt, store, tenant):
    build(store, tenant)


def rows_of(path, encoding="utf-8-sig"):
    with path.open(encoding=encoding, newline="") as file:
        return list(csv.DictReader(file))


def test_every_user_gets_the_list_that_the_catalogue_allows(shop, run, tmp_path):
    assert run("export", tmp_path / "all.parquet", "-n", 3)["users"] == 4
    rows = pyarrow.parquet.read_table(tmp_path / "all.parquet").to_pylist()
    assert {row["user_id"] for row in rows} == {"0110", "a", "b", "c"}
    assert [(row["rank"], row["item_id"], row["price"], row["source"]) for row in rows if row["user_id"] == "0110"] == [
        (1, "pot", 30, "model"),
        (2, "4710199010372", 4, "model"),
        (3, "hose", None, "fallback"),
    ]


def test_csv_is_protected_from_spreadsheets_unless_it_is_raw(shop, run, tmp_path):
    run("export", tmp_path / "sheet.csv", "--max-price", 5)
    run("export", tmp_path / "raw.csv", "--max-price", 5, "--raw")
    protected, raw = rows_of(tmp_path / "sheet.csv"), rows_of(tmp_path / "raw.csv", "utf-8")
    assert {(row["item_id"], row["title"]) for row in protected} == {('="4710199010372"', "'=1+1")}
    assert {row["user_id"] for row in protected} == {'="0110"', "a", "c"}
    assert ("0110", "4710199010372", "=1+1") in {(row["user_id"], row["item_id"], row["title"]) for row in raw}


def test_a_wide_file_has_one_row_for_each_user_with_a_recommendation(shop, run, tmp_path):
    run("export", tmp_path / "wide.csv", "--wide", "--raw", "-n", 2, "--category", "Tea")
    rows = {row.pop("user_id"): row for row in rows_of(tmp_path / "wide.csv")}
    assert rows.keys() == {"0110", "a", "c"}
    assert list(rows["0110"].values()) == ["pot", "Théière", "30.0", "4710199010372", "=1+1", "4.0"]
    assert (rows["a"]["item_id_1"], rows["a"]["item_id_2"]) == ("4710199010372", "")


@pytest.mark.parametrize("text", ["0110", "4710199010372", "1E5", "1.50", "3/4", "MAR1", "1-2", "+4915", "TRUE", "5%"])
def test_text_that_a_spreadsheet_would_convert_is_quoted(text):
    assert as_spreadsheet_cell(text) == f'="{text}"'


@pytest.mark.parametrize("text", ["=1+1", "@SUM(A1)", "-A1", "+A1", " =A1", "\tx", "'x", '="a"', "0" * 256])
def test_text_that_a_spreadsheet_would_run_gets_an_apostrophe(text):
    assert as_spreadsheet_cell(text) == f"'{text}"


@pytest.mark.parametrize("value", ["17850", "85123A", "12@example.com", "Red mug", "May", "", 0.5, None])
def test_other_cells_are_left_alone(value):
    assert as_spreadsheet_cell(value) == value


def test_an_export_that_fails_leaves_the_earlier_file(shop, run, tmp_path):
    (path := tmp_path / "all.csv").write_text("earlier")
    assert "add --replace" in run("export", path, fails=True)
    assert "limit of 1,000" in run("export", path, "--replace", "-n", 1001, fails=True)
    assert "cannot be loaded" in run("export", path, "--replace", "--models", tmp_path / "elsewhere", fails=True)
    assert "cannot write" in run("export", tmp_path / "no folder" / "all.csv", fails=True)
    assert path.read_text() == "earlier"
    assert not list(tmp_path.glob(".export*"))


def test_a_shop_without_users_exports_an_empty_table(run, tmp_path):
    assert run("export", tmp_path / "all.parquet")["model_version"] == 0
    assert pyarrow.parquet.read_table(tmp_path / "all.parquet").shape == (0, 7)


@pytest.mark.parametrize(
    ("arguments", "reason", "detail"),
    [
        (["pot"], "recommended", "at rank 1"),
        (["POT"], "unknown_item", "case-sensitive"),
        (["jug"], "unavailable", "catalogue"),
        (["tea"], "purchased", "--include-purchased"),
        (["pot", "--items", "pot"], "in_basket", "basket"),
        (["rake"], "never_sold", "nobody"),
        (["pot", "--exclude", "pot"], "filtered", "excludes"),
        (["pot", "--only", "hose"], "filtered", "not among"),
        (["pot", "--only", "hose,pot", "--category", "Garden"], "filtered", "categories"),
        (["pot", "--category", "Tea", "--max-price", 5], "filtered", "highest price"),
        (["hose", "--min-price", 0], "filtered", "no price"),
        (["big pot"], "variant", "pot ranks higher"),
        (["4710199010372", "-n", 1], "outranked", "ranks 2, and the list holds 1, although the model links it to tea"),
        (["hose", "-n", 2], "unrelated", "ranks 3"),
        (["4710199010372", "-n", 1, "--user", "stranger"], "unknown_user", "no history"),
    ],
)
def test_why_not_names_the_cause(shop, run, arguments, reason, detail):
    verdict = run("why-not", "--user", "0110", *arguments)
    assert verdict["reason"] == reason
    assert detail in verdict["message"]


def test_why_not_says_when_there_is_no_model(unbuilt, run):
    assert run("why-not", "4710199010372", "--user", "0110", "-n", 1)["reason"] == "no_model"
