"""The stage that fits `auto` to its shop.

A round takes the steps of `_STEPS` in order. Each works with a trial model, which is trained from nothing on the lines
before its fold's window, and which is kept inside the published model between slices.
"""

from dataclasses import replace
from typing import Any, Literal, NamedTuple

import msgspec
import numpy as np

from anytimerec.model.blend import CHOICES, DEFAULT, Blend, Choices
from anytimerec.model.model import JACCARD, SLIM, Model
from anytimerec.model.scorer import Scorer
from anytimerec.model.settings import Settings
from anytimerec.model.weights import ENSEMBLE
from anytimerec.training.advance import advance
from anytimerec.training.allowance import Allowance
from anytimerec.training.fitting import PARTS, examples, fit
from anytimerec.training.rows import JaccardStage
from anytimerec.training.rungs import FavouredLocalStage, TunedSlimStage, choose, forget
from anytimerec.training.stage import Draft, Stage
from anytimerec.training.trending import TrendingStage
from anytimerec.training.validation import MAX_LINES, MAX_USERS, MIN_USERS, Fold, Plan, Quality

_ROUND = "tuning"  # a note: the latest `_Round`
_TRIAL = "trial."  # before the name of each entry of the trial model
_CHAMPION = "champion"  # a table of the trial model: the SLIM columns that a challenger has to beat

_MIN_LINES = 2_000  # a smaller shop keeps the defaults
_GROWTH = 1 / 8  # between rounds; more than a fold's window, so that the next window holds only new purchases
_HEAD_START = 0.8  # tuning waits until the items of this share of all purchases have their SLIM columns

# Evidence, in standard errors. A fitted blend is usually better and costs nothing. A new model has to be trained.
_BLEND_EVIDENCE, _MODEL_EVIDENCE = 1.0, 2.0
# Habits change slowly, so a fit to two windows says more of them than a verdict on one. Only a clear loss stops it.
_REPEATS_EVIDENCE = -2.0

# Generous costs of what cannot stop part of the way, and the least time for each of a step's users.
_SETUP_S_PER_LINE, _SETUP_S_PER_WEIGHT, _S_PER_USER = 1e-7, 5e-8, 2e-4


class _Step(NamedTuple):
    fold: int
    action: Literal["fit", "judge", "challenge"]
    repeats: bool = False  # it concerns the part of the blend that ranks repeat purchases
    l2_factor: float = 1
    local: bool = False


# Fit to two earlier windows, and judge the mean of those fits on the latest. If it wins, a fit to the latest joins the
# mean that is served. Last, since they cost most, other models challenge the one SLIM model.
_STEPS = [
    *(_Step(fold, "fit", repeats) for fold in (2, 1) for repeats in (False, True)),
    *(_Step(0, action, repeats) for action in ("judge", "fit") for repeats in (False, True)),
    _Step(0, "challenge", l2_factor=3),
    _Step(0, "challenge", l2_factor=1 / 3),
    _Step(0, "challenge", local=True),
]


class _Round(msgspec.Struct):
    lines: int  # in the shop when the round began
    plan: Plan
    champion: Choices  # the best so far of those that have not seen the latest window
    step: int = 0
    fits: dict[str, list[list[float]]] = msgspec.field(default_factory=dict)  # by part of the blend, one for each fold


