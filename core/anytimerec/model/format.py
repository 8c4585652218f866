"""The model file: named arrays behind a JSON header, checksummed, and usable in place.

    magic (8 bytes) | format (4) | header length (4) | checksum (8) | header | arrays

The checksum is XXH3 of all that follows it, seeded with the two numbers before it. Everything is little-endian, and
each array starts at a multiple of 64 bytes. A version is one base file, or a base and a delta: a file of the same form
that leaves out the arrays which it shares with the base.
"""

import struct
from dataclasses import replace
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64

from anytimerec.model.model import Model
from anytimerec.model.settings import Settings
from anytimerec.model.table import Rows, Table

FORMAT = 1

_MAGIC = b"ANYTMREC"
_PREFIX = struct.Struct("<8sIIQ")
_ALIGNMENT = 64
_TABLE_PARTS = ["picks", *(f"{rows}.{part}" for rows in ("base", "patch") for part in Rows._fields)]


class CorruptModelError(ValueError):
    """The file was damaged."""


class NewerModelError(ValueError):
    """A later release wrote the file."""


class _Header(msgspec.Struct):
    settings: Settings
    item_count: int
    notes: dict[str, Any]
    tables: list[str]
    arrays: list[str]
    stored: dict[str, tuple[str, list[int], int]]  # name -> dtype, shape, and offset from the end of the header


class ModelFile(NamedTuple):
    header: _Header
    stored: dict[str, NDArray[Any]]

    @classmethod
    def of(cls, model: Model, base: "ModelFile | None" = None) -> "ModelFile":
        """Make a base file, or a delta on the `base` that the model was assembled from."""
        if base is None:
            model = replace(model, tables={name: table.compacted() for name, table in model.tables.items()})
        stored, places, offset = _unshared(model, base), {}, 0
        for name, array in stored.items():
            places[name] = array.dtype.str, list(array.shape), offset
            offset += array.nbytes + -array.nbytes % _ALIGNMENT
        header = _Header(model.settings, model.item_count, model.notes, [*model.tables], [*model.arrays], places)
        return cls(msgspec.json.decode(msgspec.json.encode(header), type=_Header), stored)  # as a reader will see it

    @property
    def size_bytes(self) -> int:
        return sum(array.nbytes for array in self.stored.values())

    def encode(self) -> list[memoryview]:
        """Give the file's bytes in parts, without copying the arrays."""
        header, body = msgspec.json.encode(self.header), []
        header += b" " * (-(_PREFIX.size + len(header)) % _ALIGNMENT)
        for array in self.stored.values():
            padding = bytes(-array.nbytes % _ALIGNMENT)
            body += [np.ascontiguousarray(array).reshape(-1).view(np.uint8).data, memoryview(padding)]
        checksum = xxh3_64(header, seed=len(header) << 32 | FORMAT)
        for part in body:
            checksum.update(part)
        return [memoryview(_PREFIX.pack(_MAGIC, FORMAT, len(header), checksum.intdigest()) + header), *body]

    @classmethod
    def parse(cls, buffer: memoryview) -> "ModelFile":
        """Check the whole file, and view its arrays without copying them."""
        if len(buffer) < _PREFIX.size or buffer[: len(_MAGIC)] != _MAGIC:
            raise CorruptModelError("the file is not a model, or is cut short")
        _, file_format, header_bytes, checksum = _PREFIX.unpack_from(buffer)
        if xxh3_64(buffer[_PREFIX.size :], seed=header_bytes << 32 | file_format).intdigest() != checksum:
            raise CorruptModelError("the model file does not match its checksum")
        if file_format > FORMAT:
            raise NewerModelError(
                f"the model has format {file_format}, and this release reads up to {FORMAT}: upgrade anytimerec"
            )
        start = _PREFIX.size + header_bytes
        header = msgspec.json.decode(buffer[_PREFIX.size : start], type=_Header)
        stored = {
            name: np.ndarray(shape, dtype, buffer, start + at) for name, (dtype, shape, at) in header.stored.items()
        }
        return cls(header, stored)

    def model(self, base: "ModelFile | None" = None) -> Model:
        """Assemble the model. A delta needs its base."""
        header, stored = self.header, (base.stored if base else {}) | self.stored
        parts = {name: [stored[f"tables/{name}/{part}"] for part in _TABLE_PARTS] for name in header.tables}
        tables = {name: Table(p[0], Rows(*p[1:4]), Rows(*p[4:])) for name, p in parts.items()}
        arrays = {name: stored[f"arrays/{name}"] for name in header.arrays}
        return Model(header.settings, header.item_count, tables, arrays, dict(header.notes))


def size_bytes(model: Model, base: ModelFile | None = None) -> int:
    """How large a base file would be, or a delta on `base`."""
    return sum(array.nbytes for array in _unshared(model, base).values())


def _unshared(model: Model, base: ModelFile | None) -> dict[str, NDArray[Any]]:
    arrays = {f"arrays/{name}": array for name, array in model.arrays.items()}
    for name, table in model.tables.items():
        parts: list[Any] = [table.picks, *table.base, *table.patch]
        arrays |= {f"tables/{name}/{part}": array for part, array in zip(_TABLE_PARTS, parts, strict=True)}
    return {name: array for name, array in arrays.items() if base is None or base.stored.get(name) is not array}
