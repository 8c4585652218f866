"""The quality of the default method, through the running service. Name parts to run only those.

Each figure comes from a new tenant, which imports the rows before the cut, gets one grant, and answers over gRPC.
"""

import argparse
import csv
import itertools
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from anytimerec.algorithms.metrics import ranking_metrics
from anytimerec.client import Client
from anytimerec.evaluation.protocol import PROTOCOLS
from anytimerec.evaluation.runner import evaluate
from anytimerec.evaluation.splits import History, Split, by_time, halve
from anytimerec.model.settings import Settings
from anytimerec.v1 import recommender_pb2 as pb
from benchmarks.harness import print_table, timed
from benchmarks.kernels import irspack_slim, quality
from benchmarks.papers import history_of
from tests.service import Service, command, command_json

# The best NDCG@10 of five tuned peers, as docs/auto.md lists them, and our target as a multiple of it.
PEERS = {"online-retail": (0.0875, 1.45), "amazon-beauty": (0.0288, 1.45), "ta-feng": (0.1166, 1.10)}
GRANTS_S = 1, 2, 5, 15, 60
USERS = 2_000

Rows = Iterator[list[object]]
PerUser = NDArray[np.float64]

_tenant_numbers = itertools.count()


class Trial:
    """One new tenant, built with one grant. Users and items are named by their numbers."""

    def __init__(self, folder: Path, port: int, train: History, grant_s: float) -> None:
        name, orders = f"shop{next(_tenant_numbers)}", folder / "orders.csv"
        with orders.open("w", newline="") as file:
            rows = zip(train.buyers.tolist(), train.items.tolist(), train.times_s.astype(int).tolist(), strict=True)
            csv.writer(file).writerows([("user_id", "item_id", "timestamp"), *rows])
        command("tenant", "create", name, "--cpu-seconds", 0, "--data-dir", folder)
        command("import", orders, "--tenant", name, "--data-dir", folder)
        self.cpu_s = command_json("build", "--cpu-seconds", grant_s, "--tenant", name, "--data-dir", folder)[
            "cpu_seconds"
        ]
        self._address, self._name = f"127.0.0.1:{port}", name

    def ndcg(self, split: Split, repeats: bool = False) -> PerUser:
        with Client(self._address, tenant=self._name) as client:
            return _ndcg(
                [_numbers(client.recommend(u, include_purchased=repeats)) for u in split.users.tolist()], split
            )

    def baseline_ndcg(self, split: Split, repeats: bool = False) -> PerUser:
        """Trending bestsellers that the user does not own. With `repeats`, their own most bought items come first."""
        with Client(self._address, tenant=self._name) as client:
            trending = np.array(_numbers(client.bestsellers(trending=True, limit=1_000)))
        places = np.full(split.train.item_count, len(trending))
        places[trending] = np.arange(len(trending))
        lists = []
        for user in split.users:
            owned, counts = np.unique(split.train.items[split.train.buyers == user], return_counts=True)
            own = owned[np.lexsort((places[owned], -counts))] if repeats else owned[:0]
            lists.append([*own[:10], *trending[~np.isin(trending, owned)][:10]][:10])
        return _ndcg(lists, split)


def grants(folder: Path, port: int, names: list[str]) -> None:
    targets, repeats = [], []

    def rows() -> Rows:
        for name, history in map(history_of, names):
            split, before = by_time(history, USERS), None
            for grant_s in GRANTS_S:
                trial = Trial(folder, port, split.train, grant_s)
                ndcg, trending = trial.ndcg(split), trial.baseline_ndcg(split).mean()
                least = max(trending, before or 0) - _interval(ndcg)
                yield [name, grant_s, trial.cpu_s, ndcg.mean(), _interval(ndcg), trending, _met(ndcg.mean(), least)]
                before = max(ndcg.mean(), before or 0)
            if name in PEERS:
                peer, target = PEERS[name]
                targets.append([name, ndcg.mean(), peer, ndcg.mean() / peer, target, _met(ndcg.mean() / peer, target)])
            if name != "amazon-beauty":  # nobody reviews an item twice
                split = _with_repeats(history)
                ours, own = trial.ndcg(split, True).mean(), trial.baseline_ndcg(split, True).mean()
                repeats.append([name, ours, own, ours / own, 1.1, _met(ours / own, 1.1)])

    header = ["Data", "Grant", "Charged", "NDCG@10", "± (95%)", "Trending", "Never falls"]
    print_table("Next purchase, by the CPU-seconds granted", header, rows())
    print_table("Beside the best tuned peer", ["Data", "NDCG@10", "Peer", "Ratio", "Target", "Met"], targets)
    print_table("With repeat purchases", ["Data", "NDCG@10", "Own most bought", "Ratio", "Target", "Met"], repeats)


