"""The top ten for one user, in process, with the default model, beside implicit's item kNN."""

import warnings
from collections.abc import Iterator

import numpy as np
from implicit.nearest_neighbours import CosineRecommender
from scipy import sparse

from anytimerec.evaluation.splits import History
from anytimerec.model.model import Model
from anytimerec.model.ranking import Shelf
from anytimerec.model.scorer import Scorer
from anytimerec.model.settings import Settings
from anytimerec.training.advance import advance
from anytimerec.training.allowance import Allowance
from anytimerec.training.methods import LADDERS
from anytimerec.training.purchases import Purchases
from benchmarks.harness import print_table, timed
from benchmarks.papers import history_of

USERS = 2_000
ROUNDS = 7


def rows(name: str, history: History) -> Iterator[list[object]]:
    matrix = sparse.csr_matrix(history.matrix(), dtype=np.float64)
    purchases = Purchases.of(history.buyers, history.items, history.times_s, matrix.shape)
    model = advance(Model(Settings.of("auto", {})), purchases, LADDERS["auto"], Allowance.of(60)).model
    scorer, making_s = timed(lambda: Scorer(model), 3)
    peer = CosineRecommender(K=100, num_threads=1)
    with warnings.catch_warnings(action="ignore"):  # about a conversion of its own
        peer.fit(matrix, show_progress=False)

    # Both are handed each user's history ready-made. The users are drawn evenly from those who bought anything.
    users = np.random.default_rng(0).choice(np.unique(history.buyers), USERS).tolist()
    profiles, owned = [purchases.profile(user) for user in users], [matrix[user] for user in users]
    shelf = Shelf.open(purchases.incidence.popularity)
    narrow = shelf._replace(boosts=(np.arange(history.item_count) % 100 == 0).astype(np.float32))
    works = [
        lambda: [peer.recommend(0, row, 10) for row in owned],
        lambda: [scorer.recommend(profile, shelf, 10) for profile in profiles],
        lambda: [scorer.recommend(profile, narrow, 10) for profile in profiles],
    ]
    by_round = [[timed(work)[1] for work in works] for _ in range(ROUNDS)]  # in turns, so that all meet the same noise
    theirs_us, ours_us, filtered_us = np.min(by_round, axis=0) * 1e6 / USERS
    yield [name, ours_us, theirs_us, theirs_us / ours_us, 2, filtered_us, making_s * 1e3]


def main() -> None:
    header = ["Data", "Ours (µs)", "implicit (µs)", "Ratio", "Target", "Filtered to 1% (µs)", "Making a scorer (ms)"]
    shops = map(history_of, ["online-retail", "ta-feng"])
    print_table("Scoring one user", header, (row for shop in shops for row in rows(*shop)))


if __name__ == "__main__":
    main()
