"""The target that `send`'s options make."""

from pathlib import Path

import pytest

from paceline.config.settings import Settings
from paceline.errors import InputError
from paceline.sending.destination import with_overrides
from paceline.sending.options import Options


def target(folder, **options):
    text = '[targets.api]\nurl = "http://127.0.0.1/"\nlimits = ["10/second", "30/day"]'
    (folder / "paceline.toml").write_text(text)
    settings = with_overrides(Settings(folder=folder), Options(file=Path(), to="api", **options))
    return settings.load_config().target("api")


def test_a_limit_replaces_only_the_one_of_its_period(tmp_path):
    assert target(tmp_path, limits=("50/s",)).limits == ("30/day", "50/s")
    assert target(tmp_path, limits=("9/min",)).limits == ("10/second", "30/day", "9/min")


def test_a_bad_limit_is_told_by_its_option(tmp_path):
    with pytest.raises(InputError, match="--limit: expected a limit"):
        target(tmp_path, limits=("fast",))
