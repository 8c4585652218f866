"""Open a file by what it holds, whatever its name."""

import gzip
import io
import os
import re
import shutil
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import BinaryIO, cast

import chardet
import pyarrow as pa
from python_calamine import CalamineError

from anytimerec.events.limits import InvalidInputError
from anytimerec.ingest.files.delimited import Delimited
from anytimerec.ingest.files.jsonlines import JsonLines
from anytimerec.ingest.files.report import Report
from anytimerec.ingest.files.table import Options, Table
from anytimerec.ingest.files.typed import Parquet, Workbook

_GZIP, _PARQUET, _XLSX, _XLS = b"\x1f\x8b", b"PAR1", b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_HEAD_BYTES = 1 << 20
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")


class _Watched(io.FileIO):
    """A file that reports how far it has been read."""

    def __init__(self, path: Path, report: Report) -> None:
        super().__init__(path)
        self._report, self._size = report, os.fstat(self.fileno()).st_size

    def readinto(self, buffer: "memoryview") -> int | None:  # type: ignore[override]
        self._report.progress("Reading", self.tell(), self._size)
        return super().readinto(buffer)


@contextmanager
def open_table(path: Path, options: Options, report: Report) -> Iterator[Table]:
    """Give the file's table. Damage that comes to light while it is open is raised as `InvalidInputError`."""
    if not path.is_file():
        raise InvalidInputError(f"{path} is not a regular file")
    try:
        with ExitStack() as stack:
            file: BinaryIO = stack.enter_context(io.BufferedReader(_Watched(path, report), _HEAD_BYTES))
            if _head(file).startswith(_GZIP):
                file = cast(BinaryIO, stack.enter_context(gzip.open(file)))
                if _head(file).startswith((_PARQUET, _XLSX, _XLS)):  # these are read from their end
                    shutil.copyfileobj(file, file := stack.enter_context(TemporaryFile()))
            table = _table(file, options, report)
            report.format = table.format
            yield table
    except UnicodeError as error:
        raise InvalidInputError(f"{path} is not text in the expected encoding: see --encoding ({error})") from None
    except (OSError, EOFError, zlib.error, pa.ArrowException, CalamineError) as error:
        raise InvalidInputError(f"cannot read {path}: {error}") from None


def _head(file: BinaryIO) -> bytes:
    file.seek(0)
    head = file.read(_HEAD_BYTES)
    file.seek(0)
    return head


def _table(file: BinaryIO, options: Options, report: Report) -> Table:
    head = _head(file)
    if head.startswith(_PARQUET):
        return Parquet(file)
    if head.startswith((_XLSX, _XLS)):
        return Workbook(file, options)

    encoding = options.encoding or chardet.detect(head, max_bytes=_HEAD_BYTES, include_encodings=_ENCODINGS)["encoding"]
    text = io.TextIOWrapper(file, "utf-8" if encoding in ("ascii", None) else encoding)
    start = text.read(4096).lstrip()
    text.seek(0)
    if not start:
        raise InvalidInputError("the file is empty")
    if re.match(r"\[\s*\{|\{\s*\n", start):
        raise InvalidInputError("JSON needs one object on each line, as `jq -c '.[]'` writes it")
    return JsonLines(text, report) if re.search(r'^\s*\{\s*"', start, re.M) else Delimited(text, options, report)
