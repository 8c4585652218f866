"""The stages that keep one table fresh, a row at a time, in order of benefit per CPU-second."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from anytimerec.algorithms.incidence import Incidence
from anytimerec.algorithms.jaccard import Jaccard
from anytimerec.algorithms.ragged import padded
from anytimerec.algorithms.slim import Slim
from anytimerec.jit import kernel
from anytimerec.model.model import JACCARD, POPULARITY, SLIM, TOGETHER
from anytimerec.model.ranking import Floats, Items
from anytimerec.model.table import Matrix
from anytimerec.training.allowance import Allowance
from anytimerec.training.drift import through
from anytimerec.training.purchases import Ints
from anytimerec.training.stage import Draft, Stage

_FIXED_COST = 2_000  # of any row, in the unit of `Incidence.cost`


class RowStage(Stage):
    """Each row has a debt: the drift that it has not caught up with. The debt of a row never built is infinite."""

    tolerance = 0.0  # debt that is not worth a refresh

    @abstractmethod
    def new_debt(self) -> Floats: ...

    @abstractmethod
    def solver(self) -> Callable[[Ints], Matrix]:
        """Give a thread-safe function from items to their fresh rows."""

    @property
    def incidence(self) -> Incidence:
        return self.purchases.incidence

    @property
    def debt(self) -> Floats:
        return self._state("debt", np.inf)

    @property
    def waited(self) -> Floats:
        """How many batches of new data have come since each row fell due."""
        return self._state("waited", 0)

    def due(self) -> NDArray[np.bool_]:
        """Say which rows can be refreshed now."""
        return self.debt > self.tolerance

    def absorb(self) -> None:
        debt = self.debt
        self.model.arrays[f"{self.name}.waited"] = (self.waited + 1) * (debt > self.tolerance)
        self.model.arrays[f"{self.name}.debt"] = debt + self.new_debt() if np.isfinite(debt).any() else debt

    def pending(self) -> int:
        return int(np.count_nonzero(self.debt > self.tolerance))

    def queue(self) -> Ints:
        """Order the due rows: those never built by popularity, then the rest by benefit per cost."""
        items = np.flatnonzero(self.due())
        debt, popularity = self.debt[items], self.incidence.popularity[items] + 1.0
        benefit = np.minimum(debt, 1) * popularity**2 * (1 + self.waited[items])
        priority = np.where(np.isinf(debt), -popularity, (self.incidence.cost[items] + _FIXED_COST) / benefit)
        return items[np.argsort(priority, kind="stable")]

    def work(self, allowance: Allowance) -> bool:
        items, solve = self.queue(), self.solver()
        costs = self.incidence.cost[items] + _FIXED_COST
        chunks = allowance.share(0.95).run(costs, lambda chunk: solve(items[chunk]))  # storing them takes the rest
        if chunks:
            rows = sparse.vstack(chunks, format="csr")
            self.store(items[: rows.shape[0]], rows)
        return bool(chunks)

    def store(self, items: Ints, rows: Matrix) -> None:
        self.model.tables[self.name] = self.model.table(self.name).put(items, rows)
        debt = self.debt
        debt[items] = 0
        self.model.arrays[f"{self.name}.debt"] = debt

    def _state(self, name: str, fill: float) -> Floats:
        array: NDArray[Any] = self.model.arrays.get(f"{self.name}.{name}", np.zeros(0, np.float32))
        return padded(array, self.model.item_count, fill)


class JaccardStage(RowStage):
    """Once nothing is pending, the table equals a batch build's."""

    name = JACCARD

    def absorb(self) -> None:
        super().absorb()
        self.model.arrays[POPULARITY] = self.incidence.popularity

    def new_debt(self) -> Floats:
        return self.draft.drift.neighborhoods

    def solver(self) -> Callable[[Ints], Matrix]:
        return Jaccard(self.incidence, self.settings.neighbors).rows


class SlimStage(RowStage):
    """Retrains columns from their old weights. It follows a `JaccardStage`, whose rows are its candidates."""

    name = SLIM
    share = 2.0
    tolerance = 0.005  # a column's distance from its optimum grows with the square of the drift

    def new_debt(self) -> Floats:
        drift = self.draft.drift
        return drift.neighborhoods + through(self.model.table(self.name), drift.own)

    def due(self) -> NDArray[np.bool_]:
        return super().due() & (self.settings.exact | ~JaccardStage(self.draft).due())

    def slim(self) -> Slim:
        return Slim(self.incidence, self.settings.l2, self.settings.l1)

    def solver(self) -> Callable[[Ints], Matrix]:
        slim, neighbors, old, count = (
            self.slim(),
            self.model.table(JACCARD),
            self.model.table(self.name),
            self.model.item_count,
        )
        return lambda items: slim.columns(
            items, None if self.settings.exact else neighbors.take(items, count), old.take(items, count)
        )


class TogetherStage(RowStage):
    """Jaccard over orders, not buyers. A row is refreshed when its own item's sales have moved enough."""

    name = TOGETHER
    tolerance = 0.02

    _NEIGHBORS = 50
    _SETUP_S_PER_LINE = 1e-7
    _SHARE = f"{TOGETHER}.share"  # a note

    def __init__(self, draft: Draft) -> None:
        super().__init__(draft)
        self.share = self.model.notes.get(self._SHARE, 0.5)

    @property
    def incidence(self) -> Incidence:
        return self.purchases.by_order.incidence

    def absorb(self) -> None:
        self._sales = _count(self.purchases.items, self.model.item_count)
        super().absorb()
        self.model.arrays[f"{self.name}.sales"] = self._sales

    def new_debt(self) -> Floats:
        return np.asarray(np.abs(self._sales - self._state("sales", 0)) / np.maximum(self._sales, 1), np.float32)

    def work(self, allowance: Allowance) -> bool:
        """Regrouping the lines by order cannot stop half way. If it does not fit, claim more of the next slice."""
        if allowance.left_s > len(self.purchases.items) * self._SETUP_S_PER_LINE:
            self.model.notes.pop(self._SHARE, None)
            worked = super().work(allowance)
            if not self.pending():
                del vars(self.purchases)["by_order"]  # as large as the shop, and unused until new data outdates it
            return worked
        self.model.notes[self._SHARE] = min(1.5 * self.share, 4.0)
        return False

    def solver(self) -> Callable[[Ints], Matrix]:
        return Jaccard(self.incidence, self._NEIGHBORS).rows


@kernel
def _count(items: Items, item_count: int) -> Floats:
    """NumPy's bincount would first copy all the lines to 64 bits."""
    counts = np.zeros(item_count, np.int32)
    for item in items:
        counts[np.uint32(item)] += 1
    return counts.astype(np.float32)
