import tomllib
from importlib.resources import files

import pytest

from paceline.base.errors import ConfigError
from paceline.config.file import parse_config
from paceline.config.settings import Settings

URL = 'url = "https://api.example.com/"\n'


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ("", "targets.t: expected one of url"),
        ('urll = "x"', "targets.t.urll: unknown key; did you mean url?"),
        ('url = "http://a/"\nrate_limit = 1', "did you mean limits?"),
        ("url = 5", "targets.t.url: expected text, found 5"),
        ('url = "example.com/x"', "targets.t.url: expected an address such as"),
        ('url = "https://{host}/x"', "a job cannot choose the host"),
        ('url = "https://{key}.com/x"', "a job cannot choose the host"),
        ('url = "https://example.com{path}"', "a job cannot choose the host"),
        ('url = "${BASE}{path}"', "a job cannot choose the host"),
        (URL + 'limits = "10/s"', 'targets.t.limits: expected a list of texts, found "10/s"'),
        (URL + 'limits = ["fast"]', "targets.t.limits: "),
        (URL + "attempts = 0", "targets.t.attempts: expected a whole number from 1, found 0"),
        (URL + 'timeout = "soon"', "targets.t.timeout: expected a length of time"),
        (URL + 'timeout = "1h"', "targets.t.timeout: expected at most 480 s"),
        (URL + 'method = "SEND"', "found 'SEND'"),
        (URL + 'command = ["ls"]', "expected one of url, command, found url and command"),
        ('command = "ls -l"', "targets.t.command: expected a list such as"),
        ("command = []", "targets.t.command: expected a list such as"),
        (URL + '[alerts]\ntarget = "x"', "alerts.target: expected one of t, found 'x'"),
        (URL + '[command_defaults]\ncdw = "x"', "command_defaults.cdw: unknown key"),
        (URL + 'on_success = "t"', "circle: t → t"),
        (URL + 'on_failure = "x"', "targets.t.on_failure: expected one of t, found 'x'"),
    ],
)
def test_an_error_names_the_key_and_the_problem(table, words):
    with pytest.raises(ConfigError) as caught:
        parse_config(tomllib.loads(f"[targets.t]\n{table}"))
    assert words in str(caught.value)


@pytest.mark.parametrize(
    "table",
    [
        URL + 'headers = "Authorization: hunter2"',
        URL + 'headers = { Authorization = "hunter2", N = 1 }',
        URL + 'headers = { Authorization = "hunter2\\n" }',
        'command = ["ls"]\nenv = "TOKEN=hunter2"',
        'url = "https://me:hunter2@example.com/"',
    ],
)
def test_an_error_never_quotes_a_credential(table):
    with pytest.raises(ConfigError) as caught:
        parse_config(tomllib.loads(f"[targets.t]\n{table}"))
    assert "hunter2" not in str(caught.value)


def test_the_example_is_valid():
    example = files("paceline.config").joinpath("example.toml").read_text()
    assert "create-user" in parse_config(tomllib.loads(example)).targets


def test_a_file_saved_by_notepad_is_read(tmp_path):
    (tmp_path / "paceline.toml").write_text(f"[targets.t]\n{URL}", "utf-8-sig", newline="\r\n")
    assert list(Settings(folder=tmp_path).load_config().targets) == ["t"]