def irspack(folder: Path, port: int, names: list[str]) -> None:
    """irspack chooses among just three values of β on the window before the cut, and is then fitted once more."""

    def fitted(split: Split, l2: float) -> tuple[float, float]:
        matrix = split.train.matrix()
        weights, cpu_s = timed(lambda: irspack_slim(matrix, l2=l2))
        return quality(weights, matrix[split.users], split.truth, 10)[1], cpu_s

    def rows() -> Rows:
        for name, history in map(history_of, names):
            split = by_time(history, USERS)
            tried = {l2: fitted(by_time(split.train, USERS), l2) for l2 in (10, 100, 1_000)}
            theirs, cpu_s = fitted(split, max(tried, key=tried.__getitem__))
            cpu_s += sum(spent_s for _, spent_s in tried.values())
            trial = Trial(folder, port, split.train, round(cpu_s / 10, 2))
            ours = trial.ndcg(split).mean()
            yield [name, theirs, cpu_s, ours, trial.cpu_s, _met(ours, theirs)]

    header = ["Data", "irspack's NDCG@10", "Its CPU-seconds", "Our NDCG@10", "Our CPU-seconds", "Met"]
    print_table("With a tenth of the CPU that tuning and fitting irspack's SLIM takes", header, rows())


def sparse() -> None:
    """Fan and Ning's protocol and their sparsest set, through `evaluate`. Their best hit rate there is 0.058."""
    name, history = history_of("ml-100k")
    for density in range(3):
        history = halve(history, seed=density)
    evaluation = evaluate(history, [Settings.of("auto", {})], PROTOCOLS["leave-one-out"])
    ours, bestsellers = evaluation["auto"].hit_rate, evaluation["bestsellers"].hit_rate
    row = [name, len(history.items), ours, bestsellers, _met(ours, max(bestsellers, 0.058))]
    print_table("Leave one out", ["Data", "Purchases", "Hit rate", "Bestsellers", "Met"], [row])


def _with_repeats(history: History) -> Split:
    """The same cut, where the truth is all that a user buys. Numbering later items apart makes them all new."""
    count, later = history.item_count, np.arange(len(history.items)) >= len(by_time(history).train.items)
    split = by_time(replace(history, items=history.items + count * later, item_count=2 * count), USERS)
    return Split(replace(split.train, item_count=count), split.users, split.truth[:, count:])


def _numbers(reply: pb.ItemList) -> list[int]:
    return [int(item.item_id) for item in reply.items]


def _ndcg(lists: list[list[Any]], split: Split) -> PerUser:
    return ranking_metrics(np.array([items + [-1] * (10 - len(items)) for items in lists]), split.truth).ndcg


def _interval(values: PerUser) -> float:
    return float(1.96 * values.std(ddof=1) / np.sqrt(len(values)))


def _met(figure: float, least: float) -> str:
    return "yes" if figure >= least else "no"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["grants", "irspack", "sparse"])
    parser.add_argument("--data", nargs="+", default=[*PEERS])
    arguments = parser.parse_args()
    if through_service := [part for part in (grants, irspack) if part.__name__ in arguments.parts]:
        with tempfile.TemporaryDirectory() as name, Service(Path(name, "log"), "--data-dir", name) as service:
            for part in through_service:
                part(Path(name), service.grpc_port, arguments.data)
    if "sparse" in arguments.parts:
        sparse()


if __name__ == "__main__":
    main()
