"""Load a published model."""

from anytimerec.model.format import ModelFile
from anytimerec.model.model import Model
from anytimerec.store.files import Files
from anytimerec.store.versions import Version


class Loader:
    """Loads one tenant's versions. It keeps the last base file, which most versions share with the one before."""

    def __init__(self, files: Files) -> None:
        self._files = files
        self._base_name: str | None = None
        self.base: ModelFile | None = None

    def load(self, version: Version) -> Model:
        """Raises `CorruptModelError`, `NewerModelError`, `NotFoundError` or `UnavailableError`."""
        if self.base is None or self._base_name != version.base_file:
            self.base = ModelFile.parse(self._files.read(version.base_file))
            self._base_name = version.base_file
        if version.delta_file is None:
            return self.base.model()
        return ModelFile.parse(self._files.read(version.delta_file)).model(self.base)
