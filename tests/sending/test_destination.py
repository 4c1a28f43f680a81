"""The target that `send`'s options make."""

from pathlib import Path

import pytest

from paceline.base.errors import InputError
from paceline.config.settings import Settings
from paceline.pacing import Limit
from paceline.sending.destination import with_overrides
from paceline.sending.options import Options


def config(folder, to="api", **options):
    text = '[targets.api]\nurl = "http://127.0.0.1/"\nlimits = ["10/second", "30/day"]'
    (folder / "paceline.toml").write_text(text)
    settings = with_overrides(Settings(folder=folder), Options(file=Path(), to=to, **options))
    return settings.load_config()


def target(folder, **options):
    return config(folder, **options).target("api")


def test_a_limit_replaces_only_the_one_of_its_period(tmp_path):
    assert target(tmp_path, limits=("50/s",)).limits == ("30/day", "50/s")
    assert target(tmp_path, limits=("9/min",)).limits == ("10/second", "30/day", "9/min")


def test_the_other_limits_are_dropped_on_request(tmp_path):
    assert target(tmp_path, limits=("50/s",), replace_limits=True).limits == ("50/s",)
    assert target(tmp_path, replace_limits=True).limits == ()


@pytest.mark.parametrize("to", ["api", "http://127.0.0.1/"])
def test_only_a_run_with_limits_of_its_own_binds_an_operator(tmp_path, to):
    [limited] = config(tmp_path, to, limits=("2/s",)).policies.values()
    assert Limit(2, 1) in limited.per_key.run_limits
    [other] = config(tmp_path, to, concurrency=2).policies.values()
    assert other.per_key.run_limits == ()


def test_a_status_can_be_counted_as_success(tmp_path):
    assert target(tmp_path, success_statuses=(302,)).action.success_statuses == (302,)
    with pytest.raises(InputError, match="--success-status"):
        target(tmp_path, success_statuses=(42,))


def test_a_bad_limit_is_told_by_its_option(tmp_path):
    with pytest.raises(InputError, match="--limit: expected a limit"):
        target(tmp_path, limits=("fast",))
