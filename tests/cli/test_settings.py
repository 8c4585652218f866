import subprocess
import sys

from tests.service import command, command_json


def test_options_override_variables_which_override_the_file(tmp_path, monkeypatch):
    config = tmp_path / "anytimerec.toml"
    config.write_text(f"\ufeffdata-dir = '{tmp_path / 'file'}'\r\ngrpc_port = 1234\r\n")
    command_json("status", "--config", config)
    monkeypatch.setenv("ANYTIMEREC_DATA_DIR", str(tmp_path / "variable"))
    command_json("status", "--config", config)
    command_json("status", "--config", config, "--data-dir", tmp_path / "option")
    assert {path.parent.name for path in tmp_path.glob("*/anytimerec.db")} == {"file", "variable", "option"}


def test_a_misspelt_setting_is_named(tmp_path):
    config = tmp_path / "anytimerec.toml"
    config.write_text("grcp-port = 1")
    assert "grcp_port" in command("status", "--config", config, check=False).stderr


def test_a_key_follows_the_tenant_variable_and_an_operator_key_ignores_it(tmp_path, monkeypatch):
    monkeypatch.setenv("ANYTIMEREC_DATA_DIR", str(tmp_path))
    monkeypatch.setenv("ANYTIMEREC_TENANT", "acme")
    command("tenant", "create", "acme")
    assert command_json("key", "create", "--scope", "read")["tenant"] == "acme"
    assert command_json("key", "create", "--operator")["scope"] == "operator"


def test_one_role_in_the_file_needs_no_list(tmp_path):
    config = tmp_path / "anytimerec.toml"
    config.write_text("role = 'ingest'")
    assert "needs --kafka" in command("run", "--config", config, check=False).stderr


def test_erasing_in_the_wrong_folder_is_refused(tmp_path):
    assert "no database" in command("user", "erase", "ann", "--data-dir", tmp_path, check=False).stderr


def test_help_loads_no_heavy_library():
    script = "import sys, anytimerec.cli.main; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert not {"numba", "numpy", "scipy", "grpc", "pyarrow", "faust", "sqlalchemy"}.intersection(loaded)
