"""Run the manual's examples as its pages print them."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.service import Service

DOCS = Path(__file__).parents[2] / "docs"


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (DOCS / page).read_text(), re.MULTILINE | re.DOTALL)


def shell(script, folder):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("ANYTIMEREC_")}
    environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{environment['PATH']}"
    result = subprocess.run(["sh", "-ec", script], cwd=folder, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


def gist(output):
    """Leave out spacing, rules, and the decimals, which are scores and CPU times."""
    return re.sub(r"\d+\.\d+|─", "", output).split()


@pytest.fixture(scope="module")
def walk(tmp_path_factory):
    """The folder in which Getting started was followed, and what each step promised and printed."""
    folder = tmp_path_factory.mktemp("clone")
    shutil.copytree(DOCS / "examples", folder / "docs" / "examples")
    steps = [block.removeprefix("$ ").split("\n", 1) for block in blocks("getting-started.md", "console")]
    return folder, [(command, promised, shell(command, folder)) for command, promised in steps]


@pytest.fixture(scope="module")
def at_our_ports(walk):
    folder, _ = walk
    with Service(folder / "log", "--data-dir", folder / "anytimerec-data", "--role", "server") as service:
        yield lambda text: text.replace(":50051", f":{service.grpc_port}").replace(":8080", f":{service.http_port}")


def test_getting_started_prints_what_the_page_shows(walk):
    _, steps = walk
    assert steps[3][0].startswith("anytimerec recommend")  # the fifth command, after installing
    for command, promised, printed in steps:
        assert gist(printed) == gist(promised), command


def test_the_python_examples_work(at_our_ports):
    blocking, asynchronous = (
        subprocess.check_output([sys.executable, "-c", at_our_ports(example)], text=True)
        for example in blocks("clients.md", "python")
    )
    assert "TEA-2 model ['TEA-1']" in blocking
    assert "TEA-3" not in blocking
    assert re.fullmatch(r"GAR-\d GAR-\d\n", asynchronous)


@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed")
def test_the_curl_examples_work(at_our_ports, tmp_path):
    [script] = [block for block in blocks("clients.md", "sh") if block.startswith("curl")]
    printed = shell(at_our_ports(script), tmp_path)
    recorded, end = json.JSONDecoder().raw_decode(printed)
    assert recorded["accepted"] == 1
    assert [(item["item_id"][:3], item["source"]) for item in json.loads(printed[end:])["items"]] == [
        ("BAK", "model")
    ] * 2
