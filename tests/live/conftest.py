from contextlib import closing

import pytest

from paceline.config.settings import Settings
from paceline.operations.connect import connect
from paceline.operations.lanes import get_status
from tests.support.waiting import wait_until


class Folder:
    """A folder whose store this process's live calls use."""

    def __init__(self, path):
        self.path = path

    def configure(self, settings):
        text = f'[targets.api]\nurl = "http://127.0.0.1:9/"\n{settings}'
        (self.path / "paceline.toml").write_text(text)

    def perform(self, operation, *arguments):
        with closing(connect(Settings.from_env())) as backend:
            return operation(backend, *arguments)

    def lane(self, **counts):
        """The only lane's status, once its live calls have these counts."""

        def look():
            lanes = self.perform(get_status).lanes
            live = lanes and lanes[0].live
            return live and all(getattr(live, k) == n for k, n in counts.items()) and lanes[0]

        return wait_until(look)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("PACELINE_FOLDER", str(tmp_path))
    return Folder(tmp_path)
