"""The top rung: local SLIM models, one after another, those that new purchases affect most first."""

from functools import cached_property

import numpy as np

from anytimerec.algorithms.anchors import Anchor, KernelSelector, PopularitySelector, draw_anchors
from anytimerec.algorithms.local import MAX_WEIGHTS, combine, largest
from anytimerec.algorithms.ragged import padded
from anytimerec.algorithms.slim import Slim
from anytimerec.model.ensemble import ANCHORS, USER_GAMMA, finished_anchors, local_name
from anytimerec.model.model import SLIM
from anytimerec.model.table import Matrix, Table
from anytimerec.training.allowance import Allowance
from anytimerec.training.purchases import Ints
from anytimerec.training.rows import SlimStage
from anytimerec.training.stage import Draft, Stage

_DEBTS = "local.debts"  # for each anchor, the share of its training data that has changed; infinite until it is begun
_IN_HAND = "local.in_hand"  # a note: the anchor whose model is part of the way through training

_TOLERANCE = 0.01  # debt that is not worth a retraining
_SETUP_S_PER_LINE = 2e-8
_COMBINING_S_PER_WEIGHT = 4e-8


class LocalStage(Stage):
    """It follows a `JaccardStage`, whose rows are the candidates of every local model.

    The SLIM table holds the finished models, combined by equation 3.9. That is the whole of `lsme`, and the other two
    methods explain their results with it.
    """

    name = "local"
    share = 2.0

    def absorb(self) -> None:
        arrays = self.model.arrays
        debts = dict(zip(arrays.get(ANCHORS, ()), arrays.get(_DEBTS, ()), strict=True))
        for user in debts.keys() - self._anchors.keys():
            self._forget(user)
        for user in debts.keys() & self._anchors.keys():
            debts[user] += self._change(self._anchors[user])
        arrays[ANCHORS] = np.array([*self._anchors], np.int64)
        arrays[_DEBTS] = np.array([debts.get(user, np.inf) for user in self._anchors], np.float32)
        if not self._anchors:
            self.model.tables.pop(SLIM, None)

    def pending(self) -> int:
        """Count columns, so that progress shows within a model too."""
        waiting = np.count_nonzero(self.model.arrays.get(_DEBTS, np.zeros(0)) > _TOLERANCE) * self.model.item_count
        return int(waiting) + (self._in_hand().pending() if _IN_HAND in self.model.notes else 0)

    def work(self, allowance: Allowance) -> bool:
        worked = finished = False
        while self.pending():
            training = Allowance(allowance.deadline_s - self._combining_s(allowance), allowance.threads)
            if training.left_s <= len(self.purchases.items) * _SETUP_S_PER_LINE:
                break
            if _IN_HAND not in self.model.notes:
                self._begin_most_indebted()
            columns = self._in_hand()
            if not columns.due().any() or not columns.work(training):
                break
            worked = True
            if not columns.pending():
                columns.finish()
                finished = True
        if finished:
            self._combine()
        return worked

    @cached_property
    def _anchors(self) -> dict[int, Anchor]:
        drawn = draw_anchors(self.purchases.incidence, self.settings.local_models, self.settings.seed)
        return {anchor.user: anchor for anchor in drawn}

    @cached_property
    def _kernels(self) -> KernelSelector:
        return KernelSelector(self.purchases.incidence, self.settings.gamma)

    @cached_property
    def _selector(self) -> KernelSelector | PopularitySelector:
        if self.settings.selection == "kernel":
            return self._kernels
        return PopularitySelector(self.purchases.incidence, self.settings.alpha)

    def _change(self, anchor: Anchor) -> float:
        """The share of a local model's data that has changed, by the weights that it gives those users and items."""
        incidence, changed = self.purchases.incidence, self.draft.changed_buyers
        items = self.model.arrays.get(local_name(anchor.user), np.zeros(0, np.float32))
        sales = padded(items, self.model.item_count, 1) * np.maximum(incidence.popularity, 1)
        users, sizes = self._selector.users(anchor), np.diff(incidence.by_user.indptr)
        # A buyer with nothing left may have had any weight.
        closeness = np.where(sizes[changed] > 0, users[changed], 1).sum() / max(len(changed), 1)
        return float(np.average(self.draft.drift.own, weights=sales) * closeness / np.average(users, weights=sizes))

    def _forget(self, user: int) -> None:
        name = local_name(user)
        self.model.tables.pop(name, None)
        self.model.arrays.pop(name, None)
        self.model.arrays.pop(f"{name}.debt", None)
        if self.model.notes.get(_IN_HAND) == user:
            del self.model.notes[_IN_HAND]

    def _begin_most_indebted(self) -> None:
        debts = self.model.arrays[_DEBTS].copy()
        self.model.notes[_IN_HAND] = int(self.model.arrays[ANCHORS][debts.argmax()])
        debts[debts.argmax()] = 0
        self.model.arrays[_DEBTS] = debts

    def _in_hand(self) -> "_Columns":
        return _Columns(self.draft, self._anchors[self.model.notes[_IN_HAND]], self._selector)

    def _combining_s(self, allowance: Allowance) -> float:
        """What to hold back for `_combine`. A small slice seldom finishes a model, and must still get somewhere."""
        tables = [self.model.table(local_name(user)) for user in self._anchors]
        weights = sum(len(table.base.items) + len(table.patch.items) for table in tables)
        return min(_COMBINING_S_PER_WEIGHT * weights, allowance.left_s / 2)

    def _combine(self) -> None:
        count, finished = self.model.item_count, finished_anchors(self.model)
        combined = combine([self.model.table(local_name(user)).whole(count) for user in finished])
        # While models are still to come, a column that none has reached keeps its Jaccard stand-in.
        items = np.flatnonzero((np.diff(combined.indptr) > 0) | (len(finished) == len(self._anchors)))
        self.model.tables[SLIM] = Table().put(items, combined[items])
        self.model.notes[USER_GAMMA] = self._kernels.user_gamma


class _Columns(SlimStage):
    """One pass over one local model. With no debts on record every column is due, the most popular first."""

    def __init__(self, draft: Draft, anchor: Anchor, selector: KernelSelector | PopularitySelector) -> None:
        super().__init__(draft)
        self.name, self._anchor, self._selector = local_name(anchor.user), anchor, selector

    def slim(self) -> Slim:
        self._item_weights = self._selector.items(self._anchor)
        user_weights = self._selector.users(self._anchor)
        return Slim(self.incidence, self.settings.l2, self.settings.l1, user_weights, self._item_weights)

    def store(self, items: Ints, rows: Matrix) -> None:
        super().store(items, rows)
        count, most = self.model.item_count, MAX_WEIGHTS // self.settings.local_models
        weights = self.model.tables[self.name].whole(count)
        if weights.nnz > most:
            self.model.tables[self.name] = Table().put(np.arange(count), largest(weights, most))

    def finish(self) -> None:
        self.model.arrays[self.name] = self._item_weights
        del self.model.arrays[f"{self.name}.debt"], self.model.notes[_IN_HAND]
