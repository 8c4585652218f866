from contextlib import ExitStack

import pytest

from tests.server.running import Running, stock_up


@pytest.fixture
def start(store):
    """Start a server on the store, with these settings."""
    with ExitStack() as servers:
        yield lambda **settings: servers.enter_context(Running(store, **settings))


@pytest.fixture
def server(start):
    return start()


@pytest.fixture
def shop(store, tenant, start):
    """A server whose default tenant has the tea shop's orders and a model."""
    stock_up(store, tenant)
    return start()
