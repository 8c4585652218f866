"""Read a file of any format and kind. Importing and evaluating both start here."""

from collections.abc import Iterator
from pathlib import Path

from anytimerec.events.lines import Changes
from anytimerec.ingest.files.catalogue import read_catalogue
from anytimerec.ingest.files.columns import recognise
from anytimerec.ingest.files.events import read_events
from anytimerec.ingest.files.jsonlines import JsonLines
from anytimerec.ingest.files.opening import open_table
from anytimerec.ingest.files.orders import Orders
from anytimerec.ingest.files.report import Report
from anytimerec.ingest.files.table import Options
from anytimerec.store.items import ItemUpdate

Part = Changes | list[ItemUpdate]


def read_file(
    path: Path, options: Options, report: Report, *, tenant: str | None = None, add_up: bool = True
) -> Iterator[Part]:
    """Give what the file holds, in parts of bounded size. An order file ends with the titles that it gave its items."""
    with open_table(path, options, report) as table:
        if isinstance(table, JsonLines) and table.holds_events and not (options.columns or options.catalogue):
            yield from read_events(path, table, tenant, report)
        elif (layout := recognise(table.header, options)).is_catalogue:
            yield from read_catalogue(table, layout, options, report)
        else:
            orders = Orders(table, layout, options, report)
            yield from orders.changes(add_up=add_up)
            yield [ItemUpdate(item_id, title) for item_id, title in orders.titles.items()]
