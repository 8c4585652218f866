"""The two rungs of `auto` that follow what validation has chosen."""

from anytimerec.algorithms.slim import Slim
from anytimerec.model.blend import CHOICES, Choices
from anytimerec.model.ensemble import ANCHORS, finished_anchors
from anytimerec.model.model import SLIM, Model
from anytimerec.model.weights import ENSEMBLE
from anytimerec.training.allowance import Allowance
from anytimerec.training.local import UNCOMBINED, LocalStage
from anytimerec.training.rows import SlimStage


class TunedSlimStage(SlimStage):
    def slim(self) -> Slim:
        return Slim(self.incidence, self.settings.l2 * Choices.of(self.model).l2_factor, self.settings.l1)


class FavouredLocalStage(LocalStage):
    """Idle until validation favours an ensemble. The one SLIM model serves until the ensemble is whole."""

    combined = ENSEMBLE

    def absorb(self) -> None:
        if Choices.of(self.model).local:
            super().absorb()

    def pending(self) -> int:
        return super().pending() if ANCHORS in self.model.arrays else int(Choices.of(self.model).local)

    def work(self, allowance: Allowance) -> bool:
        if beginning := ANCHORS not in self.model.arrays:
            self.absorb()
        worked = super().work(allowance)
        if len(finished_anchors(self.model)) == len(self.model.arrays[ANCHORS]) and UNCOMBINED not in self.model.arrays:
            self.model.notes[ENSEMBLE] = True
        return beginning or worked


def choose(model: Model, choices: Choices) -> None:
    """Record the choices, and the work that they call for. Old SLIM columns serve until they are retrained."""
    if choices.l2_factor != Choices.of(model).l2_factor:
        model.arrays.pop(f"{SLIM}.debt", None)
    if not choices.local:
        forget(model, f"{LocalStage.name}.")
    model.notes[CHOICES] = choices._asdict()


def forget(model: Model, prefix: str) -> None:
    for entries in model.tables, model.arrays, model.notes:
        for name in [name for name in entries if name.startswith(prefix)]:
            del entries[name]
