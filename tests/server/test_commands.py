import json

import pytest
from click.testing import CliRunner

from anytimerec.cli.main import main
from tests.server.running import ids


@pytest.fixture
def run(tmp_path):
    return lambda *arguments: CliRunner().invoke(main, [*arguments, "--data-dir", tmp_path])


def test_the_commands_print_what_the_service_replies(shop, run):
    assert json.loads(run("status", "--json").stdout) == shop("GetStatus")
    listed = json.loads(run("recommend", "--user", "u0", "--items", "pot,hat", "-n", "1", "--json").stdout)
    assert listed == shop("Recommend", user_id="u0", item_ids=["pot", "hat"], limit=1, explain=True)
    assert ids(json.loads(run("recommend", "--similar-to", "cup", "--exclude", "saucer", "--json").stdout))[0] == "pot"


def test_tables_show_titles_as_plain_text(shop, run):
    shop("UpdateItems", items=[{"item_id": "saucer", "title": "[red]Saucer\x1b[2J"}])
    assert "[red]Saucer\\x1b[2J" in run("recommend", "--items", "cup").stdout
    assert "300 CPU-seconds per hour" in run("status").stdout


def test_mistakes_get_a_message(run):
    for arguments, naming in [
        (["status", "--tenant", "nobody"], "no tenant 'nobody'"),
        (["recommend", "-n", "1001"], "limit of 1,000"),
        (["key", "create", "--tenant", "default"], "--scope"),
        (["key", "create", "--operator", "--scope", "read"], "--operator"),
        (["key", "revoke", "0123"], "no key"),
    ]:
        result = run(*arguments)
        assert (result.exit_code != 0, naming in result.stderr) == (True, True), result.output
