"""Rows of a model, computed by several threads. The kernels hold no GIL."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from anytimerec.algorithms.arrays import Rows, checked_count

# Rows differ widely in cost, so threads draw small chunks from a queue and finish at nearly the same time.
_CHUNKS_PER_THREAD = 32


def all_rows(compute: Callable[[NDArray[np.int64]], Rows], n_items: int, threads: int) -> Rows:
    """`compute(arange(n_items))`, shared between threads. The result does not depend on their number."""
    items = np.arange(n_items)
    if checked_count("threads", threads) == 1 or n_items < 2:
        return compute(items)
    chunks = np.array_split(items, min(n_items, threads * _CHUNKS_PER_THREAD))
    with ThreadPoolExecutor(threads) as pool:
        return sparse.vstack(list(pool.map(compute, chunks)), format="csr")
