"""The tables of both papers, measured beside the figures that they print."""

import argparse
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np

from anytimerec.algorithms import anchors
from anytimerec.evaluation.plots import curve_chart, stacked
from anytimerec.evaluation.protocol import PROTOCOLS
from anytimerec.evaluation.results import Evaluation
from anytimerec.evaluation.runner import evaluate
from anytimerec.evaluation.splits import History, by_time, halve
from anytimerec.evaluation.synthetic import generate
from anytimerec.ingest.files.history import read_history
from anytimerec.model.settings import Settings
from benchmarks.harness import dataset, print_table

# Fan and Ning's Table 2. For each density from the fullest down: the hit rate, ARHR and the settings behind them.
TABLE_2 = {
    "slim": [
        (0.339, 0.154, {"l2": 10, "l1": 1e-3}),
        (0.159, 0.056, {"l2": 20, "l1": 1}),
        (0.101, 0.036, {"l2": 20, "l1": 0.1}),
        (0.049, 0.016, {"l2": 25, "l1": 1e-3}),
    ],
    "lsme": [
        (0.326, 0.142, {"alpha": 40, "local_models": 50, "l2": 0.1, "l1": 5}),
        (0.162, 0.057, {"alpha": 30, "local_models": 60, "l2": 10, "l1": 1}),
        (0.104, 0.036, {"alpha": 40, "local_models": 50, "l2": 10, "l1": 0.1}),
        (0.047, 0.014, {"alpha": 40, "local_models": 60, "l2": 10, "l1": 1e-4}),
    ],
    "mra-borda": [
        (0.255, 0.097, {"local_models": 50, "l2": 0.1, "l1": 1e-7}),
        (0.106, 0.034, {"local_models": 50, "l2": 5, "l1": 1e-2}),
        (0.093, 0.029, {"local_models": 50, "l2": 15, "l1": 0.1}),
        (0.046, 0.013, {"local_models": 70, "l2": 20, "l1": 0.1}),
    ],
    "mra-score": [
        (0.273, 0.122, {"local_models": 20, "l2": 1, "l1": 1e-5}),
        (0.161, 0.057, {"local_models": 80, "l2": 2, "l1": 1e-5}),
        (0.116, 0.040, {"local_models": 20, "l2": 10, "l1": 1e-2}),
        (0.058, 0.020, {"local_models": 5, "l2": 25, "l1": 1e-4}),
    ],
}
LARGEST_SHORTFALL = 0.03  # of a hit rate on the full set

AREAS = {"jaccard-arbitrary": 68.18, "jaccard-lsh": 79.18, "jaccard-popular": 80.34}  # Ben-Shimon's, on MovieLens
LEAST_POPULAR_RATIO = 1.18

LEAVE_ONE_OUT = replace(PROTOCOLS["leave-one-out"], fallback=False)


def history_of(name: str) -> tuple[str, History]:
    """A public data set, or else a generated shop the size of ML-100K. Also say which it is."""
    if path := dataset(name):
        return name, read_history(path)[0]
    shop = generate(100_000, 943, 1_682)
    return "generated", History(shop.users, shop.items, shop.times_ms / 1000, [str(n) for n in range(943)], 1_682)


def ensembles(exact: bool) -> None:
    name, history = history_of("ml-100k")
    header = ["Set", "Method", "Hit rate", "±", "Paper", "ARHR", "Paper", "Against SLIM", "Paper", "CPU-s", "Target"]

    def rows(density: int, methods: list[Settings]) -> Iterator[list[str]]:
        evaluation = evaluate(history, methods, LEAVE_ONE_OUT)
        for result in evaluation.results:
            ours = [f"{result.hit_rate:.3f}", f"{result.arhr:.3f}", _gain(result.hit_rate, evaluation["slim"].hit_rate)]
            theirs, target = ["", "", ""], ""
            if result.method in TABLE_2:
                hit_rate, arhr, _ = TABLE_2[result.method][density]
                theirs = [f"{hit_rate:.3f}", f"{arhr:.3f}", _gain(hit_rate, TABLE_2["slim"][density][0])]
                if density == 0 and name != "generated":
                    target = _verdict(result.hit_rate, hit_rate - LARGEST_SHORTFALL)
            margin = f"{result.intervals['hit_rate'][1] - result.hit_rate:.3f}"
            figures = [ours[0], margin, theirs[0], ours[1], theirs[1], ours[2], theirs[2]]
            yield [f"{name}-{density + 1}", result.method, *figures, f"{result.cpu_seconds:.2f}", target]

    print_table("Default settings", header, rows(0, [Settings.of(method, {}) for method in TABLE_2]))
    for density in range(4):
        methods = [
            Settings.of(method, {**cells[density][2], "exact": exact or method == "slim"})
            for method, cells in TABLE_2.items()
        ]
        print_table(f"The paper's settings, {history.matrix().nnz:,} purchases", header, rows(density, methods))
        history = halve(history, seed=density)


