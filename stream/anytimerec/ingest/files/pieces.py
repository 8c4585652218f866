"""Cut a file's changes into pieces that are cheap to write, and that leave the store free for live events."""

import time
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from anytimerec.events.lines import LINE, Changes
from anytimerec.ingest.files.report import Progress
from anytimerec.ingest.files.spill import Spill

LOCK_S = 0.4  # a piece pays once for each distinct item in it, so shorter ones cost more CPU
GAP_S = 0.105  # a writer that waits for SQLite's lock tries again at least every 0.1 s


class Pace:
    """Learns how much can be written in about `LOCK_S`."""

    def __init__(self, least: int = 25_000) -> None:
        self._size, self._least, self._free_at_s = least, least, 0.0

    def slices(self, count: int) -> Iterator[slice]:
        """Cover `count` things with slices that each keep the caller busy for that long, and pause between them."""
        start = 0
        while start < count:
            time.sleep(max(0, self._free_at_s - time.monotonic()))
            started_s, size = time.monotonic(), min(self._size, count - start)
            yield slice(start, start + size)
            start, ended_s = start + size, time.monotonic()
            if size == self._size:
                self._size = max(self._least, int(size * min(4, LOCK_S / (ended_s - started_s + 1e-9))))
            self._free_at_s = ended_s + GAP_S


def take(changes: Changes, rows: NDArray[np.int64]) -> Changes:
    """Keep some of the lines, and only the ids that they use."""
    lines = changes.lines.take(rows)
    buyer_keys, buyers = _used(changes.buyer_keys, changes.buyers[rows])
    item_ids, lines["item"] = _used(changes.item_ids, lines["item"])
    return Changes(buyer_keys, item_ids, buyers, lines)


def _used(ids: list[str], codes: NDArray[np.int64]) -> tuple[list[str], NDArray[np.int64]]:
    used = np.bincount(codes, minlength=len(ids)) > 0
    return [ids[n] for n in np.flatnonzero(used).tolist()], (used.cumsum() - 1)[codes]


class Backlog:
    """Lines that wait in `file` to be written. They come back buyer by buyer, so that each history is written once."""

    def __init__(self, file: BinaryIO) -> None:
        self._spill = Spill(file)

    def add(self, changes: Changes) -> None:
        buyers = pa.DictionaryArray.from_arrays(changes.buyers, pa.array(changes.buyer_keys, pa.string()))
        items = pa.array(changes.item_ids, pa.string()).take(changes.lines["item"])
        lines = pa.Array.from_buffers(pa.binary(LINE.itemsize), len(items), [None, pa.py_buffer(changes.lines)])
        self._spill.add(pa.record_batch({"buyer": buyers.dictionary_decode(), "item": items, "line": lines}), buyers)

    def pieces(self, progress: Progress) -> Iterator[Changes]:
        pace, done = Pace(), 0
        for changes in map(_unpack, self._spill.parts()):
            rows = np.argsort(changes.buyers, kind="stable")
            for piece in pace.slices(len(rows)):
                progress("Writing", done + piece.start, self._spill.rows)
                yield take(changes, rows[piece])
            done += len(rows)


def _unpack(batch: pa.RecordBatch) -> Changes:
    buyers, items = batch["buyer"].dictionary_encode(), batch["item"].dictionary_encode()
    lines = np.frombuffer(bytearray(batch["line"].buffers()[1]), LINE, len(batch))
    lines["item"] = items.indices.to_numpy()
    return Changes(buyers.dictionary.to_pylist(), items.dictionary.to_pylist(), buyers.indices.to_numpy(), lines)
