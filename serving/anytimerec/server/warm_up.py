"""Load, or on a first start compile, every kernel that a request can reach."""

import numpy as np
from scipy import sparse

from anytimerec.events import fold
from anytimerec.model.history import Profile
from anytimerec.model.model import JACCARD, SLIM, TOGETHER, Model
from anytimerec.model.ranking import Shelf
from anytimerec.model.scorer import Scorer
from anytimerec.model.settings import Settings
from anytimerec.model.table import Table
from anytimerec.server import profiles


def warm_up() -> None:
    fold.warm_up()
    profiles.warm_up()
    items = np.arange(2, dtype=np.int32)
    table = Table().put(items, sparse.csr_array(1 - np.eye(2, dtype=np.float32)))
    scorer = Scorer(Model(Settings(), len(items), dict.fromkeys([JACCARD, SLIM, TOGETHER], table)))
    profile, shelf = Profile(items[:1], np.ones(1, np.uint32)), Shelf.open(np.ones(2))
    scorer.explain_recommend(profile, scorer.recommend(profile, shelf, 1).items)
    scorer.explain_near(JACCARD, profile.items, scorer.similar(profile.items, shelf, 1).items)
    scorer.together(profile.items, shelf, 1)
    scorer.buy_again(profile, shelf, 1)
    scorer.bestsellers(shelf, 1)


def rehearse(scorer: Scorer) -> None:
    """Ask a new model once before it serves, since an ensemble has kernels of its own."""
    if scorer.anchors:
        scorer.recommend(profiles.NOBODY, Shelf.open(np.ones(scorer.model.item_count)), 1, np.zeros(1, np.int32))
