import pytest

from tests.support.batches import Engine


@pytest.fixture
def engine_class():
    return Engine
