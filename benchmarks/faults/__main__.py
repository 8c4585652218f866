"""python -m benchmarks.faults [--faults 200] [--seed 0] [--keep FOLDER]"""

import argparse
import tempfile
import time
from pathlib import Path
from statistics import median

from benchmarks.faults.kinds import KINDS
from benchmarks.faults.run import run
from benchmarks.harness import print_table

parser = argparse.ArgumentParser(description="Inject faults into a real cluster on loopback.")
parser.add_argument("--faults", type=int, default=200)
parser.add_argument("--seed", type=int, default=0, help="decides the events, the faults, their order and their targets")
parser.add_argument("--keep", type=Path, metavar="FOLDER", help="a new folder in which to leave the logs")
options = parser.parse_args()

started_s = time.monotonic()
with tempfile.TemporaryDirectory(prefix="faults-") as throwaway:
    if options.keep:
        options.keep.mkdir(parents=True)
    report = run(options.keep.resolve() if options.keep else Path(throwaway), options.faults, options.seed)

print_table(
    f"{report.faults.total()} faults in {(time.monotonic() - started_s) / 60:.0f} minutes, seed {options.seed}",
    ["Fault", "Injected", "Median seconds from the fault to a fresh model on both hosts"],
    (
        [kind.replace("_", " ").capitalize(), report.faults[kind], f"{median(times_s):.0f}" if times_s else ""]
        for kind in KINDS
        for times_s in [report.recoveries_s[kind]]
    ),
)
print_table("Every audit passed", ["Measure", "Value"], report.facts.items())