def orders(svg: Path | None) -> None:
    methods = [Settings.of(method, {}) for method in AREAS]
    evaluations: dict[str, Evaluation] = {}

    def rows() -> Iterator[list[object]]:
        for wanted, runs in ("ml-100k", 5), ("online-retail", 3), ("ta-feng", 3):
            name, history = history_of(wanted)
            if name in evaluations:
                continue
            protocol = replace(PROTOCOLS["random"], runs=runs, max_users=1_000)
            evaluation = evaluations[name] = evaluate(history, methods, protocol, curve=True)
            for method, area in AREAS.items():
                result = evaluation[method]
                ratio = (result.auc or 0) / (evaluation["jaccard-arbitrary"].auc or 1)
                paper = f"{area / AREAS['jaccard-arbitrary']:.2f}" * (name == "ml-100k")
                target = _verdict(ratio, LEAST_POPULAR_RATIO) * (name == "ml-100k" and method == "jaccard-popular")
                yield [name, method, result.precision, result.cpu_seconds, result.auc, f"{ratio:.2f}", paper, target]

    header = ["Set", "Order", "Final precision@5", "CPU-s", "Area", "Against arbitrary", "Paper", "Target"]
    print_table("Area under precision@5 against CPU", header, rows())
    if svg:
        charts = [curve_chart(evaluation, f"{name}: precision@5") for name, evaluation in evaluations.items()]
        svg.write_text(stacked(charts, "Precision against CPU for the three orders"), "utf-8")


def gamma() -> None:
    """Try other widths of the kernels, on data from which every item that an evaluation tests has been removed."""
    (movies_name, movies), (retail_name, retail) = history_of("ml-100k"), history_of("online-retail")
    trained = [np.isin(movies.pairs, split.train.pairs) for split in LEAVE_ONE_OUT.splits(movies)]
    validations = [
        (movies.only(np.all(trained, axis=0)), replace(LEAVE_ONE_OUT, runs=2, seed=100)),
        (by_time(retail).train, replace(PROTOCOLS["time"], fallback=False, max_users=1_000)),
    ]

    def row(exponent: float) -> list[object]:
        methods = [Settings.of("mra-score", {"local_models": 6, "l2": 25, "l1": 0.01})]
        with patch.object(anchors, "TYPICAL_EXPONENT", exponent):
            return [exponent, *(evaluate(data, methods, how)["mra-score"].hit_rate for data, how in validations)]

    print_table("Validation hit rate", ["Exponent", movies_name, retail_name], map(row, [0, 0.1, 0.25, 1, 3]))


def _gain(figure: float, baseline: float) -> str:
    return f"{figure / baseline - 1:+.1%}"


def _verdict(figure: float, least: float) -> str:
    return f"≥ {least:.3g}: {'met' if figure >= least else 'MISSED'}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=["orders", "ensembles", "gamma"], help="by default, the first two")
    parser.add_argument("--exact", action="store_true", help="let local models use any item, not only the neighbors")
    parser.add_argument("--svg", type=Path, help="draw the curves in this file")
    arguments = parser.parse_args()
    if arguments.part in ("orders", None):
        orders(arguments.svg)
    if arguments.part in ("ensembles", None):
        ensembles(arguments.exact)
    if arguments.part == "gamma":
        gamma()
