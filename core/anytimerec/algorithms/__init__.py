"""Item similarity and SLIM: arrays in, arrays out, no I/O."""

from anytimerec.algorithms.incidence import Incidence
from anytimerec.algorithms.jaccard import Jaccard, jaccard_neighbors
from anytimerec.algorithms.slim import Slim, fit_slim

__all__ = ["Incidence", "Jaccard", "Slim", "fit_slim", "jaccard_neighbors"]
