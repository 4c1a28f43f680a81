import pytest

from tests.support.batches import Engine
from tests.support.store import Store


@pytest.fixture
def engine(tmp_path, api):
    store = Store(f"sqlite:///{tmp_path}/store.db", fake_clock=True)
    yield Engine(store, api)
    store.db.close()


@pytest.fixture
def any_engine(store, api):
    return Engine(store, api)
