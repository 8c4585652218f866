"""Parquet and Excel, whose cells have types. A row's line is its number in the file or on the sheet."""

from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from itertools import islice
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow.parquet import ParquetFile
from python_calamine import CalamineSheet, CalamineWorkbook

from anytimerec.events.limits import InvalidInputError
from anytimerec.ingest.files.columns import resemblance
from anytimerec.ingest.files.table import BATCH_ROWS, HEADER_SEARCH_ROWS, Batch, Options, as_text, batch_of


class Parquet:
    format = "Parquet"
    decimal: str | None = "."

    def __init__(self, file: BinaryIO) -> None:
        self._file = ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
        self.header: list[str] = self._file.schema_arrow.names

    def batches(self, positions: Sequence[int]) -> Iterator[Batch]:
        names, line = [self.header[n] for n in positions], 1
        for batch in self._file.iter_batches(BATCH_ROWS, columns=names, use_threads=False):
            yield line + np.arange(len(batch)), [_text_column(batch[name]) for name in names]
            line += len(batch)


def _text_column(column: pa.Array) -> pa.Array:
    if pa.types.is_timestamp(column.type):  # stored in UTC whatever its zone
        column = column.cast(pa.timestamp("ms"), safe=False)
    if pa.types.is_floating(column.type) or pa.types.is_nested(column.type):  # Arrow would write 4.7e+12, or refuse
        return pa.array([as_text(value) for value in column.to_pylist()], pa.string())
    return pc.fill_null(column.cast(pa.string()), "")


class Workbook:
    """Holds the sheet in memory. Excel limits one to about a million rows."""

    decimal: str | None = "."

    def __init__(self, file: BinaryIO, options: Options) -> None:
        book = CalamineWorkbook.from_filelike(file)
        if options.sheet not in (None, *book.sheet_names):
            raise InvalidInputError(f"--sheet: there is no sheet {options.sheet!r}, only {book.sheet_names}")
        names = [options.sheet] if options.sheet else book.sheet_names
        sheet = lru_cache(1)(partial(book.get_sheet_by_name, load_merged_cells=False))
        headers = {name: _header(sheet(name), options) for name in names}
        roles = {name: resemblance(header, options)[0] for name, (_, header) in headers.items()}
        best = [name for name in names if roles[name] == max(roles.values())]
        if len(best) > 1 and roles[best[0]]:
            raise InvalidInputError(f"the sheets {' and '.join(map(repr, best))} look alike: choose one with --sheet")
        self._sheet = sheet(best[0])
        self._header_line, self.header = headers[best[0]]
        self.format = f"Excel, sheet {best[0]!r}"

    def batches(self, positions: Sequence[int]) -> Iterator[Batch]:
        rows = islice(_rows(self._sheet), self._header_line, None)
        while some := list(islice(rows, BATCH_ROWS)):
            yield batch_of(some, positions)


def _header(sheet: CalamineSheet, options: Options) -> tuple[int, list[str]]:
    head = [(line, list(map(as_text, cells))) for line, cells in islice(_rows(sheet), HEADER_SEARCH_ROWS)]
    return max(head, key=lambda row: resemblance(row[1], options), default=(0, []))


def _rows(sheet: CalamineSheet) -> Iterator[tuple[int, Sequence[object]]]:
    return enumerate(sheet.iter_rows() if sheet.height else (), 1)
