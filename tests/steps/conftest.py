import pytest

from tests.support.steps import Engine


@pytest.fixture
def engine_class():
    return Engine
