"""Jaccard and SLIM beside similaripy, implicit, irspack and rtrec. Name parts to run only those.

Each figure comes from a process of its own, so that its peak memory belongs to it. `gowalla` takes about ten minutes.
"""

import argparse
import multiprocessing
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from anytimerec.algorithms import Incidence, Jaccard, Slim, fit_slim, jaccard_neighbors
from anytimerec.algorithms.metrics import ranking_metrics
from anytimerec.evaluation.splits import History, by_time
from anytimerec.evaluation.synthetic import generate
from benchmarks.harness import dataset, peak_memory_mib, print_table, timed

Row = tuple[object, ...]

L2, L1, GOWALLA_L1 = 100, 1, 0.01
GOWALLA_NEIGHBORS = (50, 60, 80, 100, 200, 400, 600, 700, 800, 1200)
PUBLISHED_SLIM = (0.1699, 0.1382)  # recall@20 and NDCG@20 on Gowalla in xue-pai/Open-CF-Benchmark
COMPARISON = ("Data", "Peer", "Peer CPU-s", "Our CPU-s", "Ratio", "Target", "Peer MiB", "Our MiB")


class Run(NamedTuple):
    result: Any
    seconds: float
    peak_mib: float


def measure(fit: Callable[[Any], Any], matrix: Any, repeats: int = 1, clock: Any = time.process_time) -> Run:
    """Time `fit` in a new process, after a run on a tiny shop that imports and compiles whatever it needs."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as process:
        return process.submit(_measure, fit, sparse.csr_matrix(matrix), repeats, clock).result()


def _measure(fit: Callable[[Any], Any], matrix: Any, repeats: int, clock: Callable[[], float]) -> Run:
    fit(sparse.csr_matrix(np.tri(200, dtype=np.float32)))
    return Run(*timed(lambda: fit(matrix), repeats, clock), peak_memory_mib())


def compared(data: str, peer_name: str, peer: Run, ours: Run, target: int) -> Row:
    seconds = peer.seconds, ours.seconds, f"{peer.seconds / ours.seconds:.1f}×"
    return data, peer_name, *seconds, f"{target}×", round(peer.peak_mib), round(ours.peak_mib)


def generated(lines: int, users: int, items: int) -> History:
    shop = generate(lines, users, items)
    return History(shop.users, shop.items, shop.times_ms / 1000, [f"u{user}" for user in range(users)], items)


def histories(*names: str) -> Iterator[tuple[str, History]]:
    """The public data sets among these that are there, or else one generated shop."""
    from anytimerec.ingest.files.history import read_history  # the measured processes import this module too

    paths = {name: path for name in names if (path := dataset(name))}
    for name, path in paths.items():
        yield name, read_history(path)[0]
    if not paths:
        yield "generated", generated(300_000, 5_000, 3_000)


def similaripy_jaccard(matrix: Any) -> None:
    import similaripy

    similaripy.jaccard(matrix.T, k=100, verbose=False, num_threads=1)


def implicit_knn(matrix: Any) -> None:
    """implicit has no Jaccard. Plain co-occurrence is its cheapest item kNN."""
    from implicit.nearest_neighbours import ItemItemRecommender

    ItemItemRecommender(K=100, num_threads=1).fit(matrix.astype(np.float64), show_progress=False)


def irspack_slim(matrix: Any, l1: float = L1, l2: float = L2) -> Any:
    """Ten iterations reach the objective of irspack's default hundred."""
    from irspack import SLIMRecommender

    penalties = {"alpha": (l2 + l1) / matrix.shape[0], "l1_ratio": l1 / (l2 + l1)}
    return SLIMRecommender(matrix, **penalties, n_iter=10, n_threads=1).learn().W


def rtrec_slim(matrix: Any) -> Any:
    """rtrec's solver alone, with our penalties. Its bookkeeping of events is not counted."""
    from rtrec.models.internal.slim_elastic import SLIMElastic

    penalties = {"alpha": (L2 + L1) / matrix.shape[0], "l1_ratio": L1 / (L2 + L1)}
    return SLIMElastic({**penalties, "nn_feature_selection": 50}).fit(matrix.tocsc()).item_similarity


def objective(matrix: Any, weights: Any) -> float:
    weights = sparse.csr_array(weights, dtype=np.float64)
    errors = (matrix - matrix @ weights).data
    return float(errors @ errors / 2 + L2 / 2 * weights.data @ weights.data + L1 * weights.data.sum())


def quality(weights: Any, owned: Any, truth: Any, places: int) -> tuple[float, float]:
    """Recall and NDCG of each user's best items that they do not own, from the whole catalogue."""
    ranked, weights = np.full((owned.shape[0], places), -1), sparse.csr_array(weights)
    for first in range(0, len(ranked), 1000):
        batch = owned[first : first + 1000]
        scores = batch @ weights
        scores -= scores * batch
        for row, (start, end) in enumerate(zip(scores.indptr, scores.indptr[1:], strict=False)):
            best = np.argsort(-scores.data[start:end])[:places]
            ranked[first + row, : len(best)] = scores.indices[start:end][best]
    metrics = ranking_metrics(ranked, truth)
    return float(metrics.recall.mean()), float(metrics.ndcg.mean())


def jaccard() -> Iterator[Row]:
    for name, history in histories("ml-100k", "online-retail", "ta-feng", "gowalla-train"):
        matrix = history.matrix()
        peers = {"similaripy": measure(similaripy_jaccard, matrix, 3), "implicit": measure(implicit_knn, matrix, 3)}
        fastest = min(peers, key=lambda peer: peers[peer].seconds)
        yield compared(name, fastest, peers[fastest], measure(jaccard_neighbors, matrix, 3), 3)


