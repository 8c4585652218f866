"""Decide which column plays which role, from the header alone."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from anytimerec.events.limits import InvalidInputError
from anytimerec.ingest.files.table import Options

_ID = "(id|no|nr|num|number|code|key|ref|reference)"
_LINE = "(line|lineitem|item|orderitem|product|variant|article)"

# For each role, patterns for a header's letters and digits in lower case. The first one that any header fits decides.
_ITEM = [
    f"{_LINE}?sku{_ID}?|(item|product|itemproduct|article|stock|movie){_ID}|asin",
    f"(variant|variation){_ID}|barcode|ean|upc|gtin|isbn",
    "item|product|article",
]
_ORDERS = {
    "user": [
        f"(user|customer|cust|client|member|buyer|shopper|reviewer|customeruser){_ID}|customeruser"
        "|(customer|user|billing|buyer|contact)?email(address)?(billing)?",
        f"user|customer|client|member|buyer|username|(visitor|account){_ID}",
    ],
    "item": _ITEM,
    "order": [f"(order|invoice){_ID}", f"(transaction|basket|receipt|cart){_ID}", "order|invoice|transaction"],
    "time": [
        "(order|invoice|transaction|purchase|sale|event)(date|dt|time|datetime|timestamp)|timestamp|(created|ordered"
        "|purchased)at",
        "date|datetime|datecreated|createddate|created",
        "time|ts|day|paidat|paiddate",
    ],
    "quantity": [f"{_LINE}?(quantity|qty)(ordered|sold|purchased)?", "quantityrefund|units"],
    "title": [f"{_LINE}(name|title)|title", f"{_LINE}?description"],
    "status": ["financialstatus", "orderstatus", "status"],
    "type": ["eventtype|transactiontype", "type"],
}
_CATALOGUE = {
    "item": [*_ITEM, "id"],
    "title": [f"{_LINE}?(name|title)|posttitle", f"{_LINE}?description"],
    "categories": ["(product)?categor(y|ies)", "producttype"],
    "price": [f"{_LINE}?price", "(regular|unit|retail|list)price"],
    "available": [
        "(is)?available|availability|instock|stockstatus",
        "stock|inventory|(variantinventory|inventory|stock)?(quantity|qty)",
        "status|active|published",
    ],
    "group": [f"(item)?group{_ID}?|handle|parent({_ID}|sku)?"],
}
_NOT_A_LETTER = re.compile(r"[\W_]+")


class Layout(NamedTuple):
    is_catalogue: bool
    positions: dict[str, int]  # role -> column
    zero_is_guest: bool  # WooCommerce gives a guest the customer number 0
    group_shares_fields: bool  # Shopify describes a product on the row of its first variant only


def resemblance(cells: Sequence[str], options: Options) -> tuple[int, int]:
    """Say how much a row looks like the header: how many roles it names, then how many cells it fills."""
    names = [_plain(cell) for cell in cells]
    roles = sum(bool(_fitting(names, patterns)) for patterns in (_ORDERS | _CATALOGUE).values())
    return roles + sum(bool(_named(cells, name)) for name in options.columns.values()), sum(map(bool, names))


def recognise(header: Sequence[str], options: Options) -> Layout:
    """Give each role its column, or raise an error that lists all that the user has to settle."""
    names = [_plain(cell) for cell in header]
    found = _candidates(header, _order_patterns(names), options)
    is_catalogue = options.catalogue
    if is_catalogue is None:
        is_catalogue = not any(found[role] for role in ("user", "order", "time", "quantity")) and any(
            _fitting(names, patterns) for role, patterns in _CATALOGUE.items() if role != "item"
        )
    if is_catalogue:
        found = _candidates(header, _CATALOGUE, options)

    kind = "a catalogue" if is_catalogue else "orders"
    problems = [f"--{role}-column does not apply to {kind}" for role in options.columns if role not in found]
    for role, positions in found.items():
        if len(positions) > 1:
            rivals = " and ".join(repr(header[n]) for n in positions)
            problems.append(f"{rivals} could each be the {role} column: choose one with --{role}-column")
        elif not positions and options.columns.get(role):
            problems.append(f"--{role}-column: there is no column {options.columns[role]!r}")
        elif not positions and role == "item":
            problems.append("no column looks like the item: name it with --item-column")
        elif not positions and role == "user" and not found["order"]:
            problems.append("no column looks like the user: name it with --user-column, or add --catalogue")
    if problems:
        raise InvalidInputError("\n".join([*problems, f"The columns are: {', '.join(map(repr, header))[:2000]}"]))
    chosen = {role: positions[0] for role, positions in found.items() if positions}
    return Layout(is_catalogue, chosen, any("billing" in name for name in names), "handle" in names)


def _order_patterns(names: list[str]) -> dict[str, list[str]]:
    """Add the headers that mean something only beside another."""
    patterns = dict(_ORDERS)
    if any(name.startswith("lineitem") for name in names):  # Shopify
        patterns["order"] = [*patterns["order"], "name"]
    if any("price" in name for name in names):  # otherwise the amount is more likely money
        patterns["quantity"] = [*patterns["quantity"], "amount"]
    return patterns


def _candidates(header: Sequence[str], patterns: dict[str, list[str]], options: Options) -> dict[str, list[int]]:
    chosen = {role: _named(header, name)[:1] for role, name in options.columns.items()}
    taken = {n for positions in chosen.values() for n in positions}
    names = ["" if n in taken else _plain(cell) for n, cell in enumerate(header)]
    return {role: chosen[role] if role in chosen else _fitting(names, patterns[role]) for role in patterns}


def _fitting(names: Sequence[str], patterns: Sequence[str]) -> list[int]:
    fits = ([n for n, name in enumerate(names) if re.fullmatch(pattern, name)] for pattern in patterns)
    return next(filter(None, fits), [])


def _named(header: Sequence[str], name: str) -> list[int]:
    """Find the columns of this name, those spelled exactly so first."""
    alike = [n for n, cell in enumerate(header) if name and _plain(cell) == _plain(name)]
    return sorted(alike, key=lambda n: header[n].strip() != name)


def _plain(cell: str) -> str:
    return _NOT_A_LETTER.sub("", cell.casefold())
