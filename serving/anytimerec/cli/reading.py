"""The options that say how to read a file."""

import functools
from typing import Any

import click

from anytimerec.cli.options import Command, setting

_ORDER_COLUMNS = {
    "user": "The customer's id. With this and every other column option, '' means none.",
    "item": "The item's id.",
    "order": "The order's id.",
    "time": "When the order was placed.",
    "quantity": "How many. A negative quantity is a return.",
    "title": "The item's title.",
    "status": "The order's status. Cancelled orders are skipped.",
    "type": "Says 'return' on the rows that are returns.",
}
_CATALOGUE_COLUMNS = {
    "categories": "In a catalogue: the item's categories.",
    "price": "In a catalogue: the item's price.",
    "available": "In a catalogue: a yes, a no, or a count of stock.",
    "group": "In a catalogue: what the variants of one product share.",
}


def _column_options(columns: dict[str, str], command: Command) -> Command:
    for role, meaning in reversed(columns.items()):
        command = setting(f"--{role}-column", metavar="NAME", help=meaning)(command)
    return command


def _check_encoding(_: click.Context, __: click.Parameter, name: str | None) -> str | None:
    try:
        "a".encode(name or "utf-8")
    except (LookupError, UnicodeError):
        raise click.BadParameter(f"there is no text encoding {name!r}") from None
    return name


def file_options(command: Command) -> Command:
    """Pass the command `reading`, the `Options` for an order file."""

    @setting("--date-order", type=click.Choice(["day-first", "month-first"]), help="How to read 1/2/2027.")
    @setting("--decimal", type=click.Choice([".", ","]), help="The mark before the decimals in 1,250.")
    @setting("--encoding", metavar="NAME", callback=_check_encoding, help="Such as windows-1252 or shift_jis.")
    @setting("--sheet", metavar="NAME", help="The sheet of an Excel workbook.")
    @functools.wraps(command)
    def with_reading(date_order: str, decimal: str, encoding: str, sheet: str, **options: Any) -> Any:
        from anytimerec.ingest.files.table import Options

        named = {role: options.pop(f"{role}_column", None) for role in _ORDER_COLUMNS | _CATALOGUE_COLUMNS}
        columns = {role: name for role, name in named.items() if name is not None}
        reading = Options(columns, options.pop("catalogue", None), date_order, decimal, encoding, sheet)
        return command(reading=reading, **options)

    return _column_options(_ORDER_COLUMNS, with_reading)


catalogue_options = functools.partial(_column_options, _CATALOGUE_COLUMNS)
