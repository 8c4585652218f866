import pytest

from anytimerec.store.store import Store


@pytest.fixture(params=["sqlite", "postgres"])
def store(request, tmp_path):
    """Every test of the store runs on both engines."""
    on_sqlite = request.param == "sqlite"
    url = str(tmp_path / "anytimerec.db") if on_sqlite else request.getfixturevalue("postgres").new_database()
    store = Store(url, str(tmp_path / "models"))
    yield store
    store.database.close()
