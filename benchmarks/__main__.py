"""Run the benchmarks one after another, each in a process of its own, and print their tables as Markdown."""

import os
import subprocess
import sys

from anytimerec.builder.process import SINGLE_THREADED

TOPICS = [
    *("quality", "kernels", "incremental", "priority", "billing"),
    *("scoring", "serving", "ingest", "importing", "interfaces", "tenants"),
]

if __name__ == "__main__":
    commands = ([sys.executable, "-m", f"benchmarks.{topic}"] for topic in sys.argv[1:] or TOPICS)
    sys.exit(max(subprocess.run(command, env=os.environ | SINGLE_THREADED).returncode != 0 for command in commands))
