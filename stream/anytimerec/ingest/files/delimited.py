"""CSV and TSV.

Arrow parses the blocks in which every line is one whole row. The `csv` module takes the others, because it can tell on
which line a row starts, and can start again on the line after a stray quote.
"""

import csv
import io
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import count, islice
from typing import TextIO

import numpy as np
import pyarrow as pa
import pyarrow.csv

from anytimerec.events.limits import MAX_MESSAGE_BYTES, check_count
from anytimerec.ingest.files.columns import resemblance
from anytimerec.ingest.files.report import Report
from anytimerec.ingest.files.table import HEADER_SEARCH_ROWS, Batch, Options, batch_of

BLOCK_CHARACTERS = 4 << 20

_DELIMITERS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}


def read_line(text: TextIO) -> str:
    line = text.readline(MAX_MESSAGE_BYTES + 1)
    check_count("characters in a line", len(line), MAX_MESSAGE_BYTES)
    return line


class Delimited:
    def __init__(self, text: TextIO, options: Options, report: Report) -> None:
        self._text, self._report = text, report
        head = list(islice(iter(lambda: read_line(text), ""), HEADER_SEARCH_ROWS))
        rows = (
            (_cells_alone(line[:65_536], delimiter), n, delimiter)
            for n, line in enumerate(head, 1)
            for delimiter in _DELIMITERS
        )
        self.header, self._header_line, self._delimiter = max(rows, key=lambda row: resemblance(row[0], options))
        self._unread = "".join(head[self._header_line :])
        self._width = max((n for n, name in enumerate(self.header, 1) if name.strip()), default=0)
        self.format = f"text separated by {_DELIMITERS[self._delimiter]}"
        self.decimal = "." if self._delimiter == "," else None

    def batches(self, positions: Sequence[int]) -> Iterator[Batch]:
        line, block = self._header_line + 1, self._unread
        while block := block + self._text.read(BLOCK_CHARACTERS) + read_line(self._text):
            if batch := self._regular(block, line, positions):
                line += len(batch[0])
            else:
                lines = io.StringIO(block).readlines()
                batch = batch_of(list(self._irregular(lines, line)), positions)
                line += len(lines)
            yield batch
            block = ""

    def _regular(self, block: str, first_line: int, positions: Sequence[int]) -> Batch | None:
        last = block[block.rfind("\n", 0, -1) + 1 :]
        if last.count('"') % 2:  # a quoted cell may go on in the next block
            return None
        names, wanted = [str(n) for n in range(len(self.header))], [str(n) for n in positions]
        data = block.encode()
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(data),
                pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
                pyarrow.csv.ParseOptions(delimiter=self._delimiter),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(wanted, pa.string()), include_columns=set(wanted), check_utf8=False
                ),
            )
        except pa.ArrowInvalid:
            return None
        if len(table) != np.count_nonzero(np.frombuffer(data, np.uint8)[:-1] == ord("\n")) + 1:
            return None
        return first_line + np.arange(len(table)), [table[name].combine_chunks() for name in wanted]

    def _irregular(self, lines: list[str], first_line: int) -> Iterator[tuple[int, list[str]]]:
        """Give each sound row with its line number. `lines` grows if its last row goes on past it."""
        n, end = 0, len(lines)
        while n < end:
            start = n
            rows = csv.reader(self._lines_from(lines, start), delimiter=self._delimiter, strict=True)
            with suppress(csv.Error):
                while n < end and self._fits(cells := next(rows)):
                    yield first_line + n, cells
                    n = start + rows.line_num
            if n < end:
                cells = _cells_alone(lines[n], self._delimiter)
                if self._fits(cells):
                    yield first_line + n, cells
                elif any(map(str.strip, cells)) or (not cells and lines[n].strip()):
                    self._report.reject(first_line + n, f"cells: the row has {len(cells)}, the header {self._width}")
                n += 1
            end = len(lines)

    def _lines_from(self, lines: list[str], start: int) -> Iterator[str]:
        for n in count(start):
            if n == len(lines):
                if not (line := read_line(self._text)):
                    return
                lines.append(line)
            yield lines[n]

    def _fits(self, cells: list[str]) -> bool:
        return len(cells) == len(self.header) or (len(cells) >= self._width and not any(cells[self._width :]))


def _cells_alone(line: str, delimiter: str) -> list[str]:
    """Split one line, as if a quote that it leaves open closed at its end."""
    try:
        return next(csv.reader([line.rstrip("\n")], delimiter=delimiter))
    except csv.Error:
        return []
