"""Quality against CPU. A curve is zero before its first point, straight between points, and level after its last."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from anytimerec.evaluation.trial import Bench, Trial
from anytimerec.model.settings import Settings

# Shares of a whole build's CPU, from 71% down to 0.2%. Together they cost 2.4 builds.
_BUDGETS = 2 ** (-np.arange(1, 19) / 2)


class Curve(NamedTuple):
    cpu_s: NDArray[np.float64]  # ascending
    quality: NDArray[np.float64]  # the fields of `RankingMetrics` × the points

    def at(self, cpu_s: NDArray[np.float64]) -> NDArray[np.float64]:
        return np.array([np.interp(cpu_s, self.cpu_s, values, left=0) for values in self.quality])

    def area(self, horizon_s: float) -> NDArray[np.float64]:
        """The area under each metric, from zero to the horizon."""
        corners = np.r_[self.cpu_s[self.cpu_s < horizon_s], horizon_s]
        return np.asarray(np.trapezoid(self.at(corners), corners))


def trace(bench: Bench, settings: Settings, whole: Trial) -> Curve:
    """Build from nothing with ever smaller budgets, until one buys no work. A point stands at the CPU really spent."""
    trials = [whole]
    for share in _BUDGETS:
        if not trials[-1].worked:
            break
        trial = bench.trial(settings, share * whole.cpu_s)
        if not trial.worked:  # or the line from this point would credit quality to the time of the set-up
            trial = trial._replace(cpu_s=max(trial.cpu_s, share * whole.cpu_s))
        if trial.cpu_s < trials[-1].cpu_s:  # or timing noise, or a cost that no budget avoids, would fold the curve
            trials.append(trial)
    trials.reverse()
    return Curve(np.array([t.cpu_s for t in trials]), np.array([t.by_user.mean(axis=1) for t in trials]).T)


def mean_curve(runs: Sequence[Curve]) -> Curve:
    """Average the runs at equal shares of their whole builds, namely those at which the first run has its points."""
    shares = runs[0].cpu_s / runs[0].cpu_s[-1]
    quality = [run._replace(cpu_s=run.cpu_s / run.cpu_s[-1]).at(shares) for run in runs]
    return Curve(shares * np.mean([run.cpu_s[-1] for run in runs]), np.mean(quality, axis=0))
