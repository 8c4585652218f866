"""The two things that the roles share."""

from dataclasses import dataclass, field
from functools import cached_property

from anytimerec.store.database import Database
from anytimerec.store.files import Files, files_at


@dataclass(frozen=True)
class Store:
    """Opens each part on first use. Sent to another process, it arrives unopened."""

    database_url: str = field(repr=False)  # may hold a password
    models_url: str = field(repr=False)

    @cached_property
    def database(self) -> Database:
        return Database.open(self.database_url)

    @cached_property
    def files(self) -> Files:
        return files_at(self.models_url)

    def __reduce__(self) -> tuple[type["Store"], tuple[str, str]]:
        return Store, (self.database_url, self.models_url)
