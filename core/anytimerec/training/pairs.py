"""The Jaccard stage of the three anytime methods: a first build pair by pair, and after it the usual row refresh."""

import numpy as np

from anytimerec.algorithms.orderings import Ordering, PairOrder, pair_order
from anytimerec.algorithms.pairs import PairWork
from anytimerec.algorithms.ragged import padded
from anytimerec.model.model import JACCARD, POPULARITY
from anytimerec.model.table import Rows, Table
from anytimerec.training.allowance import Allowance
from anytimerec.training.rows import JaccardStage

# These are in the model only while the first build lasts.
_MISSED = "pairs.missed"  # each row's debt for the data that has changed since the first pairs were computed
_LINE_UP = "pairs.line_up"
_PLACE = "pairs.place"  # a note: the tree's depth, and the next step

# Generous costs of the steps that cannot stop part of the way.
_RESUMING_S_PER_LINE = 1e-8
_TREE_S_PER_LINE, _TREE_S_PER_USER, _TREE_S_PER_ITEM = 1e-8, 4e-7, 1.2e-6
_S_PER_NEIGHBOR = 1.2e-8  # to store the table, and again to resume from it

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
            arrays[_MISSED] = np.zeros(count, np.float32)
        arrays[POPULARITY] = self.incidence.popularity

    def pending(self) -> int:
        if _MISSED not in self.model.arrays:
            return super().pending()
        depth, step = self.model.notes.get(_PLACE, (0, 0))
        return self.model.item_count - int(step // (depth + 1))

    def work(self, allowance: Allowance) -> bool:
        if _MISSED not in self.model.arrays:
            return super().work(allowance)
        if _PLACE in self.model.notes:
            return self._compute_pairs(allowance)
        if ordered := self._order(allowance):
            self._compute_pairs(allowance)
        return ordered

    def _order(self, allowance: Allowance) -> bool:
        ordering = _ORDERINGS[self.settings.method]
        (users, items), lines = self.incidence.shape, len(self.purchases.items)
        tree_s = _TREE_S_PER_LINE * lines + _TREE_S_PER_USER * users + _TREE_S_PER_ITEM * items
        if ordering == "lsh" and allowance.left_s <= tree_s:
            return False
        order = pair_order(self.incidence, ordering, self.settings.seed)
        self.model.arrays[_LINE_UP], self.model.notes[_PLACE] = order.items, [order.depth, 0]
        return True

    def _compute_pairs(self, allowance: Allowance) -> bool:
        model, count = self.model, self.model.item_count
        depth, step = model.notes[_PLACE]
        storing_s = _S_PER_NEIGHBOR * count * min(self.settings.neighbors, count)
        if allowance.left_s <= _RESUMING_S_PER_LINE * len(self.purchases.items) + storing_s * (2 if step else 1):
            return False
        table = model.table(JACCARD).whole(count) if step else None
        pairs = PairWork(self.incidence, PairOrder(model.arrays[_LINE_UP], depth), self.settings.neighbors, step, table)
        pairs.work()
        while not pairs.complete and allowance.left_s > storing_s:
            pairs.work()
        model.tables[JACCARD] = Table(np.arange(count, dtype=np.int32), Rows.of(pairs.table()))
        model.notes[_PLACE] = [depth, pairs.step]
        if pairs.complete:
            del model.notes[_PLACE], model.arrays[_LINE_UP]
            model.arrays[f"{self.name}.debt"] = model.arrays.pop(_MISSED)
        return True
