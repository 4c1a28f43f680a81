from contextlib import closing

import pytest

from tests.support.service import Service


@pytest.fixture
def service(tmp_path):
    service = Service(tmp_path)
    with closing(service.db):
        yield service


@pytest.fixture
def any_service(tmp_path, database_url):
    service = Service(tmp_path, database_url)
    with closing(service.db):
        yield service
