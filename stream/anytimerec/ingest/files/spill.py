"""Bring rows with the same key together on disk, so that memory does not grow with the file."""

from collections.abc import Iterator
from itertools import pairwise
from typing import BinaryIO

import numpy as np
import pyarrow as pa
from xxhash import xxh3_64_intdigest

BUCKETS = 128
PART_ROWS = 250_000


class Spill:
    """Keeps its rows in `file`. A part holds about `PART_ROWS` rows, or one bucket if that is more."""

    def __init__(self, file: BinaryIO) -> None:
        self.rows = 0
        self._file = file
        self._schema = pa.schema([])
        self._extents: list[list[tuple[int, int]]] = [[] for _ in range(BUCKETS)]  # offset and size in bytes

    def add(self, batch: pa.RecordBatch, keys: pa.DictionaryArray) -> None:
        hashes = np.fromiter(map(xxh3_64_intdigest, keys.dictionary.cast(pa.binary()).to_pylist()), np.uint64)
        buckets = (hashes % BUCKETS).astype(np.uint8)[keys.indices.to_numpy()]
        batch = batch.take(np.argsort(buckets, kind="stable"))
        for bucket, (start, end) in enumerate(pairwise([0, *np.bincount(buckets).cumsum().tolist()])):
            if end > start:
                self._extents[bucket].append((self._file.tell(), self._file.write(batch[start:end].serialize())))
        self._schema = batch.schema
        self.rows += len(batch)

    def parts(self) -> Iterator[pa.RecordBatch]:
        """Give every row back. Rows with the same key are in one part, in the order in which they were added."""
        slices, rows = [], 0
        for extents in self._extents:
            for offset, size in extents:
                self._file.seek(offset)
                slices.append(pa.ipc.read_record_batch(pa.py_buffer(self._file.read(size)), self._schema))
                rows += len(slices[-1])
            if rows >= PART_ROWS or (rows and extents is self._extents[-1]):
                part, slices, rows = pa.concat_batches(slices), [], 0
                yield part
