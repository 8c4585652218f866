"""Compare methods on an order history."""

import math
from collections.abc import Callable, Sequence

import msgspec
import numpy as np

from anytimerec.algorithms.metrics import RankingMetrics
from anytimerec.evaluation.curves import Curve, mean_curve, trace
from anytimerec.evaluation.protocol import PROTOCOLS, Protocol
from anytimerec.evaluation.results import Evaluation, point, summarize
from anytimerec.evaluation.splits import History
from anytimerec.evaluation.trial import Bench, Trial
from anytimerec.model.settings import Settings

BASELINE = "bestsellers"

_WARM_UP_S = 0.1  # a first build pays for imports and cold caches, which would favor whichever method came later


def evaluate(
    history: History,
    methods: Sequence[Settings],
    protocol: Protocol = PROTOCOLS["time"],
    curve: bool = False,
    progress: Callable[[str, float, float], None] = lambda what, done, total: None,
) -> Evaluation:
    """Give a result for each of `methods`, in order, and then one for bestsellers unless they are among them."""
    if all(settings.method != BASELINE for settings in methods):
        methods = [*methods, Settings.of(BASELINE, {})]
    budget_s = math.inf if protocol.cpu_seconds is None else protocol.cpu_seconds
    trials: list[list[Trial]] = [[] for _ in methods]
    curves: list[list[Curve]] = [[] for _ in methods]
    horizons_s = []

    for run, split in enumerate(protocol.splits(history)):
        bench = Bench(split, protocol)
        finishes_s: dict[str, float] = {}
        for n, settings in enumerate(_reseeded(settings, protocol.seed + run) for settings in methods):
            progress(f"{settings.method}, run {run + 1}", run * len(methods) + n, protocol.runs * len(methods))
            if run == 0:
                bench.build(settings, min(_WARM_UP_S, budget_s))
            whole = bench.trial(settings, budget_s)
            trials[n].append(whole)
            finishes_s[settings.method] = max(whole.cpu_s, finishes_s.get(settings.method, 0))
            if curve:
                curves[n].append(trace(bench, settings, whole))
        if curve and protocol.pacemaker and protocol.pacemaker not in finishes_s:
            pacemaker = Settings.of(protocol.pacemaker, {"neighbors": methods[0].neighbors})
            finishes_s[protocol.pacemaker] = bench.build(_reseeded(pacemaker, protocol.seed + run), budget_s)[1]
        horizons_s.append(finishes_s.get(protocol.pacemaker or "", max(finishes_s.values())))

    results = [summarize(settings, runs) for settings, runs in zip(methods, trials, strict=True)]
    evaluation = Evaluation(
        protocol, len(history.items), len(history.user_ids), history.item_count, len(split.users), results
    )
    if curve:
        evaluation.horizon_cpu_seconds = float(np.mean(horizons_s))
        metric = RankingMetrics._fields.index(protocol.metric)
        for result, runs in zip(results, curves, strict=True):
            mean = mean_curve(runs)
            result.curve = [point(cpu_s, means) for cpu_s, means in zip(mean.cpu_s, mean.quality.T, strict=True)]
            result.auc = float(mean.area(evaluation.horizon_cpu_seconds)[metric])
    return evaluation


def _reseeded(settings: Settings, offset: int) -> Settings:
    return msgspec.structs.replace(settings, seed=settings.seed + offset)
