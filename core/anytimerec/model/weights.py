"""The item-to-item weights that a model serves, however far its build has come."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from anytimerec.algorithms.ragged import Bounds, padded
from anytimerec.jit import kernel
from anytimerec.model.blend import Choices
from anytimerec.model.model import JACCARD, POPULARITY, SLIM, Model
from anytimerec.model.ranking import Floats, Items
from anytimerec.model.table import Matrix, Rows, Table

ENSEMBLE = "local.combined"  # a table like SLIM's; and a note, once every local model has entered it

_OVERLAP = 0.5  # at which stand-ins predict about as many buyers as the columns that replace them

# A weight is not served if it is below this share of its row, and also below this many times the row's mean.
_LEAST_SHARE, _LEAST_TIMES_MEAN = 1 / 200, 3


def plain_weights(model: Model) -> Rows:
    """Row i holds what owning item i adds to each item's score, as the papers have it."""
    if model.settings.method in ("bestsellers", "trending"):
        return Rows.of(Table().whole(model.item_count))
    if model.settings.method.startswith("jaccard"):
        return Rows.of(model.table(JACCARD).whole(model.item_count))
    return Rows.of(slim_columns(model).T.tocsr())


def blended_weights(model: Model, lifts: Floats) -> Rows:
    """The same for `auto`. Leaving out the faintest weights halves the work of a query, and hardly changes a list."""
    columns = slim_columns(model)
    return Rows(*_strong_rows(*Rows.of(columns), lifts * unit_scale(model, columns)))


def slim_columns(model: Model) -> Matrix:
    """Row j is column j of W. Until its turn comes, a column is estimated from its item's Jaccard row."""
    count, slim = model.item_count, model.table(ENSEMBLE if ENSEMBLE in model.notes else SLIM)
    waiting = np.flatnonzero(model.table(JACCARD).built(count) & ~slim.built(count))
    return (slim.put(waiting, _stand_ins(model, waiting)) if len(waiting) else slim).whole(count)


def unit_scale(model: Model, columns: Matrix) -> np.float32:
    """The factor by which the row of a typical purchase adds up to 1, whatever the shop's size and SLIM's penalties."""
    buyers = _buyers(model)
    predicted = (columns @ buyers).sum()
    return np.float32(buyers.sum() / predicted if predicted else 1)


def scaled_rows(matrix: Matrix, scales: Floats) -> Matrix:
    values = np.repeat(scales, np.diff(matrix.indptr)) * matrix.data
    return sparse.csr_array((values, matrix.indices, matrix.indptr), matrix.shape)


def _stand_ins(model: Model, items: NDArray[np.intp]) -> Matrix:
    """Alone, neighbor i would get the weight (common buyers) / (buyers of i + β). Neighbors predict much the same
    buyers, so all shrink by 1 + overlap · (the buyers that they predict together) / (the item's buyers).
    """
    rows, buyers = model.table(JACCARD).take(items, model.item_count), _buyers(model)
    theirs, own = buyers[rows.indices], np.repeat(buyers[items], np.diff(rows.indptr))
    l2 = np.float32(model.settings.l2 * Choices.of(model).l2_factor)
    rows.data = rows.data / (1 + rows.data) * (own + theirs) / (theirs + l2)
    return scaled_rows(rows, 1 / (1 + _OVERLAP * (rows @ buyers) / buyers[items]))


def _buyers(model: Model) -> Floats:
    popularity = padded(model.arrays.get(POPULARITY, np.zeros(0, np.int32)), model.item_count)
    return np.asarray(np.maximum(popularity, 1), np.float32)


@kernel
def _strong_rows(bounds: Bounds, sources: Items, values: Floats, scales: Floats) -> tuple[Bounds, Items, Floats]:
    """Scale the columns and transpose them, in three passes: to find each row's bar, to count, and to write."""
    count = len(scales)
    bars, sizes, ends = np.zeros(count, np.float32), np.zeros(count, np.float32), np.zeros(count + 2, np.int64)
    for column in range(count):
        for entry in range(np.uint64(bounds[column]), np.uint64(bounds[column + 1])):
            bars[np.uint32(sources[entry])] += values[entry] * scales[column]
            sizes[np.uint32(sources[entry])] += np.float32(1)
    for row in range(count):
        bars[row] *= min(_LEAST_SHARE, _LEAST_TIMES_MEAN / max(sizes[row], 1))
    for column in range(count):
        for entry in range(np.uint64(bounds[column]), np.uint64(bounds[column + 1])):
            source = np.uint32(sources[entry])
            ends[source + 2] += values[entry] * scales[column] > bars[source]
    for row in range(count):
        ends[row + 2] += ends[row + 1]
    targets, weights = np.empty(ends[-1], np.int32), np.empty(ends[-1], np.float32)
    for column in range(count):
        for entry in range(np.uint64(bounds[column]), np.uint64(bounds[column + 1])):
            source, weight = np.uint32(sources[entry]), values[entry] * scales[column]
            if weight > bars[source]:
                targets[ends[source + 1]], weights[ends[source + 1]] = column, weight
                ends[source + 1] += 1
    return ends[:-1], targets, weights