def slim() -> Iterator[Row]:
    for name, history in histories("ml-100k", "online-retail", "amazon-beauty"):
        matrix = history.matrix()
        peer, ours = measure(irspack_slim, matrix, 2), measure(fit_slim, matrix, 2)
        excess = objective(matrix, ours.result) / objective(matrix, peer.result) - 1
        yield *compared(name, "irspack", peer, ours, 8), f"{excess:+.4%}"


def gowalla() -> Iterator[Row]:
    """The fewest neighbors on a fixed ladder that reach each goal. Nothing else is chosen with the test set."""
    paths = dataset("gowalla-train"), dataset("gowalla-test")
    if not all(paths):
        return
    train, test = (np.loadtxt(path, np.int32, delimiter=",", skiprows=1).T for path in paths)
    shape = tuple(np.c_[train, test].max(axis=1) + 1)
    train, test = (
        sparse.csr_array((np.ones(pairs.shape[1], np.float32), tuple(pairs)), shape) for pairs in (train, test)
    )
    peer = measure(partial(irspack_slim, l1=GOWALLA_L1), train)
    theirs = np.array(quality(peer.result, train, test, 20))
    goals = {"published SLIM": (np.array(PUBLISHED_SLIM), 150), "99% of irspack": (0.99 * theirs, 20)}
    for neighbors in GOWALLA_NEIGHBORS:
        ours = measure(partial(fit_slim, l1=GOWALLA_L1, neighbors=neighbors), train, 2)
        found = np.array(quality(ours.result, train, test, 20))
        for name, (goal, target) in list(goals.items()):
            if (reached := (found >= goal).all()) or neighbors == GOWALLA_NEIGHBORS[-1]:
                del goals[name]
                figures = f"{name}: {goal[0]:.4f}, {goal[1]:.4f}", f"{found[0]:.4f}, {found[1]:.4f}"
                yield *compared("gowalla", "irspack", peer, ours, target), *figures, neighbors if reached else "missed"
        if not goals:
            return


def rtrec() -> Iterator[Row]:
    """Both fit the whole shop for the time, and its first nine tenths for the quality."""
    for name, history in histories("online-retail"):
        fits, split = (rtrec_slim, partial(fit_slim, neighbors=50)), by_time(history)
        train = split.train.matrix()
        ndcgs = (quality(measure(fit, train).result, train[split.users], split.truth, 10)[1] for fit in fits)
        yield *compared(name, "rtrec", *(measure(fit, history.matrix(), 2) for fit in fits), 20), *ndcgs


def threads() -> Iterator[Row]:
    fits = {"Jaccard": jaccard_neighbors, "SLIM on 100 neighbors": partial(fit_slim, neighbors=100)}
    for data, work in ("ta-feng", fits), ("online-retail", {"Exact SLIM": fit_slim}):
        name, history = next(histories(data))
        for what, fit in work.items():
            one, two = (measure(partial(fit, threads=n), history.matrix(), 5, time.perf_counter) for n in (1, 2))
            yield what, name, one.seconds, two.seconds, f"{one.seconds / two.seconds:.2f}×", "1.8×", round(two.peak_mib)


def refresh(matrix: Any, items: Any) -> float:
    """The CPU-seconds of some rows of both tables, from a ready incidence."""
    incidence = Incidence.of(matrix).replace_users([], matrix[:0])
    items = items % incidence.shape[1]
    return timed(lambda: Slim(incidence, L2, L1).columns(items, Jaccard(incidence, 100).rows(items)))[1]


def large() -> Iterator[Row]:
    matrix = generated(10_000_000, 1_000_000, 200_000).matrix()
    for what, fit in ("Jaccard", jaccard_neighbors), ("SLIM on 100 neighbors", partial(fit_slim, neighbors=100)):
        run = measure(fit, matrix)
        yield what, run.seconds, round(run.peak_mib)
    run = measure(partial(refresh, items=np.random.default_rng(0).choice(matrix.indices, 300)), matrix)
    yield "Both for the items of 300 random lines", run.result, round(run.peak_mib)


PARTS = {
    jaccard: ("Exact top-100 Jaccard", COMPARISON),
    slim: ("Exact SLIM", (*COMPARISON, "Our objective, target +0.01%")),
    gowalla: ("SLIM to a given recall@20 and NDCG@20", (*COMPARISON, "Goal", "Ours", "Neighbors")),
    rtrec: ("SLIM on 50 neighbors", (*COMPARISON, "Peer NDCG@10", "Our NDCG@10")),
    threads: ("Two threads, in wall time", ("Work", "Data", "One thread, s", "Two, s", "Ratio", "Target", "MiB")),
    large: ("10 million lines, 1 million users, 200,000 items", ("Work", "CPU-s", "MiB, target 2,048")),
}


def main() -> None:
    parts = {part.__name__: part for part in PARTS}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(parts))
    chosen = parser.parse_args().parts or parts
    if unknown := set(chosen) - set(parts):
        parser.error(f"there is no part {unknown.pop()!r}: choose from {', '.join(parts)}")
    multiprocessing.set_forkserver_preload(["anytimerec.algorithms"])
    for name in chosen:
        print_table(*PARTS[parts[name]], parts[name]())


if __name__ == "__main__":
    main()
