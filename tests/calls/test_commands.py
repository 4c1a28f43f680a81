import json
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from paceline.base.errors import ConfigError, InputError
from paceline.calls.command.process import KEPT_BYTES
from paceline.replies import Outcome
from tests.support.waiting import wait_until

STUBBORN = """command = ["sh", "-c", "trap '' TERM; sleep 100 & echo $! > pid; wait"]\n"""


def output(action, call):
    return json.loads(action.caller()(call).body)


def sleeper(folder):
    return wait_until(lambda: (folder / "pid").exists() and (folder / "pid").read_text().strip())


def is_gone(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", pid], capture_output=True, text=True).stdout
    return not state.strip() or state.strip().startswith("Z")


def test_a_payload_value_is_one_argument(command, new_call):
    action = command('command = ["printf", "[%s]", "{name}", "--n={n}", "{absent?}"]')
    printed = output(action, new_call({"name": "a b; $(id) {n} *", "n": -1}))
    assert printed == {"exit_code": 0, "stdout": "[a b; $(id) {n} *][--n=-1]", "stderr": ""}


def test_a_value_cannot_become_an_option(command):
    with pytest.raises(InputError, match="read as an option"):
        command('command = ["ls", "{name}"]').check({"name": "-l"}, "")
    with pytest.raises(InputError, match="NUL"):
        command('command = ["ls", "{name}"]').check({"name": "a\0"}, "")
    command('command = ["ls", "--", "{name}"]').check({"name": "-l"}, "")


@pytest.mark.parametrize(
    "words",
    [
        ["{program}"],
        ["sh", "-c", "echo {x}"],
        ["/usr/bin/env", "bash", "-o", "pipefail", "-lc", "echo {x}"],
        ["python3", "{x}"],
        ["perl", "-e", "1;", "-e", "print {x}"],
        ["ssh", "host", "ls", "{x}"],
    ],
)
def test_a_job_cannot_write_the_code(command, words):
    with pytest.raises(ConfigError, match=r"targets\.t\.command: .*a job"):
        command(f"command = {json.dumps(words)}")


def test_a_shell_gets_values_as_arguments_and_variables(command, new_call):
    action = command("""command = ["sh", "-c", 'echo "$1" "${WHO}"; cat', "sh", "{a}"]
        env = { WHO = "{b}" }
        payload_on_stdin = true""")
    payload = {"a": "$(id)", "b": "`id`"}
    assert output(action, new_call(payload))["stdout"] == f"$(id) `id`\n{json.dumps(payload)}"


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["sh", "-c", "exit 3"], "the command exited with 3"),
        (["sh", "-c", "kill -9 $$"], "the command was killed by signal 9"),
        (["./absent"], "the command cannot start: No such file or directory"),
    ],
)
def test_any_ending_but_zero_fails(command, new_call, words, cause):
    reply = command(f"command = {json.dumps(words)}").caller()(new_call()).reply
    assert (reply.outcome, reply.cause) == (Outcome.RETRY, cause)
    assert reply.crashed == ("cannot start" not in cause)


def test_secrets_are_withheld_or_masked(command, new_call, monkeypatch):
    monkeypatch.setenv("PACELINE_TOKEN", "${HIDDEN}")
    monkeypatch.setenv("HIDDEN", "the-owners-token")
    monkeypatch.setenv("PACELINE_DATABASE_URL", "postgresql://me:hunter2@db/x")
    monkeypatch.setenv("VENDOR", "vendors-secret")
    action = command('command = ["env"]\nenv = { GIVEN = "${VENDOR}" }')
    variables = dict(
        line.partition("=")[::2] for line in output(action, new_call())["stdout"].split("\n")
    )
    assert not {"PACELINE_TOKEN", "HIDDEN", "PACELINE_DATABASE_URL"} & variables.keys()
    assert (variables["GIVEN"], variables["PACELINE_JOB_ID"]) == ("[secret]", "job-1")


def test_only_the_end_of_long_output_is_kept(command, new_call):
    result = command('command = ["seq", "500000"]').caller()(new_call())
    stdout = json.loads(result.body)["stdout"]
    assert result.truncated and len(stdout) <= KEPT_BYTES and stdout.endswith("\n500000\n")


def test_defaults_and_templates_fill_out_a_target(command, new_call, tmp_path):
    (tmp_path / "app").mkdir()
    (tmp_path / "app/job.py").write_text("import os, sys; print(sys.argv[1:], os.environ['A'])")
    above = """
        command_defaults = { cwd = "app", env = { A = "default" }, output = "logs/all.log" }
        command_templates.framed = { command = ["echo", "<", "...", ">"] }"""
    script = 'template = "python"\ncommand = ["job.py", "{n}"]\nenv = { B = "own" }'
    for table in (script, 'template = "framed"\ncommand = ["{n}"]'):
        assert output(command(table, above), new_call({"n": 7}))["stdout"] == ""
    assert (tmp_path / "app/logs/all.log").read_text() == "['7'] default\n< 7 >\n"
    with pytest.raises(ConfigError, match="template: expected one of python, perl, shell"):
        command('template = "rake"\ncommand = ["x"]')


def test_a_timeout_kills_the_whole_group(command, new_call, tmp_path):
    result = command(STUBBORN + "timeout = 1").caller()(new_call())
    assert result.reply.cause == "timed out" and result.outcome_lost
    wait_until(lambda: is_gone(sleeper(tmp_path)))


def test_a_cancel_kills_the_whole_group(command, new_call, tmp_path):
    call = new_call()
    threading.Thread(target=lambda: setattr(call, "stopped", bool(sleeper(tmp_path)))).start()
    assert command(STUBBORN).caller()(call).reply.cause == "the command was stopped"
    wait_until(lambda: is_gone(sleeper(tmp_path)))


def test_the_runners_death_kills_the_whole_group(tmp_path):
    code = f"""from paceline.calls.command.process import run
run(["sh", "-c", "sleep 100 & echo $! > pid; wait"], lambda: False, cwd={str(tmp_path)!r})"""
    with subprocess.Popen([sys.executable, "-c", code], cwd=Path(__file__).parents[2]) as runner:
        pid = sleeper(tmp_path)
        runner.kill()
    wait_until(lambda: is_gone(pid))
