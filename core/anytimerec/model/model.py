"""A model: all that a build has learned, and what it has still to do."""

from dataclasses import dataclass, field, replace
from typing import Any

from numpy.typing import NDArray

from anytimerec.model.settings import Settings
from anytimerec.model.table import Table

# Each table is named after the stage that fills it.
JACCARD = "jaccard"  # row i: the items that share the most buyers with i, best first
SLIM = "slim"  # row j: column j of W, the weight of each history item in j's score
TOGETHER = "together"  # row i: the items that share the most orders with i, best first

POPULARITY = "popularity"  # an array: each item's buyers, the largest buyers left out
TRENDING = "trending"  # an array: each item's recent sales


@dataclass
class Model:
    """A build replaces entries of these dictionaries, in a `copy`. It never writes into an array or a note.

    Items are known by number only, and no entry holds a user's id or history.
    """

    settings: Settings
    item_count: int = 0
    tables: dict[str, Table] = field(default_factory=dict)
    arrays: dict[str, NDArray[Any]] = field(default_factory=dict)
    notes: dict[str, Any] = field(default_factory=dict)  # small JSON values; "summary" is listed with the version

    def copy(self) -> "Model":
        return replace(self, tables=dict(self.tables), arrays=dict(self.arrays), notes=dict(self.notes))

    def table(self, name: str) -> Table:
        return self.tables.get(name, Table())
