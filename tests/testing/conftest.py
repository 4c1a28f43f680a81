import pytest

from paceline.testing import Sandbox


@pytest.fixture
def sandbox(tmp_path):
    with Sandbox(tmp_path) as opened:
        yield opened
