import os

import hypothesis
import pytest

from anytimerec.store import tenants
from anytimerec.store.store import Store

pytest_plugins = ["tests.kafka_broker", "tests.servers"]

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
hypothesis.settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """CI installs every service and data set, so there a skipped test means that something is broken."""
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
    return report


@pytest.fixture
def store(tmp_path):
    """An empty store, which commands reach with `--data-dir tmp_path`."""
    store = Store(str(tmp_path / "anytimerec.db"), str(tmp_path / "models"))
    yield store
    store.database.close()


@pytest.fixture
def database(store):
    return store.database


@pytest.fixture
def tenant(database):
    return tenants.find(database, "default")
