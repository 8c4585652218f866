"""What every benchmark needs: data sets, a CPU clock, peak memory and Markdown tables."""

import os
import resource
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TypeVar

_Result = TypeVar("_Result")


def dataset(name: str) -> Path | None:
    """The file of a public data set such as "ta-feng" in the folder ANYTIMEREC_DATASETS, if it is there."""
    folder = os.environ.get("ANYTIMEREC_DATASETS")
    return min(Path(folder).glob(f"{name}.csv*"), default=None) if folder else None


def timed(
    work: Callable[[], _Result], repeats: int = 1, clock: Callable[[], float] = time.process_time
) -> tuple[_Result, float]:
    """The result of `work` and its CPU-seconds. Noise only ever adds time, so the fastest of the repeats counts."""
    seconds = []
    for _ in range(repeats):
        started = clock()
        result = work()
        seconds.append(clock() - started)
    return result, min(seconds)


def peak_memory_mib() -> float:
    """The most memory that this process has held since it started."""
    units_per_mib = 2**20 if sys.platform == "darwin" else 2**10
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / units_per_mib


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table, each row as soon as it is known. Floats get four significant digits."""
    print(f"\n### {title}\n")
    _print_row(header)
    _print_row(["---"] * len(header))
    for row in rows:
        _print_row(row)


def _print_row(cells: Sequence[object]) -> None:
    print("|", " | ".join(f"{cell:.4g}" if isinstance(cell, float) else str(cell) for cell in cells), "|", flush=True)
