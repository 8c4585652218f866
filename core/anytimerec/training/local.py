"""The top rung: local SLIM models, one after another, those that new purchases affect most first."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from anytimerec.algorithms.anchors import Anchor, KernelSelector, PopularitySelector, Selector, draw_anchors
from anytimerec.algorithms.incidence import Incidence
from anytimerec.algorithms.local import MAX_WEIGHTS, combine, largest
from anytimerec.algorithms.ragged import padded
from anytimerec.algorithms.slim import Slim
from anytimerec.model.ensemble import ANCHORS, USER_GAMMA, finished_anchors, local_name
from anytimerec.model.model import SLIM, Model
from anytimerec.model.table import Rows, Table
from anytimerec.training.allowance import Allowance
from anytimerec.training.purchases import Ints
from anytimerec.training.rows import JaccardStage, SlimStage
from anytimerec.training.stage import Draft, Stage

_DEBTS = "local.debts"  # for each anchor, the share of its training data that has changed; infinite until it is begun
_IN_HAND = "local.in_hand"  # a note: the anchor whose model is part of the way through training
UNCOMBINED = "local.uncombined"  # an array: the items whose combined column is out of date, the most popular first

_TOLERANCE = 0.01  # debt that is not worth a retraining
_PATIENCE_BATCHES = 3  # of new data, after which a column makes do with its old candidates
_SAMPLE_BUYERS = 1_000

# Generous costs of the steps that cannot stop part of the way.
_SETUP_S_PER_LINE = 6e-8  # with the first column, which is the dearest
_STORING_S_PER_WEIGHT = 2e-8
_TRIMMING_S_PER_WEIGHT = 4e-8
_COMBINING_S_PER_WEIGHT = 4e-8


class LocalStage(Stage):
    """It follows a `JaccardStage`, whose rows are the candidates of every local model.

    The SLIM table holds the finished models, combined by equation 3.9. That is the whole of `lsme`, and the other two
    methods explain their results with it.
    """

    name = "local"
    share = 2.0
    combined = SLIM  # the table that equation 3.9 fills

    def absorb(self) -> None:
        arrays = self.model.arrays
        debts = dict(zip(arrays.get(ANCHORS, ()), arrays.get(_DEBTS, ()), strict=True))
        gone = debts.keys() - self._anchors.keys()
        for user in gone:
            self._forget(user)
        for user in debts.keys() & self._anchors.keys():
            debts[user] += self._change(user)
        arrays[ANCHORS] = np.array([*self._anchors], np.int64)
        arrays[_DEBTS] = np.array([debts.get(user, np.inf) for user in self._anchors], np.float32)
        if gone:
            self._outdate_combination()

    def pending(self) -> int:
        """Count columns, so that progress shows within a model too."""
        waiting = np.count_nonzero(self.model.arrays.get(_DEBTS, np.zeros(0)) > _TOLERANCE) * self.model.item_count
        in_hand = self._in_hand().pending() + 1 if _IN_HAND in self.model.notes else 0
        return int(waiting) + in_hand + len(self.model.arrays.get(UNCOMBINED, ()))

    def work(self, allowance: Allowance) -> bool:
        weights = sum(_size(self.model, local_name(user)) for user in self.model.arrays[ANCHORS])
        held_s = min(_COMBINING_S_PER_WEIGHT * weights, allowance.left_s / 3)
        trained = False
        while self._train(Allowance(allowance.deadline_s - held_s, allowance.threads)):
            trained = True
        return self._combine(allowance) or trained

    def _train(self, allowance: Allowance) -> bool:
        """Take the next step: begin a model, train some of its columns, or finish it."""
        debts, setup_s = self.model.arrays[_DEBTS].copy(), _SETUP_S_PER_LINE * len(self.purchases.items)
        if allowance.left_s <= setup_s:
            return False
        if _IN_HAND not in self.model.notes:
            if debts.max(initial=0) <= _TOLERANCE:
                return False
            self.model.notes[_IN_HAND] = int(self.model.arrays[ANCHORS][debts.argmax()])
            debts[debts.argmax()] = 0
            self.model.arrays[_DEBTS] = debts
        columns = self._in_hand()
        size = _size(self.model, columns.name)
        if columns.pending():
            solving = Allowance(allowance.deadline_s - _STORING_S_PER_WEIGHT * size, allowance.threads)
            return solving.left_s > setup_s and bool(columns.due().any()) and columns.work(solving)
        if allowance.left_s <= setup_s + _TRIMMING_S_PER_WEIGHT * size:
            return False
        columns.finish()
        self.model.notes[USER_GAMMA] = KernelSelector(self.purchases.incidence, self.settings.gamma).user_gamma
        self._outdate_combination()
        return True

    def _combine(self, allowance: Allowance) -> bool:
        model, count = self.model, self.model.item_count
        storing_s = _STORING_S_PER_WEIGHT * _size(model, self.combined)
        if UNCOMBINED not in model.arrays or allowance.left_s <= storing_s:
            return False
        items, tables = model.arrays.pop(UNCOMBINED), [model.table(local_name(a)) for a in finished_anchors(model)]
        chunks = Allowance.of(0.9 * (allowance.left_s - storing_s), allowance.threads).run(
            np.log2(2.0 + self.purchases.incidence.popularity[items]),
            lambda chunk: combine([table.take(items[chunk], count) for table in tables]),
        )
        rows = sparse.vstack([sparse.csr_array((0, count), dtype=np.float32), *chunks], format="csr")
        done, left = np.split(items, [rows.shape[0]])
        # While models are still to come, a column that none has reached keeps its Jaccard stand-in.
        kept = (np.diff(rows.indptr) > 0) | model.table(self.combined).built(count)[done]
        kept |= len(tables) == len(model.arrays[ANCHORS])
        model.tables[self.combined] = model.table(self.combined).put(done[kept], rows[kept])
        if len(left):
            model.arrays[UNCOMBINED] = left
        return bool(chunks)

    def _outdate_combination(self) -> None:
        if finished_anchors(self.model):
            self.model.arrays[UNCOMBINED] = np.argsort(-self.purchases.incidence.popularity, kind="stable")
        else:
            self.model.arrays.pop(UNCOMBINED, None)
            self.model.tables.pop(self.combined, None)

    def _change(self, user: int) -> float:
        """The share of a local model's data that has changed, by the weights that it gives those users and items."""
        if user in self.draft.changed_buyers:
            return 1  # the anchor itself has moved
        buyers, changed, sample = self._sample
        users = sample.users(Anchor(int(np.searchsorted(buyers, user)), self._anchors[user].item))
        sizes = np.diff(self.purchases.bounds)[buyers]
        # A buyer with nothing left may have had any weight.
        closeness = np.where(sizes > 0, users, 1)[changed].sum() / max(changed.sum(), 1)
        items = self.model.arrays.get(local_name(user), np.zeros(0, np.float32))
        sales = padded(items, self.model.item_count, 1) * np.maximum(self.purchases.incidence.popularity, 1)
        return float(np.average(self.draft.drift.own, weights=sales) * closeness / np.average(users, weights=sizes))

    def _forget(self, user: int) -> None:
        name = local_name(user)
        self.model.tables.pop(name, None)
        self.model.arrays.pop(name, None)
        self.model.arrays.pop(f"{name}.debt", None)
        if self.model.notes.get(_IN_HAND) == user:
            del self.model.notes[_IN_HAND]

    def _in_hand(self) -> "_Columns":
        user = self.model.notes[_IN_HAND]
        return _Columns(self.draft, user, lambda: (self._selector, self._anchors[user]))

    @cached_property
    def _anchors(self) -> dict[int, Anchor]:
        drawn = draw_anchors(self.purchases.incidence, self.settings.local_models, self.settings.seed)
        return {anchor.user: anchor for anchor in drawn}

    @cached_property
    def _sample(self) -> tuple[Ints, NDArray[np.bool_], Selector]:
        """Some buyers, which of them have changed, and their selector. Weighing all would take a pass per anchor."""
        changed, everyone = self.draft.changed_buyers, np.arange(self.purchases.buyer_count)
        spread = [part[:: len(part) // _SAMPLE_BUYERS + 1] for part in (changed, everyone)]
        buyers = np.unique(np.concatenate([self.model.arrays[ANCHORS], *spread]))
        return buyers, np.isin(buyers, changed), self._selector_of(self.purchases.of_buyers(buyers).incidence)

    @cached_property
    def _selector(self) -> Selector:
        return self._selector_of(self.purchases.incidence)

    def _selector_of(self, incidence: Incidence) -> Selector:
        if self.settings.selection == "kernel":
            return KernelSelector(incidence, self.settings.gamma)
        return PopularitySelector(incidence, self.settings.alpha)


class _Columns(SlimStage):
    """One pass over one local model. With no debts on record every column is due, the most popular first."""

    def __init__(self, draft: Draft, user: int, selection: Callable[[], tuple[Selector, Anchor]]) -> None:
        super().__init__(draft)
        self.name, self._selection = local_name(user), selection

    def due(self) -> NDArray[np.bool_]:
        """A model must get finished even in a shop so busy that some Jaccard rows are always waiting."""
        neighbors = JaccardStage(self.draft)
        overdue = np.isfinite(neighbors.debt) & (neighbors.waited >= _PATIENCE_BATCHES)
        return super().due() | (np.isinf(self.debt) & overdue)

    def slim(self) -> Slim:
        selector, anchor = self._selection()
        return Slim(self.incidence, self.settings.l2, self.settings.l1, selector.users(anchor), selector.items(anchor))

    def finish(self) -> None:
        count, most = self.model.item_count, MAX_WEIGHTS // self.settings.local_models
        if _size(self.model, self.name) > most:
            weights = largest(self.model.tables[self.name].whole(count), most)
            self.model.tables[self.name] = Table(np.arange(count, dtype=np.int32), Rows.of(weights))
        selector, anchor = self._selection()
        self.model.arrays[self.name] = selector.items(anchor)
        del self.model.arrays[f"{self.name}.debt"], self.model.notes[_IN_HAND]


def _size(model: Model, table: str) -> int:
    """The weights that a table holds, those of replaced rows included."""
    return len(model.table(table).base.items) + len(model.table(table).patch.items)
