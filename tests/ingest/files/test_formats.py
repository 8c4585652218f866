"""One set of orders, saved in every way, gives one state."""

import csv
import gzip
import io
import json
from datetime import datetime

import openpyxl
import pyarrow as pa
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

from anytimerec.ingest.files import delimited
from anytimerec.ingest.files.report import Report
from anytimerec.ingest.files.table import Options

HEADER = ["Order ID", "Customer ID", "SKU", "Product Name", "Quantity", "Order Date"]
ROWS = [
    [1001, "01104905", "A", "Café crème mug", 2, datetime(2026, 1, 5, 8, 26)],
    [1001, "01104905", "4710199010372", 'Nail, 5" long', 1.5, datetime(2026, 1, 5, 8, 26)],
    [1002, None, "A", "Café crème mug", 1, datetime(2026, 2, 17, 14, 3)],
    [1003, "00418683", "A", "Café crème mug", -1, datetime(2026, 3, 25, 9, 0)],
]
LINES = [
    ("00418683", "A", -1, "2026-03-25 09:00"),
    ("01104905", "4710199010372", 1.5, "2026-01-05 08:26"),
    ("01104905", "A", 2, "2026-01-05 08:26"),
]


def text(rows=(HEADER, *ROWS), lineterminator="\n", **dialect):
    file = io.StringIO()
    csv.writer(file, lineterminator=lineterminator, **dialect).writerows(rows)
    return file.getvalue()


def json_lines():
    return "\n".join(json.dumps(dict(zip(HEADER, row, strict=True)), default=str) for row in ROWS).encode()


def parquet(columns=None):
    file = io.BytesIO()
    pyarrow.parquet.write_table(pa.table(columns or dict(zip(HEADER, zip(*ROWS, strict=True), strict=True))), file)
    return file.getvalue()


def workbook(**sheets):
    book, file = openpyxl.Workbook(write_only=True), io.BytesIO()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(file)
    return file.getvalue()


FORMATS = {
    "csv": text().encode(),
    "tsv": text(delimiter="\t").encode(),
    "jsonl": json_lines(),
    "parquet": parquet(),
    "xlsx": workbook(Notes=[["Exported on Monday"]], Orders=[["Orders of 2026"], [], HEADER, *ROWS]),
}
SAVED_AS = {
    "semicolons and decimal commas": text(delimiter=";").replace("1.5", "1,5"),
    "a byte order mark": text(quoting=csv.QUOTE_ALL).encode("utf-8-sig"),
    "CRLF": text(lineterminator="\r\n"),
    "CR": text(lineterminator="\r"),
    "Windows-1252": text().encode("cp1252"),
    "UTF-16": text(delimiter="\t", lineterminator="\r\n").encode("utf-16"),
    "empty rows": text([[], HEADER, [], *ROWS[:2], [""] * 6, *ROWS[2:], [], []]),
    "a title above the header": text([["Orders, January to March"], [], HEADER, *ROWS]),
    "a separator hint": "sep=;\n" + text(delimiter=";"),
    "two exports joined": text([HEADER, *ROWS[:2], HEADER, *ROWS[2:]]),
    "padded cells": text(delimiter=";").replace(";A;", "; A ;"),
    "a delimiter after each row": text([HEADER, *([*row, ""] for row in ROWS)]),
}


def assert_holds_the_orders(load):
    assert load.lines == LINES
    assert {item_id: (item.title, item.popularity) for item_id, item in load.catalogue.items()} == {
        "A": ("Café crème mug", 2),
        "4710199010372": ('Nail, 5" long', 1),
    }


@pytest.mark.parametrize("pack", [bytes, gzip.compress], ids=["plain", "gzipped"])
@pytest.mark.parametrize("name", FORMATS)
def test_every_format_gives_the_same_state(load, name, pack):
    assert load(pack(FORMATS[name]))["rejected"] == 0
    assert_holds_the_orders(load)


@pytest.mark.parametrize("name", SAVED_AS)
def test_text_as_spreadsheets_save_it_gives_the_same_state(load, name):
    assert load(SAVED_AS[name])["rejected"] == 0
    assert_holds_the_orders(load)


def test_a_named_encoding_is_used(load):
    load("user,item,title\nu,A,急須\n".encode("shift_jis"), "--encoding", "shift_jis")
    assert load.catalogue["A"].title == "急須"


def test_parquet_numbers_are_the_ids_that_a_shop_sends(load):
    load(parquet({"user": [17850.0, None], "item": [4710199010372.0, 7.0], "order": [1, 2]}))
    assert [line[:2] for line in load.lines] == [("17850", "4710199010372")]
    assert load.catalogue["7"].popularity == 1


def test_two_sheets_of_orders_need_a_choice(load):
    book = workbook(January=[HEADER, *ROWS[:2]], March=[HEADER, *ROWS[3:]])
    assert "'January' and 'March' look alike: choose one with --sheet" in load.refusal(book)
    load(book, "--sheet", "March")
    assert load.lines == LINES[:1]


def test_a_file_of_events_is_read_as_kafka_would_carry_them(load):
    events = [
        {"user_id": 17, "order_id": "o1", "timestamp": "2026-01-05T08:26:00Z", "items": [{"item_id": "A"}] * 2},
        {"user_id": "gone", "item_id": "A", "timestamp": "2026-01-05T08:26:00Z"},
        {"type": "erase_user", "user_id": "gone"},
        {"tenant": "acme", "user_id": "u", "item_id": "A"},
    ]
    report = load("\n".join(["// yesterday's events", *map(json.dumps, events)]))
    assert load.lines == [("17", "A", 2, "2026-01-05 08:26")]
    assert [rejection["line"] for rejection in report["rejections"]] == [1, 5]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "the file is empty"),
        (gzip.compress(FORMATS["csv"])[:-20], "cannot read"),
        (FORMATS["parquet"][:-20], "cannot read"),
        (FORMATS["xlsx"][:-200], "cannot read"),
        (b'[{"user": "u", "item": "A"}]', "one object on each line"),
        (b"user,item\n" + b"u,A\n" * 300_000 + b"u,caf\xe9\n", "--encoding"),
        (b"user,item\nu," + b"A" * (21 << 20), "over the limit of 16,777,216"),
    ],
    ids=["empty", "cut gzip", "cut parquet", "cut xlsx", "json array", "late cp1252", "endless line"],
)
def test_a_file_that_cannot_be_read_names_the_cause_and_stores_nothing(load, content, cause):
    assert cause in load.refusal(content)


@given(st.lists(st.lists(st.text('ab,"\n', max_size=4), min_size=2, max_size=2), max_size=12), st.integers(1, 40))
def test_rows_and_their_lines_do_not_depend_on_where_blocks_end(rows, block_characters):
    rows = [["u", "A"]] * 49 + rows  # the first lines are read together, in the search for the header
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "BLOCK_CHARACTERS", block_characters)
        table = delimited.Delimited(io.StringIO(text([["user", "item"], *rows])), Options(), Report())
        read = [
            row
            for lines, columns in table.batches([0, 1])
            for row in zip(lines.tolist(), *(column.to_pylist() for column in columns), strict=True)
        ]
    assert read == [(2 + text(rows[:n]).count("\n"), *row) for n, row in enumerate(rows)]
