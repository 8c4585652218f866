"""JSON Lines: flat rows, or the same events that Kafka carries."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any, TextIO

import msgspec

from anytimerec.ingest.files.delimited import read_line
from anytimerec.ingest.files.report import Report
from anytimerec.ingest.files.table import BATCH_ROWS, Batch, batch_of

_decode = msgspec.json.Decoder(dict[str, Any]).decode
_NOT_AN_OBJECT = (msgspec.DecodeError, RecursionError)


class JsonLines:
    """Reads the file twice, because a field may first appear on any line."""

    format = "JSON Lines"
    decimal: str | None = "."

    def __init__(self, text: TextIO, report: Report) -> None:
        self._text, self._report = text, report
        self.holds_events = False
        fields: dict[str, Any] = {}
        for _, line in self.lines():
            with suppress(*_NOT_AN_OBJECT):
                fields |= (row := _decode(line))
                self.holds_events = self.holds_events or _is_only_an_event(row)
        self.header = list(fields)

    def lines(self) -> Iterator[tuple[int, str]]:
        self._text.seek(0)
        return ((n, line) for n, line in enumerate(iter(lambda: read_line(self._text), ""), 1) if line.strip())

    def batches(self, positions: Sequence[int]) -> Iterator[Batch]:
        rows = self._rows([self.header[n] for n in positions])
        while some := list(islice(rows, BATCH_ROWS)):
            yield batch_of(some, range(len(positions)))

    def _rows(self, fields: list[str]) -> Iterator[tuple[int, list[object]]]:
        for n, line in self.lines():
            try:
                yield n, list(map(_decode(line).get, fields))
            except _NOT_AN_OBJECT as error:
                self._report.reject(n, f"not a JSON object: {error}")


def _is_only_an_event(row: dict[str, Any]) -> bool:
    """Tell an event from a flat row. An event with one item and no type or tenant is both."""
    typed = row.get("type") in ("purchase", "return", "erase_user") or "tenant" in row
    return (typed or isinstance(row.get("items"), list)) and ("user_id" in row or "order_id" in row)
