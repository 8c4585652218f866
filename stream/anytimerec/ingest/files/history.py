"""Read an order file for evaluation."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from anytimerec.evaluation.splits import History
from anytimerec.events.lines import LINE, USER, Changes
from anytimerec.ingest.files.contents import read_file
from anytimerec.ingest.files.pieces import take
from anytimerec.ingest.files.report import Report
from anytimerec.ingest.files.table import Options


def read_history(
    path: Path, options: Options | None = None, report: Report | None = None, *, guests: bool = False
) -> tuple[History, list[str]]:
    """Give one entry for each row that is a purchase, oldest first, and the items' ids. Returns take nothing back.

    Buyers and items are numbered in the order of their ids, so the order of the file's rows does not matter.
    """
    parts = read_file(path, replace(options or Options(), catalogue=False), report or Report(), add_up=False)
    changes = _joined([part for part in parts if isinstance(part, Changes)])
    wanted = np.array([guests or key[0] == USER for key in changes.buyer_keys], np.bool_)
    cutoffs_ms = np.array([changes.erasures.get(key, -1) for key in changes.buyer_keys], np.int64)
    buyers, lines = changes.buyers, changes.lines
    rows = np.flatnonzero(wanted[buyers] & (lines["quantity"] > 0) & (lines["time_ms"] > cutoffs_ms[buyers]))
    kept = take(changes, rows[np.lexsort(((buyers << 32 | lines["item"])[rows], lines["time_ms"][rows]))])
    user_ids = [key[1:] if key[0] == USER else None for key in kept.buyer_keys]
    items, times_s = kept.lines["item"].astype(np.int64), kept.lines["time_ms"] / 1000
    return History(kept.buyers, items, times_s, user_ids, len(kept.item_ids)), kept.item_ids


def _joined(parts: list[Changes]) -> Changes:
    buyer_keys, buyers = _renumbered([(part.buyer_keys, part.buyers) for part in parts])
    lines = np.concatenate([np.empty(0, LINE), *(part.lines for part in parts)])
    item_ids, lines["item"] = _renumbered([(part.item_ids, part.lines["item"]) for part in parts])
    erasures = dict(sorted(erasure for part in parts for erasure in part.erasures.items()))
    return Changes(buyer_keys, item_ids, buyers, lines, erasures)


def _renumbered(parts: list[tuple[list[str], NDArray[np.int64]]]) -> tuple[list[str], NDArray[np.int64]]:
    numbers = {name: n for n, name in enumerate(sorted({name for names, _ in parts for name in names}))}
    columns = (np.array([numbers[name] for name in names], np.int64)[codes] for names, codes in parts)
    return list(numbers), np.concatenate([np.empty(0, np.int64), *columns])
