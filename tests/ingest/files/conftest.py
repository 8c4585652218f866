import json
from datetime import UTC, datetime

import pytest
from click.testing import CliRunner

from anytimerec.cli.main import main
from anytimerec.events.lines import UNIT
from anytimerec.store import buyers, histories, items, tenants


class Importer:
    """Runs `anytimerec import` in this process, and reads back what it stored."""

    def __init__(self, folder, database):
        self.folder, self.database = folder, database

    def run(self, content, *options):
        path = content
        if isinstance(content, str | bytes):
            path = self.folder / "export"
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        arguments = ["import", str(path), "--data-dir", str(self.folder), *map(str, options)]
        return CliRunner().invoke(main, arguments, catch_exceptions=False)

    def __call__(self, content, *options):
        result = self.run(content, *options, "--json")
        assert result.exit_code == 0, result.output
        return json.loads(result.stdout)

    def refusal(self, content, *options):
        result = self.run(content, *options)
        assert result.exit_code != 0
        assert self.tenant.change == self.tenant.items == 0
        return result.stderr

    @property
    def tenant(self):
        return tenants.find(self.database, "default")

    @property
    def catalogue(self):
        return {item.item_id: item for item in items.changed_since(self.database, self.tenant.id, 0)}

    @property
    def lines(self):
        """Every user's lines, as (user, item, quantity, time)."""
        item_ids = {item.number: item_id for item_id, item in self.catalogue.items()}
        return sorted(
            (user_id, item_ids[item], quantity / UNIT, f"{datetime.fromtimestamp(time_ms / 1000, UTC):%F %R}")
            for user_id in buyers.user_ids(self.database, self.tenant.id)
            for item, _, time_ms, quantity in histories.of_user(self.database, self.tenant, user_id).tolist()
        )


@pytest.fixture
def load(tmp_path, database):
    return Importer(tmp_path, database)
