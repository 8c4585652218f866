"""Run commands in this process, and put charges in the ledger."""

import json
from pathlib import Path

from click.testing import CliRunner

from anytimerec.cli.main import main
from anytimerec.store import ledger


def run(store, line, answer=None):
    return CliRunner().invoke(main, [*line.split(), "--data-dir", str(Path(store.database_url).parent)], answer)


def run_json(store, line):
    result = run(store, line + " --json")
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def charge(database, tenant, at_ms, grant_id=None, error="", **stages_us):
    running = ledger.reserve(database, ledger.build(database, tenant.id), "test", 10**9, grant_id, at_ms)
    ledger.settle(database, running, ledger.Outcome(stages_us, error), at_ms)