class TuningStage(Stage):
    name = _ROUND

    def __init__(self, draft: Draft) -> None:
        super().__init__(draft)
        self._folds: dict[int, Fold] = {}
        self._last = msgspec.convert(self.model.notes.get(_ROUND), _Round | None)
        self._setup_s = _SETUP_S_PER_LINE * min(len(self.purchases.items), MAX_LINES)

    def absorb(self) -> None:
        """New data matters only once there is enough of it, which `pending` sees."""

    def pending(self) -> int:
        if self._last and self._last.step < len(_STEPS):
            return len(_STEPS) - self._last.step
        lines, tuned = len(self.purchases.items), self._last.lines if self._last else 0
        return len(_STEPS) * (lines >= _MIN_LINES and abs(lines - tuned) >= _GROWTH * tuned)

    def work(self, allowance: Allowance) -> bool:
        popularity = self.purchases.incidence.popularity
        if popularity[self.model.table(SLIM).built(len(popularity))].sum() < _HEAD_START * popularity.sum():
            return False
        if worked := not self._last or self._last.step == len(_STEPS):
            if allowance.left_s < 3 * self._setup_s:
                return False
            self._last = self._new_round()
        self._round: _Round = self._last
        while self._round.step < len(_STEPS) and self._take(_STEPS[self._round.step], allowance):
            worked = True
        self.model.notes[_ROUND] = msgspec.to_builtins(self._round)
        return worked

    def _new_round(self) -> _Round:
        """The incumbent's choices compete only if the new window starts after all that they were fitted to."""
        plan, last = Plan.of(self.purchases), self._last
        unseen = last and last.plan.by_time and plan.by_time and last.plan.cuts[0] <= plan.cuts[1]
        self._folds.clear()
        return _Round(len(self.purchases.items), plan, Choices.of(self.model) if unseen else Choices())

    def _take(self, step: _Step, allowance: Allowance) -> bool:
        """Train the step's trial model further, and conclude the step once it is ready. Say whether anything fitted."""
        if allowance.left_s < 2 * self._setup_s:
            return False
        if step.fold not in self._folds:
            self._folds = {step.fold: Fold(self.purchases, self._round.plan, step.fold)}
        fold = self._folds[step.fold]
        ladder = [TrendingStage, JaccardStage, TunedSlimStage, FavouredLocalStage]
        progress = advance(self._trial(step), fold.train, ladder, allowance)
        trial, users = progress.model, min(int(np.count_nonzero(np.diff(fold.train.bounds))), MAX_USERS)
        weights = sum(len(table.base.items) + len(table.patch.items) for table in map(trial.table, (JACCARD, SLIM)))
        if ready := progress.complete and allowance.left_s > _SETUP_S_PER_WEIGHT * weights + _S_PER_USER * users:
            conclude = {"fit": self._fit, "judge": self._judge, "challenge": self._challenge}[step.action]
            if self._round.plan.by_time or not step.repeats:  # a pair's lines share one lot, so none is a repeat
                conclude(step, fold, trial, allowance)
            self._round.step += 1
        forget(self.model, _TRIAL)
        if self._round.step < len(_STEPS) and _STEPS[self._round.step].fold == step.fold:
            self._keep(trial)
        return ready or progress.work_s > 0

    def _fit(self, step: _Step, fold: Fold, trial: Model, allowance: Allowance) -> None:
        parts, fits = PARTS[step.repeats], self._round.fits
        if step.fold == 0 and parts[0] not in fits:  # the earlier fits lost
            return
        start = DEFAULT | {part: fits[part][-1] for part in fits if part not in parts}
        seen = examples(fold, _scorer(trial, start), step.repeats, allowance.share(0.6))
        if len(seen.hits):
            fitted = fit(seen, start, parts, allowance)
            fits |= {part: [*fits.get(part, []), fitted[part]] for part in parts}
        if step.fold == 0:
            self._adopt(blend=Choices.of(self.model).blend | self._mean_fit(parts))

    def _judge(self, step: _Step, fold: Fold, trial: Model, allowance: Allowance) -> None:
        parts, champion = PARTS[step.repeats], self._round.champion
        fitted = champion.blend | self._mean_fit(parts)
        scorers = [_scorer(trial, champion.blend), _scorer(trial, fitted)]
        if not step.repeats:
            scorers += [Scorer(replace(trial, settings=Settings(method))) for method in ("bestsellers", "trending")]
        held, new, *plain = fold.measure(scorers, step.repeats, allowance)
        if new.beats(held, _REPEATS_EVIDENCE if step.repeats else _BLEND_EVIDENCE):
            self._round.champion, held = champion._replace(blend=fitted), new
        else:
            self._round.fits = {part: fits for part, fits in self._round.fits.items() if part not in parts}
        self._adopt(blend=Choices.of(self.model).blend | {part: self._round.champion.blend[part] for part in parts})
        names = ["repeats_ndcg"] if step.repeats else ["ndcg", "bestsellers_ndcg", "trending_ndcg"]
        self._report(**dict(zip(names, [held, *plain], strict=True)))

    def _challenge(self, step: _Step, fold: Fold, trial: Model, allowance: Allowance) -> None:
        champion, one_model = self._round.champion, trial.copy()
        one_model.tables[SLIM] = trial.tables[_CHAMPION]
        one_model.notes.pop(ENSEMBLE, None)
        held, new = fold.measure([Scorer(one_model), Scorer(trial)], False, allowance)
        if step.local:
            local = not held.beats(new, _MODEL_EVIDENCE) if champion.local else new.beats(held, _MODEL_EVIDENCE)
            self._adopt(local=local)
            self._report(ndcg=new if local else held)
        else:
            if new.beats(held, _MODEL_EVIDENCE):
                self._round.champion = champion._replace(l2_factor=Choices.of(trial).l2_factor)
                trial.tables[_CHAMPION] = trial.tables[SLIM]
            self._adopt(l2_factor=self._round.champion.l2_factor)

    def _mean_fit(self, parts: list[str]) -> Blend:
        return {
            part: np.mean(fits, axis=0).round(4).tolist() for part, fits in self._round.fits.items() if part in parts
        }

    def _adopt(self, **choices: Any) -> None:
        choose(self.model, Choices.of(self.model)._replace(**choices))

    def _report(self, **qualities: Quality) -> None:
        """Add to what the model's version lists."""
        known = {name: round(q.top_ten.mean(), 4).item() for name, q in qualities.items() if len(q.deep) >= MIN_USERS}
        self.model.notes["summary"] = self.model.notes.get("summary", {}) | known | {CHOICES: self.model.notes[CHOICES]}

    def _trial(self, step: _Step) -> Model:
        """The trial model as it was kept, set to the step's choices. A sample of buyers needs smaller penalties."""
        stride, champion = self._round.plan.stride, self._round.champion
        settings = msgspec.structs.replace(self.settings, l2=self.settings.l2 / stride, l1=self.settings.l1 / stride)
        tables, arrays, notes = map(_of_trial, (self.model.tables, self.model.arrays, self.model.notes))
        trial = Model(settings, notes.pop("item_count", 0), tables, arrays, notes)
        if step.action == "challenge":
            trial.tables.setdefault(_CHAMPION, trial.table(SLIM))
        choose(trial, Choices(champion.blend, champion.l2_factor * step.l2_factor, step.local))
        return trial

    def _keep(self, trial: Model) -> None:
        notes = trial.notes | {"item_count": trial.item_count}
        self.model.tables |= {_TRIAL + name: table for name, table in trial.tables.items()}
        self.model.arrays |= {_TRIAL + name: array for name, array in trial.arrays.items()}
        self.model.notes |= {_TRIAL + name: note for name, note in notes.items()}


def _of_trial(entries: Any) -> dict[str, Any]:
    return {name.removeprefix(_TRIAL): entry for name, entry in entries.items() if name.startswith(_TRIAL)}


def _scorer(trial: Model, blend: Blend) -> Scorer:
    return Scorer(replace(trial, notes=trial.notes | {CHOICES: Choices.of(trial)._replace(blend=blend)._asdict()}))
