import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

from anytimerec.server import metrics
from tests.shop import build, buy, send

FOLDER = Path(__file__).parents[2] / "deploy" / "monitoring"
ALERTS = (FOLDER / "alerts.yml").read_text()
DASHBOARD = (FOLDER / "grafana.json").read_text()

needs_promtool = pytest.mark.skipif(not shutil.which("promtool"), reason="needs promtool")


def promtool(*arguments):
    result = subprocess.run(["promtool", *arguments], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


@needs_promtool
def test_every_alert_fires_when_it_should_and_only_then():
    promtool("test", "rules", FOLDER / "alerts_test.yml")
    tested = re.findall(r"alertname: (\w+)\n", (FOLDER / "alerts_test.yml").read_text())
    assert set(tested) == set(re.findall(r"alert: (\w+)", ALERTS))


@needs_promtool
def test_every_panel_has_a_valid_query(tmp_path):
    queries = [target["expr"] for panel in json.loads(DASHBOARD)["panels"] for target in panel.get("targets", [])]
    rules = [{"record": f"q{n}", "expr": query.replace("$__rate_interval", "1m")} for n, query in enumerate(queries)]
    assert rules
    (tmp_path / "rules.yml").write_text(json.dumps({"groups": [{"name": "panels", "rules": rules}]}))
    promtool("check", "rules", tmp_path / "rules.yml")


def test_every_metric_that_the_rules_and_panels_name_is_exported(store, database, tenant):
    send(database, tenant, buy("u1", "A", "B"))
    build(store, tenant)
    metrics.DURATION.labels("Recommend")
    metrics.ERRORS.labels("Recommend", "NOT_FOUND")
    families = text_string_to_metric_families(metrics.scrape(database).decode())
    exported = {sample.name for family in families for sample in family.samples}
    named = set(re.findall(r"anytimerec_\w+", ALERTS + DASHBOARD))
    assert len(named) > 10
    assert named <= exported
