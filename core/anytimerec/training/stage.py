"""A stage is one rung of the ladder. It keeps all its state in the model, so any worker can resume it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

from anytimerec.model.model import Model
from anytimerec.training.allowance import Allowance
from anytimerec.training.drift import Drift
from anytimerec.training.purchases import Ints, Purchases


@dataclass
class Draft:
    """The next model, while a slice works on it."""

    model: Model
    purchases: Purchases
    previous: Model
    changed_buyers: Ints  # since the previous model

    @cached_property
    def drift(self) -> Drift:
        return Drift(self.previous, self.purchases, self.changed_buyers)


class Stage(ABC):
    """One object serves one slice, so it may keep what is slow to set up."""

    name: str  # labels its CPU in the ledger, and its pending work
    share = 1.0  # its claim on a slice, against the other stages that have work

    def __init__(self, draft: Draft) -> None:
        self.draft, self.model, self.purchases, self.settings = (
            draft,
            draft.model,
            draft.purchases,
            draft.model.settings,
        )

    @abstractmethod
    def absorb(self) -> None:
        """Note, quickly, the work that new data calls for. Runs first in a slice that has new data or a new model."""

    @abstractmethod
    def pending(self) -> int:
        """Count the work that is left. The build is complete when every stage has none."""

    @abstractmethod
    def work(self, allowance: Allowance) -> bool:
        """Do the most useful pending work that fits, leaving the model usable. Return whether any was done."""


Ladder = list[type[Stage]]
