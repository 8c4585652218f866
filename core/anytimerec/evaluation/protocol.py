"""How an evaluation is run."""

from collections.abc import Iterator
from dataclasses import dataclass

from anytimerec.evaluation.splits import History, Split, at_random, by_time, leave_one_out
from anytimerec.events.limits import InvalidInputError

_SEEDED_SPLITS = {"leave-one-out": leave_one_out, "random": at_random}
_NEEDS = {
    "time": "a user who buys both before the last tenth of the file's purchases, and something new within it "
    "(a file without times needs the split leave-one-out or random)",
    "leave-one-out": "a user with at least two items",
    "random": "a user with at least three items",
}


@dataclass(frozen=True)
class Protocol:
    """Start from one of `PROTOCOLS`, and change it with `dataclasses.replace`."""

    split: str
    metric: str  # the field of `RankingMetrics` that curves and reports follow
    limit: int = 10  # the length of each list
    runs: int = 5  # each with a split and a build of its own seed
    fallback: bool = True  # fill short lists with bestsellers, as the service does
    max_users: int | None = 2_000  # to test; training always uses everyone
    seed: int = 0
    cpu_seconds: float | None = None  # for each build; None lets it finish
    threads: int = 1
    pacemaker: str | None = None  # the method whose finish ends every area under a curve; None means the slowest

    def __post_init__(self) -> None:
        for name in "limit", "runs", "max_users", "cpu_seconds", "threads":
            if (value := getattr(self, name)) is not None and not value > 0:
                raise InvalidInputError(f"{name} must be above zero, not {value}")

    def splits(self, history: History) -> Iterator[Split]:
        for seed in range(self.seed, self.seed + self.runs):
            if self.split == "time":
                split = by_time(history, self.max_users)
            else:
                split = _SEEDED_SPLITS[self.split](history, seed, self.max_users)
            if not len(split.users):
                raise InvalidInputError(f"there is nobody to test: the {self.split} split needs {_NEEDS[self.split]}")
            yield split


PROTOCOLS = {
    "time": Protocol("time", "ndcg", runs=1),
    "leave-one-out": Protocol("leave-one-out", "hit_rate"),  # Fan and Ning's
    "random": Protocol("random", "precision", 5, fallback=False, pacemaker="jaccard-arbitrary"),  # Ben-Shimon's
}
