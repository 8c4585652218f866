"""Where a model keeps its local models, and how `mra-borda` and `mra-score` score with them."""

from collections.abc import Sequence

import numpy as np

from anytimerec.algorithms.aggregation import LocalModels
from anytimerec.algorithms.ragged import padded
from anytimerec.model.model import Model
from anytimerec.model.ranking import Floats, Items

ANCHORS = "local.anchors"  # an array: the buyer number of each anchor user
USER_GAMMA = "local.user_gamma"  # a note


def local_name(anchor: int) -> str:
    """Names a table, whose row j is column j of the local W, and once that is finished an array of item weights."""
    return f"local.{anchor}"


def finished_anchors(model: Model) -> list[int]:
    return [anchor for anchor in model.arrays.get(ANCHORS, np.zeros(0)).tolist() if local_name(anchor) in model.arrays]


class Ensemble:
    def __init__(self, model: Model, anchors: list[int]) -> None:
        self.anchors = anchors
        names, count = [local_name(anchor) for anchor in anchors], model.item_count
        self._models = LocalModels(
            [model.table(name).whole(count).T for name in names],
            [padded(model.arrays[name], count, 0) for name in names],
            model.notes[USER_GAMMA],
        )
        self._scores = self._models.borda if model.settings.method == "mra-borda" else self._models.weighted
        self._scores(np.zeros(0, np.int32))  # so that no query waits for the kernels to load

    @classmethod
    def of(cls, model: Model) -> "Ensemble | None":
        """None if the method does not combine results, or no local model is finished yet."""
        anchors = finished_anchors(model)
        return cls(model, anchors) if anchors and model.settings.method.startswith("mra") else None

    def meet(self, profiles: Sequence[Items]) -> None:
        self._models.meet(profiles)

    def scores(self, history: Items) -> Floats:
        return self._scores(history)
