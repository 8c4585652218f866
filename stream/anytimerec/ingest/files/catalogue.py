"""Turn the rows of a catalogue file into item updates. An empty cell leaves its field as it is."""

import re
from collections.abc import Iterator

import numpy as np

from anytimerec.events.limits import InvalidInputError
from anytimerec.ingest.files.cells import Ids, Numbers, is_empty, quoted
from anytimerec.ingest.files.columns import Layout
from anytimerec.ingest.files.report import Report
from anytimerec.ingest.files.rows import regroup
from anytimerec.ingest.files.table import Options, Table
from anytimerec.store.items import ItemUpdate

_YES = {"true", "t", "yes", "y", "available", "instock", "active", "published", "backorder", "onbackorder", "preorder"}
_NO = {"false", "f", "no", "n", "unavailable", "outofstock", "soldout", "inactive", "draft", "archived", "discontinued"}
_NUMBER = re.compile(r"-?\d[\d.,]*")
_TOTAL = re.compile(r"(grand |sub)?totals?:?", re.IGNORECASE)
_BETWEEN_CATEGORIES = re.compile(r"(?<!\\)[,;|>]")  # WooCommerce writes a comma inside a name as \,


def read_catalogue(table: Table, layout: Layout, options: Options, report: Report) -> Iterator[list[ItemUpdate]]:
    """Give the checked updates in parts."""
    report.kind = "catalogue"
    item_ids, group_ids, prices = Ids("item"), Ids("group"), Numbers("price", options.decimal, table.decimal)
    by = ("group", "item") if layout.group_shares_fields else ("item", "item")
    for rows in regroup(table, layout, {"item": item_ids, "group": group_ids, "price": prices}, by, report):
        items, groups = rows.read("item", item_ids.read), rows.read("group", lambda text: group_ids.read(text) or None)
        if layout.group_shares_fields:
            rows.skip(~items.each(bool) & ~rows.cells("price").each(bool), "a further image of a product")
            rows.share(rows.cells("group"), "title", "categories", "available")
        rows.reject(~items.each(bool), "the row has no item")
        rows.skip(items.each(_TOTAL.fullmatch) & ~rows.cells("title").each(bool), "a row of totals")
        titles, categories = rows.read("title", lambda text: text or None), rows.read("categories", _categories)
        amounts, available = rows.read("price", prices.read), rows.read("available", _available)
        fields = (items, titles, categories, amounts, available, groups)
        updates = list(map(ItemUpdate, *([field.values[code] for code in field.codes.tolist()] for field in fields)))
        faults = [_fault(update) for update in updates]
        rows.reject(np.array(faults, np.bool_), faults.__getitem__)
        rows.accept(lambda row: updates[row]._asdict())  # noqa: B023
        yield [updates[row] for row in np.flatnonzero(rows.kept).tolist()]


def _fault(update: ItemUpdate) -> str:
    try:
        update.check()
    except InvalidInputError as error:
        return str(error)
    return ""


def _categories(text: str) -> tuple[str, ...] | None:
    """Split a list. In a path such as "Clothing > Hats", each level is a category."""
    names = (name.strip().replace("\\,", ",") for name in _BETWEEN_CATEGORIES.split(text))
    return tuple(dict.fromkeys(filter(None, names))) or None


def _available(text: str) -> bool | None:
    """Read a yes or a no, or a count of stock."""
    if is_empty(text):
        return None
    if _NUMBER.fullmatch(text):
        return text[0] != "-" and bool(text.strip("0.,"))
    word = re.sub(r"[\W_]", "", text.lower())
    if word not in _YES | _NO:
        raise InvalidInputError(f"available {quoted(text)} is not a yes, a no or a count of stock")
    return word in _YES
