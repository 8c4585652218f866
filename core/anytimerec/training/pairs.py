"""The Jaccard stage of the three anytime methods: a first build pair by pair, and after it the usual row refresh."""

from functools import cached_property

import numpy as np

from anytimerec.algorithms.orderings import Ordering, PairOrder, pair_order
from anytimerec.algorithms.pairs import PairWork
from anytimerec.algorithms.ragged import padded
from anytimerec.model.model import JACCARD
from anytimerec.model.table import Rows, Table
from anytimerec.training.allowance import Allowance
from anytimerec.training.drift import POPULARITY
from anytimerec.training.rows import JaccardStage

# These are in the model only while the first build lasts.
_PLACE = "pairs.place"  # a note: the tree's depth, and the next step
_LINE_UP = "pairs.line_up"
_MISSED = "pairs.missed"  # each row's debt for the data that has changed since the first pairs were computed

_STORING_S_PER_NEIGHBOR = 2e-8

_ORDERINGS: dict[str, Ordering] = {"jaccard-arbitrary": "arbitrary", "jaccard-popular": "popular", "jaccard-lsh": "lsh"}


class PairStage(JaccardStage):
    def absorb(self) -> None:
        arrays, count = self.model.arrays, self.model.item_count
        if _PLACE in self.model.notes:
            arrays[_MISSED] = padded(arrays[_MISSED], count, np.inf) + self.new_debt()
        elif 2 * self.model.table(JACCARD).built(count).sum() >= count:  # so a table worth keeping is never restarted
            super().absorb()
            return
        else:
            order = pair_order(self.incidence, _ORDERINGS[self.settings.method], self.settings.seed)
            arrays |= {_LINE_UP: order.items, _MISSED: np.zeros(count, np.float32)}
            self.model.notes[_PLACE] = [order.depth, 0]
        arrays[POPULARITY] = self.incidence.popularity

    def pending(self) -> int:
        if _PLACE not in self.model.notes:
            return super().pending()
        depth, step = self.model.notes[_PLACE]
        return len(self.model.arrays[_LINE_UP]) - int(step // (depth + 1))

    def work(self, allowance: Allowance) -> bool:
        if _PLACE not in self.model.notes:
            return super().work(allowance)
        count = self.model.item_count
        storing_s = _STORING_S_PER_NEIGHBOR * count * min(self.settings.neighbors, count)
        if allowance.left_s <= storing_s:
            return False
        pairs = self._pairs
        pairs.work()
        while not pairs.complete and allowance.left_s > storing_s:
            pairs.work()
        self.model.tables[JACCARD] = Table(np.arange(count, dtype=np.int32), Rows.of(pairs.table()))
        self.model.notes[_PLACE] = [pairs.order.depth, pairs.step]
        if pairs.complete:
            del self.model.notes[_PLACE], self.model.arrays[_LINE_UP]
            self.model.arrays[f"{self.name}.debt"] = self.model.arrays.pop(_MISSED)
        return True

    @cached_property
    def _pairs(self) -> PairWork:
        depth, step = self.model.notes[_PLACE]
        table = self.model.table(JACCARD).whole(self.model.item_count) if step else None
        return PairWork(
            self.incidence, PairOrder(self.model.arrays[_LINE_UP], depth), self.settings.neighbors, step, table
        )
