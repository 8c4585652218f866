"""Model files in an S3-compatible store, through obstore. Keys come from the usual AWS_* variables or the role."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import numpy as np
from obstore.exceptions import BaseError
from obstore.store import S3Store

from anytimerec.events.limits import InvalidInputError
from anytimerec.store.errors import NotFoundError, UnavailableError

_BUCKET_NAME = re.compile(r"[\w.-]+")
_MARK = "anytimerec-models"
_PART_BYTES = 16 * 2**20

# The callers have a model to fall back on and try again later, so an outage should be reported at once.
_TIMEOUTS: Any = {"connect_timeout": "3s", "read_timeout": "30s", "timeout": "10m"}
_RETRIES: Any = {"max_retries": 2, "retry_timeout": timedelta(seconds=10)}


class Bucket:
    def __init__(self, url: str) -> None:
        address = urlsplit(url)
        options: Any = dict(parse_qsl(address.query))
        if "@" in url or not _BUCKET_NAME.fullmatch(address.netloc) or options.keys() - {"endpoint", "region"}:
            raise InvalidInputError(
                "the model store must look like s3://BUCKET/PREFIX?endpoint=URL&region=NAME;"
                " keys go in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
            )
        if not re.fullmatch(r"https?://[\w.:/\[\]-]+", options.get("endpoint", "https://default")):
            raise InvalidInputError("the model store's endpoint must be an http:// or https:// URL")
        with _guarded():
            self._store = S3Store(
                address.netloc,
                prefix=address.path.strip("/") or None,
                client_options=_TIMEOUTS | {"allow_http": True},  # it takes an endpoint that says http://
                retry_config=_RETRIES,
                **options,
            )

    def create(self) -> None:
        """The bucket is the operator's to make. A mark tells this store from a mistyped prefix."""
        with suppress(UnavailableError):  # a store that is away must not stop the service from starting
            self.write(_MARK, [])

    def write(self, name: str, parts: Iterable[memoryview]) -> None:
        whole = b"".join(parts)
        with _guarded():
            self._store.put(name, whole, chunk_size=_PART_BYTES)

    def read(self, name: str) -> memoryview:
        with _guarded():
            try:
                reply = self._store.get(name)
            except FileNotFoundError as error:
                if "NoSuchBucket" in str(error) or not next(iter(self._store.list(chunk_size=1)), None):
                    raise
                raise NotFoundError(f"the model file {name} is missing") from None
            content, filled = np.empty(reply.meta["size"], np.uint8).data, 0
            for chunk in reply.stream(_PART_BYTES):
                content[filled : filled + len(chunk)] = memoryview(chunk)
                filled += len(chunk)
            return content[:filled]

    def list(self, tenant_id: str) -> list[str]:
        with _guarded():
            return [entry["path"] for entry in self._store.list(tenant_id).collect()]

    def delete(self, name: str) -> None:
        with _guarded():
            self._store.delete(name)


@contextmanager
def _guarded() -> Iterator[None]:
    try:
        yield
    except (BaseError, OSError) as error:
        reason = str(error).partition("\n\nDebug source")[0]
        raise UnavailableError(f"the model store is unavailable: {reason}") from None
