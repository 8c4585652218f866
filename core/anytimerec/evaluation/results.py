"""What an evaluation found. `msgspec.to_builtins` turns it into the JSON of `anytimerec evaluate`."""

from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from anytimerec.algorithms.metrics import RankingMetrics
from anytimerec.evaluation.protocol import Protocol
from anytimerec.evaluation.trial import Trial
from anytimerec.model.settings import Settings

METRIC_NAMES = {"hit_rate": "Hit rate", "arhr": "ARHR", "precision": "Precision", "recall": "Recall", "ndcg": "NDCG"}

_STANDARD_ERRORS_IN_95_PERCENT = 1.96


class Point(msgspec.Struct):
    """The quality that a build reached with this much CPU."""

    cpu_seconds: float
    hit_rate: float
    arhr: float
    precision: float
    recall: float
    ndcg: float

    def of(self, metric: str) -> float:
        return float(getattr(self, metric))


class Result(Point, omit_defaults=True):
    """Each figure is a mean over the runs."""

    method: str
    coverage: float
    intervals: dict[str, tuple[float, float]]  # 95% confidence, for each ranking metric
    complete: bool
    settings: Settings
    curve: list[Point] | None = None
    auc: float | None = None  # of the protocol's metric, from no CPU to the evaluation's horizon


class Evaluation(msgspec.Struct, omit_defaults=True):
    protocol: Protocol
    purchases: int
    users: int
    items: int
    test_users: int
    results: list[Result]
    horizon_cpu_seconds: float | None = None

    def __getitem__(self, method: str) -> Result:
        return {result.method: result for result in self.results}[method]


def summarize(settings: Settings, runs: Sequence[Trial]) -> Result:
    """Every run tests the same users, so the independent samples are the users, each averaged over the runs."""
    by_user = np.mean([run.by_user for run in runs], axis=0)
    means, users = by_user.mean(axis=1), by_user.shape[1]
    margins = _STANDARD_ERRORS_IN_95_PERCENT * by_user.std(axis=1, ddof=1) / np.sqrt(users) if users > 1 else 1
    bounds = zip(np.maximum(means - margins, 0).tolist(), np.minimum(means + margins, 1).tolist(), strict=True)
    return Result(
        **_named(means),
        cpu_seconds=float(np.mean([run.cpu_s for run in runs])),
        method=settings.method,
        coverage=float(np.mean([run.coverage for run in runs])),
        intervals=dict(zip(RankingMetrics._fields, bounds, strict=True)),
        complete=all(run.complete for run in runs),
        settings=settings,
    )


def point(cpu_s: float, means: NDArray[np.float64]) -> Point:
    return Point(float(cpu_s), **_named(means))


def _named(means: NDArray[np.float64]) -> dict[str, Any]:
    return dict(zip(RankingMetrics._fields, means.tolist(), strict=True))
