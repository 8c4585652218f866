"""What every file format is read into, and what the user can say about a file."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Protocol

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

BATCH_ROWS = 65_536
HEADER_SEARCH_ROWS = 50

Batch = tuple[NDArray[np.int64], list[pa.Array]]  # each row's line number, and columns of text


@dataclass(frozen=True)
class Options:
    """None leaves a choice to the file."""

    columns: Mapping[str, str] = field(default_factory=dict)  # role -> header, or "" for no column
    catalogue: bool | None = None
    date_order: str | None = None  # "day-first" or "month-first"
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | None = None


class Table(Protocol):
    format: str
    header: list[str]
    decimal: str | None  # the mark that the format implies when the numbers do not show it

    def batches(self, positions: Sequence[int]) -> Iterator[Batch]:
        """Read these columns of the rows below the header."""


def batch_of(rows: Sequence[tuple[int, Sequence[object]]], positions: Sequence[int]) -> Batch:
    """Turn (line, cells) pairs into columns."""
    columns = [pa.array([as_text(cells[n]) for _, cells in rows], pa.string()) for n in positions]
    return np.array([line for line, _ in rows], np.int64), columns


def as_text(value: object) -> str:
    """Write a typed cell as a CSV file would hold it."""
    match value:
        case str():
            return value
        case None:
            return ""
        case float():  # the number 17850.0 is the id 17850
            return "" if np.isnan(value) else np.format_float_positional(value, trim="-")
        case date():
            return value.isoformat()
        case list():
            return "|".join(map(as_text, value))
        case _:
            return str(value)
