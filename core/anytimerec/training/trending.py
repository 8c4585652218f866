"""The first rung: what has sold lately."""

import numpy as np

from anytimerec.model.model import TRENDING
from anytimerec.training.allowance import Allowance
from anytimerec.training.stage import Stage

_HALF_LIFE = 0.005  # as a share of the time that the shop's data spans


class TrendingStage(Stage):
    name = TRENDING

    def absorb(self) -> None:
        """It is one pass over the lines, so it is simply done."""
        times_s = self.purchases.times_s
        sample = times_s[:: len(times_s) // 10_000 + 1]
        dated = sample[sample > 0]
        first_s, now_s = np.quantile(dated, [0.001, 0.999], method="lower").astype(float) if len(dated) else (0, 0)
        ages_s = np.maximum(np.float32(now_s) - times_s.astype(np.float32), 0)
        weights = np.exp2(-ages_s / np.float32(max(_HALF_LIFE * (now_s - first_s), 1)))
        self.model.arrays[TRENDING] = np.bincount(self.purchases.items, weights, self.model.item_count).astype(
            np.float32
        )

    def pending(self) -> int:
        return 0

    def work(self, allowance: Allowance) -> bool:
        return False
