"""Rows of a model, computed by several threads. The kernels hold no GIL."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from anytimerec.algorithms.arrays import Rows, checked_count

# Rows differ widely in cost, so threads draw small chunks from a queue and finish at nearly the same time.
_CHUNKS_PER_THREAD = 8


def all_rows(compute: Callable[[NDArray[np.int64]], Rows], n_items: int, threads: int, chunks: int = 1) -> Rows:
    """`compute(arange(n_items))`, in at least `chunks` calls. The result does not depend on the number of threads."""
    items = np.arange(n_items)
    if checked_count("threads", threads) > 1:
        chunks = min(max(chunks, threads * _CHUNKS_PER_THREAD), n_items)
    if chunks <= 1:
        return compute(items)
    with ThreadPoolExecutor(threads) as pool:
        return sparse.vstack(list(pool.map(compute, np.array_split(items, chunks))), format="csr")
