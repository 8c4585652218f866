"""Where model files live. A file is written once, under a new name, and is never seen half written."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Protocol

import numpy as np

from anytimerec.events.limits import InvalidInputError
from anytimerec.store import extras
from anytimerec.store.errors import NotFoundError, UnavailableError


class Files(Protocol):
    """Names look like `<tenant id>/<file>`."""

    def create(self) -> None:
        """Make the store. Until a builder has, a read takes its absence for an outage, not for a loss of files."""

    def write(self, name: str, parts: Iterable[memoryview]) -> None:
        """Store the parts, joined, and return once they are durable."""

    def read(self, name: str) -> memoryview:
        """Give a writable copy: Numba compiles each kernel again for read-only arrays.

        A memory map would save the copy, but a file damaged after its checksum was read would then crash the process.
        """

    def list(self, tenant_id: str) -> list[str]: ...

    def delete(self, name: str) -> None:
        """Remove the file, if it is there."""


def files_at(url: str) -> Files:
    scheme, separator, rest = url.partition("://")
    if not separator or scheme == "file":
        return Folder(Path(rest or url))
    if scheme == "s3":
        extras.require("s3", "An s3:// model store")
        from anytimerec.store.bucket import Bucket

        return Bucket(url)
    raise InvalidInputError("the model store must be a folder or an s3:// URL")


class Folder:
    def __init__(self, root: Path) -> None:
        self.root = root

    def create(self) -> None:
        with _guarded():
            self.root.mkdir(parents=True, exist_ok=True)

    def write(self, name: str, parts: Iterable[memoryview]) -> None:
        path = self.root / name
        draft = path.with_suffix(".draft")
        with _guarded():
            path.parent.mkdir(parents=True, exist_ok=True)
            try:
                with draft.open("wb") as file:
                    file.writelines(parts)
                    file.flush()
                    os.fsync(file.fileno())
                draft.replace(path)
            finally:
                draft.unlink(missing_ok=True)
            _sync(path.parent)

    def read(self, name: str) -> memoryview:
        path = self.root / name
        with _guarded():
            if self.root.is_dir() and not path.exists():
                raise NotFoundError(f"the model file {name} is missing")
            return np.fromfile(path, np.uint8).data

    def list(self, tenant_id: str) -> list[str]:
        with _guarded():
            return [f"{tenant_id}/{path.name}" for path in (self.root / tenant_id).glob("*")]

    def delete(self, name: str) -> None:
        path = self.root / name
        with _guarded():
            path.unlink(missing_ok=True)
        with suppress(OSError):  # succeeds once the tenant has no files left
            path.parent.rmdir()


def _sync(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def _guarded() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UnavailableError(f"the model store is unavailable: {error}") from error
