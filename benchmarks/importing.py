"""File import: memory as the file grows tenfold, and the speed of each format, beside Arrow only reading the file."""

import json
import multiprocessing
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.csv
import pyarrow.json
import pyarrow.parquet

from anytimerec.evaluation.synthetic import generate
from anytimerec.events.fold import warm_up
from anytimerec.ingest.files.importing import import_file
from anytimerec.ingest.files.report import Report
from anytimerec.ingest.files.table import Options
from anytimerec.store import tenants
from anytimerec.store.database import Database
from benchmarks.harness import peak_memory_mib, print_table, timed

FILES = [("csv", 1_000_000), ("csv", 10_000_000), ("parquet", 1_000_000), ("jsonl", 1_000_000)]
ITEMS = 50_000
LINES_PER_USER = 20


def write(path: Path, lines: int) -> None:
    shop = generate(lines, lines // LINES_PER_USER, ITEMS)
    times = pa.array(shop.times_ms // 1000, pa.timestamp("s"))
    table = pa.table(
        [
            shop.orders,
            shop.users,
            shop.items,
            shop.quantities,
            times if path.suffix == ".parquet" else times.cast("utf8"),
        ],
        ["order_id", "user_id", "item_id", "quantity", "timestamp"],
    )
    if path.suffix == ".jsonl":
        path.write_text("".join(json.dumps(row) + "\n" for row in table.to_pylist()))
    else:
        (pyarrow.csv.write_csv if path.suffix == ".csv" else pyarrow.parquet.write_table)(table, path)


def ours(path: Path) -> tuple[int, float, float]:
    warm_up()
    database, report = Database.open(f"{path}.db"), Report()
    _, cpu_s = timed(lambda: import_file(database, tenants.find(database, tenants.DEFAULT), path, Options(), report))
    return report.accepted, cpu_s, peak_memory_mib()


def arrow(path: Path) -> tuple[float, float]:
    read = {".csv": pyarrow.csv.read_csv, ".parquet": pyarrow.parquet.read_table, ".jsonl": pyarrow.json.read_json}
    return timed(lambda: read[path.suffix](path))[1], peak_memory_mib()


def apart(work: Callable[..., Any], *arguments: object) -> Any:
    """Run in a new process, whose peak memory is then its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def measure(suffix: str, lines: int) -> list[object]:
    with tempfile.TemporaryDirectory() as folder:
        apart(write, path := Path(folder, f"orders.{suffix}"), lines)
        (rows, cpu_s, peak_mib), (arrow_s, arrow_mib) = apart(ours, path), apart(arrow, path)
    return [suffix, f"{rows:,}", cpu_s, f"{rows / cpu_s:,.0f}", round(peak_mib), arrow_s, round(arrow_mib)]


if __name__ == "__main__":
    print_table(
        "Importing a generated shop (target: ten times the rows need about the same memory)",
        ["Format", "Rows", "CPU-s", "Rows per CPU-s", "Peak MiB", "Arrow reading only: CPU-s", "Peak MiB"],
        (measure(*file) for file in FILES),
    )
