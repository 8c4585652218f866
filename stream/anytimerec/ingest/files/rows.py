"""Take a table's rows through the disk, and read their cells without letting a bad row harm a good one."""

from collections.abc import Callable, Iterator, Mapping
from functools import reduce
from tempfile import TemporaryFile
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import DTypeLike, NDArray

from anytimerec.events.limits import InvalidInputError
from anytimerec.ingest.files.cells import Column
from anytimerec.ingest.files.columns import Layout
from anytimerec.ingest.files.report import SAMPLE_ROWS, Report
from anytimerec.ingest.files.spill import Spill
from anytimerec.ingest.files.table import Table

Value = TypeVar("Value")
Mask = NDArray[np.bool_]


class Coded(NamedTuple, Generic[Value]):
    """A column as its distinct values, so that each is worked on once. Row `n` holds `values[codes[n]]`."""

    values: list[Value]
    codes: NDArray[np.int64]

    def at(self, row: int) -> Value:
        return self.values[int(self.codes[row])]

    def each(self, function: Callable[[Value], object], dtype: DTypeLike = np.bool_) -> NDArray[Any]:
        """Give the function's result for every row."""
        return np.fromiter(map(function, self.values), dtype, len(self.values))[self.codes]


class Rows:
    """Some rows of a file. `kept` marks those that have been neither rejected nor skipped so far."""

    def __init__(self, batch: pa.RecordBatch, report: Report) -> None:
        self.lines: NDArray[np.int64] = batch["line"].to_numpy()
        self.kept = np.ones(len(batch), np.bool_)
        self._report = report
        self._cells: dict[str, Coded[str]] = {}
        for role in batch.schema.names[1:]:
            coded = batch[role].dictionary_encode()
            self._cells[role] = Coded(coded.dictionary.to_pylist(), coded.indices.to_numpy().astype(np.int64))

    def cells(self, role: str) -> Coded[str]:
        """Give the role's text, which is empty in every row if the file has no such column."""
        return self._cells.get(role) or Coded([""], np.zeros(len(self.lines), np.int64))

    def share(self, groups: Coded[str], *roles: str) -> None:
        """Fill each empty cell from the first row of the same group that has one."""
        for role in self._cells.keys() & roles if any(groups.values) else ():
            cells, grouped = self._cells[role], groups.each(bool)
            filled = cells.each(bool)
            donors = np.flatnonzero(filled & grouped)
            first = np.full(len(groups.values), len(filled))
            np.minimum.at(first, groups.codes[donors], donors)
            empty = np.flatnonzero(~filled & (first[groups.codes] < len(filled)))
            cells.codes[empty] = cells.codes[first[groups.codes[empty]]]

    def read(self, role: str, function: Callable[[str], Value]) -> Coded[Value]:
        """Read the role's cells, and reject the rows that `function` refuses. It must accept an empty cell."""
        cells = self.cells(role)
        values: dict[Value, int] = {}
        codes, reasons = [], {}
        for code, text in enumerate(cells.values):
            try:
                value = function(text)
            except InvalidInputError as error:
                value, reasons[code] = function(""), str(error)
            codes.append(values.setdefault(value, len(values)))
        if reasons:
            self.reject(np.isin(cells.codes, list(reasons)), lambda row: reasons[int(cells.codes[row])])
        return Coded(list(values), np.array(codes, np.int64)[cells.codes])

    def reject(self, rows: Mask, reason: str | Callable[[int], str]) -> None:
        for row in np.flatnonzero(rows & self.kept).tolist():
            self._report.reject(int(self.lines[row]), reason if isinstance(reason, str) else reason(row))
        self.kept &= ~rows

    def skip(self, rows: Mask, reason: str) -> None:
        self._report.skipped += {reason: int(np.count_nonzero(rows & self.kept))}
        self.kept &= ~rows

    def accept(self, describe: Callable[[int], Mapping[str, object]]) -> None:
        """Count the rows that are left, and offer the first of them for the report's sample."""
        rows = np.flatnonzero(self.kept)
        self._report.accepted += len(rows)
        if len(rows) > SAMPLE_ROWS:
            rows = rows[np.argpartition(self.lines[rows], SAMPLE_ROWS)[:SAMPLE_ROWS]]
        self._report.show([{"line": int(self.lines[row]), **describe(row)} for row in rows.tolist()])


def regroup(
    table: Table, layout: Layout, columns: Mapping[str, Column], by: tuple[str, str], report: Report
) -> Iterator[Rows]:
    """Read the whole table and settle its columns. Then give its rows in parts, each group whole in one part.

    A row's group is its cell in the role `by[0]`, or in `by[1]` if that is empty.
    """
    report.columns = {role: table.header[n].strip() for role, n in layout.positions.items()}
    surveyed = {role: column for role, column in columns.items() if role in layout.positions}
    with TemporaryFile() as file:
        spill = Spill(file)
        for lines, texts in table.batches(list(layout.positions.values())):
            batch = pa.record_batch([lines, *map(pc.utf8_trim_whitespace, texts)], ["line", *layout.positions])
            batch = _without_filler(batch, report.columns)
            with_item = _only(batch, pc.not_equal(batch["item"], ""))  # a row of totals says nothing about the others
            for role, column in surveyed.items():
                column.survey(with_item[role], with_item["line"])
            keys = reduce(_either, [batch[role] for role in by if role in layout.positions])
            spill.add(batch, keys.dictionary_encode())
        report.notes += filter(None, [column.settle() for column in surveyed.values()])

        done = 0
        for part in spill.parts():
            report.progress("Checking", done, spill.rows)
            yield Rows(part, report)
            done += len(part)


def _without_filler(batch: pa.RecordBatch, header: Mapping[str, str]) -> pa.RecordBatch:
    """Drop empty rows, and the repeats of the header that joining two exports leaves."""
    if not pc.any(pc.is_in(batch["item"], pa.array(["", header["item"]]))).as_py():
        return batch
    empty = reduce(pc.and_, [pc.equal(batch[role], "") for role in header])
    repeat = reduce(pc.and_, [pc.ends_with(batch[role], name) for role, name in header.items()])
    return _only(batch, pc.invert(pc.or_(empty, repeat)))


def _only(batch: pa.RecordBatch, mask: pa.Array) -> pa.RecordBatch:
    return batch.filter(mask) if mask.false_count else batch


def _either(first: pa.Array, second: pa.Array) -> pa.Array:
    return pc.if_else(pc.equal(first, ""), second, first)
