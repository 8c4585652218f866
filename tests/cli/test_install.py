"""The main job, from an install outside the checkout that has none of the extras."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.service import Service
from tests.shop import buy, dataset

CHECKOUT = Path(__file__).parents[2]


def run(*arguments):
    result = subprocess.run(list(map(str, arguments)), capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.mark.timeout(600)
def test_an_installed_wheel_recommends_the_third_teacup(tmp_path, monkeypatch):
    if not (orders := dataset("online-retail.csv.gz")):
        pytest.skip("needs Online Retail in the folder ANYTIMEREC_DATASETS")
    monkeypatch.chdir(tmp_path)
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", CHECKOUT)
    run(sys.executable, "-m", "venv", "venv")
    run("venv/bin/pip", "install", "--no-compile", "-c", CHECKOUT / "constraints.txt", *tmp_path.glob("*.whl"))
    program = "venv/bin/anytimerec"

    run(program, "import", orders)
    run(program, "tenant", "set", "default", "--cpu-seconds", 0)
    assert int(json.loads(run(program, "status", "--json"))["pairs"]) == 265_220
    assert json.loads(run(program, "build", "--cpu-seconds", 20, "--json"))["cpu_seconds"] <= 20.4

    with Service(tmp_path / "log", program=[program]) as service:
        similar = service.call("similar-items", item_id="22697", limit=5)["items"]
        assert {"22698", "22699"} <= {item["item_id"] for item in similar}
        service.call("record", events=[buy("never seen", "22697", "22699")])
        offered = {item["item_id"] for item in service.call("recommend", user_id="never seen")["items"]}
        assert offered & {"22697", "22698", "22699"} == {"22698"}
