import json
import re
from xml.etree import ElementTree

import pytest
from click.testing import CliRunner

from anytimerec.cli.evaluate import evaluate
from anytimerec.cli.main import main
from anytimerec.evaluation.synthetic import generate
from anytimerec.model.settings import METHODS


@pytest.fixture(scope="module")
def orders(tmp_path_factory):
    shop, path = generate(4_000, 200, 100), tmp_path_factory.mktemp("orders") / "<b>orders.csv"
    rows = (f"u{user},i{item},{ms}\n" for user, item, ms in zip(shop.users, shop.items, shop.times_ms, strict=True))
    path.write_text("user_id,item_id,timestamp\n" + "".join(rows))
    return path


def run(*arguments):
    return CliRunner().invoke(main, ["evaluate", *map(str, arguments)], catch_exceptions=False)


@pytest.mark.parametrize("split", ["time", "leave-one-out", "random"])
def test_json_has_one_result_per_method_and_then_bestsellers(orders, split):
    methods = ["--method", "slim", "--method", "lsme", "--set", "local_models=2", "--set", "l2=7"]
    results = json.loads(run(orders, "--split", split, *methods, "--runs", 1, "--json").stdout)["results"]
    assert [result["method"] for result in results] == ["slim", "lsme", "bestsellers"]
    assert results[0]["settings"]["l2"] == 7
    for result in results:
        assert all(0 < result[name] <= 1 for name in ("hit_rate", "arhr", "precision", "recall", "ndcg", "coverage"))
        assert result["cpu_seconds"] > 0
        assert not {"curve", "auc"} & result.keys()


def test_curve_adds_the_points_and_the_area(orders):
    for result in json.loads(run(orders, "--method", "slim", "--curve", "--json").stdout)["results"]:
        assert result["curve"][-1]["ndcg"] == pytest.approx(result["ndcg"])
        assert result["auc"] > 0


def test_the_report_is_one_page_with_its_plots_and_the_file_name_as_text(orders, tmp_path):
    printed = run(orders, "--method", "slim", "--report", tmp_path / "report.html").stdout
    page = (tmp_path / "report.html").read_text("utf-8")
    plots = [ElementTree.fromstring(svg) for svg in re.findall(r"^<svg xmlns.*?^</svg>", page, re.S | re.M)]
    assert len(plots) == 3
    assert all({"slim", "bestsellers"} <= set(plot.itertext()) for plot in plots)
    assert "&lt;b&gt;orders.csv" in page
    assert not re.search(r'<b>|<script|src=|href="(?!data:)', page)
    assert f"<td>{re.search(r'slim +([0-9.]+)', printed)[1]}</td>" in page


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--method", "magic"], "there is no method 'magic': choose from auto"),
        (["--set", "l2"], "NAME=VALUE"),
        (["--set", "l3=1"], "the settings are"),
        (["--set", "l2=-1"], "l2"),
        (["--cpu-seconds", "nan"], "cpu_seconds must be above zero"),
        (["--report", "no/such/folder/report.html"], "cannot write"),
        (["--time-column", ""], "a file without times needs"),
    ],
)
def test_a_mistake_gets_a_message(orders, arguments, message):
    result = run(orders, *arguments)
    assert result.exit_code
    assert message in result.stderr


def test_the_report_never_overwrites_the_orders(orders):
    assert "that is the file to evaluate" in run(orders, "--report", orders).stderr


def test_rejected_rows_are_counted_on_standard_error(orders, tmp_path):
    (tmp_path / "orders.csv").write_text(orders.read_text() + "u1,,1700000000\n")
    result = run(tmp_path / "orders.csv", "--method", "bestsellers", "--json")
    assert "Rows left out: 1. The first is line 4002" in result.stderr
    assert json.loads(result.stdout)["purchases"] == 4_000


def test_help_names_every_method():
    assert all(method in evaluate.help for method in METHODS)
