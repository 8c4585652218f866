"""One build on one split, by the service's own build steps and scorer."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from anytimerec.algorithms.metrics import coverage, ranking_metrics
from anytimerec.evaluation.protocol import Protocol
from anytimerec.evaluation.splits import Split
from anytimerec.jit import clock
from anytimerec.model.model import Model
from anytimerec.model.ranking import Shelf
from anytimerec.model.scorer import Scorer
from anytimerec.model.settings import Settings
from anytimerec.training.advance import Progress, advance
from anytimerec.training.allowance import Allowance
from anytimerec.training.methods import LADDERS
from anytimerec.training.purchases import Purchases


class Trial(NamedTuple):
    cpu_s: float
    complete: bool
    worked: bool  # otherwise the allowance went on setting up
    by_user: NDArray[np.float64]  # the fields of `RankingMetrics` × the test users
    coverage: float


class Bench:
    """Builds on a split's training part, always from nothing, and ranks the whole catalogue for its test users."""

    def __init__(self, split: Split, protocol: Protocol) -> None:
        train = split.train
        self._split, self._protocol = split, protocol
        # A random split asks for no next purchase, so to follow recency or trends would answer another question.
        times_s = train.times_s * (protocol.split == "time")
        self._purchases = Purchases.of(train.buyers, train.items, times_s, (len(train.user_ids), train.item_count))
        self._popularity = np.bincount(train.matrix().indices, minlength=train.item_count)

    def build(self, settings: Settings, cpu_s: float) -> tuple[Progress, float]:
        """Also give the CPU that it took, set-up included."""
        purchases = replace(self._purchases)  # a copy has nothing cached, so that each build pays for its own indexes
        with _collector_paused():
            started_s, allowance = clock.process_s(), Allowance.of(cpu_s, self._protocol.threads)
            progress = advance(Model(settings), purchases, LADDERS[settings.method], allowance)
            return progress, clock.process_s() - started_s

    def trial(self, settings: Settings, cpu_s: float) -> Trial:
        progress, spent_s = self.build(settings, cpu_s)
        ranked = self._rank(progress.model)
        by_user = np.array(ranking_metrics(ranked, self._split.truth))
        return Trial(spent_s, progress.complete, progress.work_s > 0, by_user, coverage(ranked, len(self._popularity)))

    def _rank(self, model: Model) -> NDArray[np.int32]:
        scorer, profile, limit = Scorer(model), self._purchases.profile, self._protocol.limit
        scorer.meet_anchors([profile(anchor) for anchor in scorer.anchors])
        shelf = Shelf.open(self._popularity * (self._protocol.fallback or model.settings.method == "bestsellers"))
        ranked = np.full((len(self._split.users), limit), -1, np.int32)
        for places, user in zip(ranked, self._split.users.tolist(), strict=True):
            items = scorer.recommend(profile(user), shelf, limit).items
            places[: len(items)] = items
        return ranked


@contextmanager
def _collector_paused() -> Iterator[None]:
    """One walk of the garbage collector through Numba's objects takes longer than a small shop's whole build."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
