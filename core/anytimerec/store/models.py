"""Read and write a tenant's models."""

import math

from anytimerec.model.format import ModelFile, size_bytes
from anytimerec.model.model import Model
from anytimerec.store.files import Files
from anytimerec.store.versions import Version

_LARGEST_DELTA = 0.3  # of the whole model; past this a new base is written
_QUICK_DELTA_BYTES = 32 * 2**20  # a complete model leaves no larger delta for the next refresh to write again


class Loader:
    """Keeps the last base file, which most versions share with the one before, and the last delta."""

    def __init__(self, files: Files) -> None:
        self._files = files
        self._held: dict[str, ModelFile] = {}  # the base first

    @property
    def size_bytes(self) -> int:
        return sum(file.size_bytes for file in self._held.values())

    def load(self, version: Version) -> Model:
        """Raises `CorruptModelError`, `NewerModelError`, `NotFoundError` or `UnavailableError`."""
        names = filter(None, (version.base_file, version.delta_file))
        self._held = {name: self._held.get(name) or ModelFile.parse(self._files.read(name)) for name in names}
        base, *delta = self._held.values()
        return delta[0].model(base) if delta else base.model()

    def save(self, name: str, model: Model, follows: Version | None, complete: bool) -> tuple[str, str | None]:
        """Write a model, as a delta if it is close to the loaded version that it follows. Name its base and delta."""
        held = {follows.base_file: self._held[follows.base_file]} if follows and not follows.damaged else {}
        whole_bytes, delta_bytes = size_bytes(model), size_bytes(model, *held.values())
        base_bytes = sum(file.size_bytes for file in held.values())
        unused_bytes = base_bytes + delta_bytes - whole_bytes  # such as a trial model, which servers would load
        largest = min(_LARGEST_DELTA * whole_bytes, _QUICK_DELTA_BYTES if complete else math.inf)
        if delta_bytes >= largest or (complete and unused_bytes >= _LARGEST_DELTA * whole_bytes):
            held = {}
        file = ModelFile.of(model, *held.values())
        self._files.write(name, file.encode())
        self._held = held | {name: file}
        return next(iter(self._held)), name if held else None
