"""Turn the rows of an order file into lines, by the rules that events follow."""

from collections.abc import Iterator
from datetime import UTC, datetime

import numpy as np
from numpy.typing import NDArray

from anytimerec.events.limits import MAX_QUANTITY
from anytimerec.events.lines import GUEST, LINE, UNDATED, UNIT, USER, Changes, LineArray, order_key
from anytimerec.ingest.files.cells import Ids, Numbers
from anytimerec.ingest.files.columns import Layout
from anytimerec.ingest.files.dates import Dates
from anytimerec.ingest.files.pieces import take
from anytimerec.ingest.files.report import Report
from anytimerec.ingest.files.rows import Coded, Mask, Rows, regroup
from anytimerec.ingest.files.table import Options, Table
from anytimerec.store.items import MAX_TITLE_CHARACTERS

_CALLED_OFF = {"cancelled", "canceled", "voided", "failed", "refunded", "expired", "trash", "checkout-draft"}
_RETURNS = {"return", "returned", "refund"}
_TOO_MANY = f"quantity is over the limit of {MAX_QUANTITY:,}"


class Orders:
    def __init__(self, table: Table, layout: Layout, options: Options, report: Report) -> None:
        self._table, self._layout, self._report = table, layout, report
        self._ids = {role: Ids(role, layout.zero_is_guest and role == "user") for role in ("user", "item", "order")}
        self._dates = Dates(options.date_order)
        self._quantities = Numbers("quantity", options.decimal, table.decimal)
        self._titles: dict[str, tuple[int, str]] = {}  # item id -> how many rows gave the title, and the title
        report.kind = "orders"
        if "user" not in layout.positions:
            report.notes.append("no column is the user, so every order is a guest order: see --user-column")
        if "time" not in layout.positions:
            report.notes.append("no column is the time, so the rows count as older than any other: see --time-column")

    @property
    def titles(self) -> dict[str, str]:
        """Each item's usual title in the rows read so far. Shops also use that column for remarks."""
        return {item_id: title for item_id, (_, title) in self._titles.items()}

    def changes(self, *, add_up: bool) -> Iterator[Changes]:
        """Give the file's lines in parts. With `add_up`, the repeats of an item in one order become one line."""
        columns = {**self._ids, "time": self._dates, "quantity": self._quantities}
        for rows in regroup(self._table, self._layout, columns, ("order", "user"), self._report):
            yield self._changes(rows, add_up)

    def _changes(self, rows: Rows, add_up: bool) -> Changes:
        # 1. Read the cells. Shopify fills some of an order's on its first row only.
        orders = rows.read("order", self._ids["order"].read)
        rows.share(orders, "user", "time", "status")
        rows.skip(rows.cells("status").each(lambda text: text.lower().removeprefix("wc-") in _CALLED_OFF), "cancelled")
        items, users = rows.read("item", self._ids["item"].read), rows.read("user", self._ids["user"].read)
        is_user, in_order = users.each(bool), orders.each(bool)
        rows.reject(~items.each(bool), "the row has no item")
        rows.reject(~is_user & ~in_order, "the row has no user, and no order to make it a guest order")
        times = rows.read("time", self._dates.read)
        sizes = rows.read("quantity", self._quantities.read).each(lambda n: 1 if n is None else n, np.float64)
        rows.reject(np.abs(sizes) > MAX_QUANTITY, _TOO_MANY)
        is_return = (sizes < 0) | rows.cells("type").each(lambda text: text.lower() in _RETURNS)

        # 2. Make a line of each row.
        lines = np.empty(len(sizes), LINE)
        lines["item"], lines["order"] = items.codes, _order_keys(orders, times, is_return)
        lines["time_ms"] = times.each(lambda ms: UNDATED if ms is None else ms, np.int64)
        lines["quantity"] = np.rint(np.where(rows.kept, np.abs(sizes), 0) * np.where(is_return, -UNIT, UNIT))
        rows.skip(lines["quantity"] == 0, "quantity 0")
        buyer_keys = [USER + user for user in users.values] + [GUEST + order for order in orders.values]
        buyers = np.where(is_user, users.codes, len(users.values) + orders.codes)

        # 3. Add up each order's repeats. A row outside any order stands for an event, so its repeats count once.
        summed, repeats = _add_up(rows, buyers, lines, rows.kept & in_order & add_up)
        self._note_titles(items, rows.cells("title"), rows.kept & ~is_return)
        rows.accept(
            lambda row: {
                "user": users.at(row) or None,
                "item": items.at(row),
                "order": orders.at(row) or None,
                "time": None if (ms := times.at(row)) is None else datetime.fromtimestamp(ms / 1000, UTC).isoformat(),
                "quantity": int(lines["quantity"][row]) / UNIT,
            }
        )
        return take(Changes(buyer_keys, items.values, buyers, summed), np.flatnonzero(rows.kept & ~repeats))

    def _note_titles(self, items: Coded[str], titles: Coded[str], rows: Mask) -> None:
        rows = rows & titles.each(lambda title: bool(title) and "\0" not in title)
        pairs, counts = np.unique((items.codes << 32 | titles.codes)[rows], return_counts=True)
        for pair, count in zip(pairs.tolist(), counts.tolist(), strict=True):
            item_id, rival = items.values[pair >> 32], (count, titles.values[pair & 0xFFFFFFFF][:MAX_TITLE_CHARACTERS])
            self._titles[item_id] = max(rival, self._titles.get(item_id, rival))


def _order_keys(orders: Coded[str], times: Coded[int | None], is_return: Mask) -> NDArray[np.uint64]:
    distinct, codes = np.unique(orders.codes << 32 | times.codes << 1 | is_return, return_inverse=True)
    keys = (
        order_key(orders.values[n >> 32], times.values[n >> 1 & 0x7FFFFFFF], bool(n & 1)) for n in distinct.tolist()
    )
    return np.fromiter(keys, np.uint64, len(distinct))[codes]


def _add_up(rows: Rows, buyers: NDArray[np.int64], lines: LineArray, among: Mask) -> tuple[LineArray, Mask]:
    """Among some rows, put the total of those with one identity on one of them, and mark the others as repeats."""
    some = np.flatnonzero(among)
    pairs, orders = buyers[some] << 32 | lines["item"][some], lines["order"][some]
    by_identity = np.lexsort((orders, pairs))
    some, is_first = some[by_identity], np.ones(len(some), np.bool_)
    is_first[1:] = (np.diff(pairs[by_identity]) != 0) | (np.diff(orders[by_identity]) != 0)
    starts, quantities = np.flatnonzero(is_first), lines["quantity"][some]

    too_many, repeats, summed = np.zeros_like(among), np.zeros_like(among), lines.copy()
    totals = np.add.reduceat(quantities, starts, dtype=np.float64)  # exact up to the limit, and cannot overflow
    too_many[some] = (np.abs(totals) > MAX_QUANTITY * UNIT)[is_first.cumsum() - 1]
    rows.reject(too_many, f"the order's total {_TOO_MANY}")
    repeats[some] = ~is_first
    summed["quantity"][some[starts]] = totals.clip(-MAX_QUANTITY * UNIT, MAX_QUANTITY * UNIT)
    summed["time_ms"][some[starts]] = np.minimum.reduceat(lines["time_ms"][some], starts)
    return summed, repeats
