import sys

import pytest
from click.testing import CliRunner

from anytimerec.cli.main import main


@pytest.mark.parametrize(
    ("library", "arguments", "extra"),
    [
        ("psycopg", ["model", "list", "--database", "postgresql://127.0.0.1:1/shop"], "postgres"),
        ("obstore", ["build", "--cpu-seconds", "1", "--models", "s3://models?endpoint=http://127.0.0.1:1"], "s3"),
        ("distributed", ["build", "--cpu-seconds", "1", "--dask", "127.0.0.1:1"], "dask"),
    ],
)
def test_a_missing_extra_is_named(monkeypatch, tmp_path, library, arguments, extra):
    monkeypatch.setitem(sys.modules, library, None)
    result = CliRunner().invoke(main, [*arguments, "--data-dir", str(tmp_path)])
    assert result.exit_code == 1
    assert f"anytimerec[{extra}]" in result.stderr
