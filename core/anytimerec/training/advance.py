"""One slice of a build. The service's workers and `evaluate` both run it."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from anytimerec.jit import clock
from anytimerec.model.model import Model
from anytimerec.model.settings import Settings
from anytimerec.training.allowance import Allowance
from anytimerec.training.purchases import Ints, Purchases
from anytimerec.training.stage import Draft, Ladder


class Progress(NamedTuple):
    model: Model
    cpu_s: dict[str, float]  # by stage
    pending: dict[str, int]  # by stage
    work_s: float  # the part of the CPU that went on pending work, and not on taking in new data

    @property
    def complete(self) -> bool:
        return not any(self.pending.values())


class Meter:
    """Adds up the process's CPU by stage."""

    def __init__(self) -> None:
        self.cpu_s: defaultdict[str, float] = defaultdict(float)

    @property
    def total_s(self) -> float:
        return sum(self.cpu_s.values())

    @contextmanager
    def charging(self, stage: str) -> Iterator[None]:
        started_s = clock.process_s()
        try:
            yield
        finally:
            self.cpu_s[stage] += clock.process_s() - started_s


def advance(
    previous: Model,
    purchases: Purchases,
    ladder: Ladder,
    allowance: Allowance,
    changed_buyers: Ints | None = None,
    meter: Meter | None = None,
    held_s: Callable[[Model], float] = lambda _: 0,
) -> Progress:
    """Improve on `previous` until the allowance is spent or nothing is pending. Start a build from `Model(settings)`.

    `changed_buyers` are those whose lines differ from what `previous` last saw. None means that no data is new.
    `held_s` gives the CPU to leave unspent, which may grow with the model.
    """
    model = previous.copy()
    model.item_count = purchases.item_count
    draft = Draft(model, purchases, previous, np.zeros(0, np.int64) if changed_buyers is None else changed_buyers)
    stages, meter = [stage(draft) for stage in ladder], meter or Meter()

    if changed_buyers is not None or previous.item_count != model.item_count:
        for stage in stages:
            with meter.charging(stage.name):
                stage.absorb()

    def left() -> Allowance:
        return Allowance(allowance.deadline_s - held_s(model), allowance.threads)

    # Each round offers every stage its share of what is left, so that no stage starves another.
    absorbed_s, worked, progressing = meter.total_s, False, True
    while progressing:
        progressing = False
        for n, stage in enumerate(stages):
            if (usable := left()).left_s > 0 and stage.pending():
                claims = sum(later.share for later in stages[n:] if later.pending())
                with meter.charging(stage.name):
                    progressing |= stage.work(usable.share(stage.share / claims))
        worked |= progressing
        progressing &= left().left_s > 0.1 * (meter.total_s - absorbed_s)  # or the round's set-up would eat it all
    pending = {stage.name: stage.pending() for stage in stages}
    return Progress(model, dict(meter.cpu_s), pending, (meter.total_s - absorbed_s) * worked)


def restart(previous: Model, settings: Settings, ladder: Ladder) -> Model:
    """Begin a build with other settings. The old tables serve, and warm-start it, until their rows are rebuilt."""
    tables = {stage.name: previous.tables[stage.name] for stage in ladder if stage.name in previous.tables}
    return Model(settings, tables=tables)
