"""A tenant's method and its settings."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

import msgspec

from anytimerec.events.limits import InvalidInputError

# Each method, with the settings in which it differs from the defaults below.
METHODS: dict[str, dict[str, Any]] = {
    "auto": {"l2": 300, "l1": 0.1, "local_models": 8},
    "bestsellers": {},
    "trending": {},
    "jaccard-arbitrary": {},
    "jaccard-popular": {},
    "jaccard-lsh": {},
    "slim": {"neighbors": 200},
    "lsme": {"neighbors": 200, "l2": 30},  # a local model has less data, so it needs less penalty
    "mra-borda": {"selection": "kernel", "l2": 50, "l1": 0.5},
    "mra-score": {"selection": "kernel", "l2": 50, "l1": 0.5},
}

_Weight = Annotated[float, msgspec.Meta(ge=0, le=1e12)]


class Settings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    method: str = "auto"
    neighbors: Annotated[int, msgspec.Meta(ge=1, le=10_000)] = 100  # Jaccard neighbors kept for each item
    l2: _Weight = 100.0  # SLIM's β
    l1: _Weight = 1.0  # SLIM's λ
    exact: bool = False  # SLIM columns may use any item, not only the neighbors
    local_models: Annotated[int, msgspec.Meta(ge=1, le=200)] = 20  # the size of an ensemble
    selection: Literal["kernel", "popularity"] = "popularity"  # of each local model's training data
    alpha: Annotated[float, msgspec.Meta(gt=0, le=100)] = 40.0  # the popularity window, in percent on each side
    gamma: _Weight | None = None  # of the kernels; None chooses it from the data
    seed: Annotated[int, msgspec.Meta(ge=0)] = 0

    @classmethod
    def of(cls, method: str, overrides: Mapping[str, object]) -> "Settings":
        """Start from the method's defaults. Values may be text, as on a command line."""
        if method not in METHODS:
            raise InvalidInputError(f"there is no method {method[:80]!r}: choose from {', '.join(METHODS)}")
        try:
            return msgspec.convert({**METHODS[method], **overrides, "method": method}, cls, strict=False)
        except msgspec.ValidationError as error:
            names = ", ".join(name for name in cls.__struct_fields__ if name != "method")
            raise InvalidInputError(f"invalid setting: {error} (the settings are {names})") from None
