"""Every user's recommendations, as a file for an e-mail campaign."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any

from anytimerec.server.recommender import Recommender
from anytimerec.store import buyers, items
from anytimerec.store.database import Database
from anytimerec.store.errors import UnavailableError
from anytimerec.v1 import recommender_pb2 as pb

Row = Sequence[str | float | None]
Columns = Mapping[str, str]  # name -> Arrow type

_LONG = {
    "user_id": "string",
    "rank": "int32",
    "item_id": "string",
    "title": "string",
    "price": "double",
    "score": "double",
    "source": "string",
}
_PER_ITEM = ("item_id", "title", "price")
_CELLS_PER_ROW_GROUP = 500_000

_SHORT_NUMBER = re.compile(r"0|[1-9][0-9]{0,10}")  # a spreadsheet shows a longer one as 4.71E+12
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*+"
_TAKEN_FOR_A_VALUE = re.compile(rf"true|false|(?=.*\d)(?:[-+\d ,./:%$£€¥()e]|{_MONTH}|[ap]m)++", re.IGNORECASE)
_TAKEN_FOR_A_FORMULA = re.compile(r"\s*[-+=@＝＋－＠]|[\t\r\n']")
_LONGEST_LITERAL = 255  # in one of Excel's formulas


class Campaign:
    def __init__(self, database: Database, tenant_id: str) -> None:
        self.users = self.recommendations = 0
        self._database, self._tenant_id = database, tenant_id

    def lists(
        self, recommender: Recommender, request: pb.RecommendRequest, progress: Callable[[], None]
    ) -> Iterator[list[Row]]:
        """Ask `request` for each user in turn, and give their rows, best first."""
        listed = items.changed_since(self._database, self._tenant_id, 0)
        details = {item.item_id: (item.title, item.price) for item in listed}
        for user_id in buyers.user_ids(self._database, self._tenant_id):
            request.user_id = user_id
            reply = recommender.recommend(request)
            if reply.degraded:  # a page may make do with bestsellers, but a campaign can wait
                raise UnavailableError("the database is unavailable")
            self.users += 1
            self.recommendations += len(reply.items)
            progress()
            yield [
                (user_id, rank, item.item_id, *details.get(item.item_id, (None, None)), _short(item.score), item.source)
                for rank, item in enumerate(reply.items, 1)
            ]


def _short(score: float) -> float:
    """Drop the digits that a float32 does not have."""
    return float(f"{score:.6g}")


def long_table(lists: Iterable[list[Row]]) -> tuple[Columns, Iterator[Row]]:
    """Give a row to each recommendation."""
    return _LONG, (row for rows in lists for row in rows)


def wide_table(lists: Iterable[list[Row]], limit: int) -> tuple[Columns, Iterator[Row]]:
    """Give a row to each user who has a recommendation, as a mail merge needs."""
    columns = {"user_id": "string"} | {f"{name}_{n + 1}": _LONG[name] for n in range(limit) for name in _PER_ITEM}
    padding = [None] * len(columns)
    cells = ([rows[0][0], *(cell for row in rows for cell in row[2:5]), *padding] for rows in lists if rows)
    return columns, (row[: len(columns)] for row in cells)


def write_csv(path: Path, columns: Columns, rows: Iterable[Row], *, raw: bool) -> None:
    # Excel reads a file as UTF-8 only if it starts with a byte order mark.
    with path.open("w", encoding="utf-8" if raw else "utf-8-sig", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(columns)
        writer.writerows(rows if raw else (map(as_spreadsheet_cell, row) for row in rows))


def write_parquet(path: Path, columns: Columns, rows: Iterator[Row]) -> None:
    import pyarrow as pa
    from pyarrow.parquet import ParquetWriter

    schema = pa.schema(columns)
    with ParquetWriter(path, schema) as writer:
        while some := list(islice(rows, _CELLS_PER_ROW_GROUP // len(columns))):
            writer.write_table(pa.table(list(zip(*some, strict=True)), schema=schema))


def as_spreadsheet_cell(value: Any) -> Any:
    """Protect the text that a spreadsheet would change or run, and leave all else as it is."""
    return _protected(value) if isinstance(value, str) else value


@lru_cache(100_000)  # the same ids and titles come up again and again
def _protected(value: str) -> str:
    if _SHORT_NUMBER.fullmatch(value):
        return value
    if _TAKEN_FOR_A_VALUE.fullmatch(value):
        return f'="{value}"' if len(value) <= _LONGEST_LITERAL else f"'{value}"
    return f"'{value}" if _TAKEN_FOR_A_FORMULA.match(value) else value
