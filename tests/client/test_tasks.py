"""`task.submit`, its types, and the names that `paceline` exports."""

import json
import subprocess
import sys
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

import pytest

import paceline
from paceline.calls.python.definition import find_tasks
from paceline.config.file import parse_config

TYPED = """
from typing import TypedDict

import paceline


class Invoice(TypedDict):
    number: int


@paceline.task
def send(invoice: Invoice, copies: int = 1) -> str:
    return ""


@paceline.task(attempts=3)
async def sweep() -> None: ...


async def use(client: paceline.AsyncClient) -> None:
    handle: paceline.JobHandle = send.submit({"number": 1}, key="acme", delay="1m")
    text: str = send(invoice={"number": 1})
    sweep.submit(priority=1)
    job: paceline.Job = await (await client.submit("send", {})).wait()
    count: int = await client.cancel("a", target="send")
    send.submit({"number": "one"})  # wrong
    send.submit(1)  # wrong
    send.submit()  # wrong
    send.submit({"number": 1}, prio=1)  # wrong
    sweep.submit({"number": 1})  # wrong
    await client.pause(1)  # wrong
    paceline.Clinet()  # wrong
"""


@dataclass
class Line:
    sku: str


@paceline.task
def ship(line: Line):
    return line.sku


@paceline.task(name="ship-later")
def ship_later(line: "Line"):
    return line.sku


@pytest.mark.slow
@pytest.mark.timeout(600)  # With a cold cache, mypy reads every dependency.
def test_mypy_refuses_exactly_the_wrong_calls(tmp_path):
    (tmp_path / "typed.py").write_text(TYPED)
    command = [sys.executable, "-m", "mypy", "--output=json", str(tmp_path / "typed.py")]
    root = Path(paceline.__file__).parents[1]
    done = subprocess.run(command, capture_output=True, cwd=root)
    found = [json.loads(line) for line in done.stdout.splitlines() if line]
    wrong = {n for n, line in enumerate(TYPED.splitlines(), 1) if line.endswith("# wrong")}
    assert {each["line"] for each in found if each["severity"] == "error"} == wrong, done


def test_a_task_submits_to_its_own_target(project):
    project.write("own_tasks.py", "import paceline\n@paceline.task(name='b')\ndef a(n): ...")
    project.configure('tasks = ["own_tasks"]')
    code = "from own_tasks import a; a.submit({'n': 1}, key='acme', id='x')"
    subprocess.run([sys.executable, "-c", code], cwd=project.folder, check=True)
    [job] = json.loads(project.run("jobs", "--json").stdout)
    assert (job["id"], job["target"], job["key"], job["input"]) == ("x", "b", "acme", {"n": 1})


def test_a_missing_or_needless_payload_is_refused():
    with pytest.raises(paceline.InputError, match="ship needs a payload"):
        ship.submit()
    with pytest.raises(paceline.InputError, match="takes no payload"):
        paceline.task(name="sweep")(lambda: None).submit({})


@pytest.mark.parametrize("function", [ship, ship_later])
def test_a_task_gets_the_record_that_it_asks_for(function):
    [task] = find_tasks([function])
    assert task.function({"sku": "A1"}) == function(Line("A1")) == "A1"
    with pytest.raises(paceline.PermanentFailure, match="no Line"):
        task.function({"sku": 1})


def test_every_public_name_is_there_at_run_time():
    assert all(getattr(paceline, name) for name in paceline.__all__)
    assert {"Job", "State", "Status", "AsyncClient"} <= set(paceline.__all__) <= set(dir(paceline))
    assert paceline.__version__ == metadata.version("paceline")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"timezone": "UTC"}, "task nightly.timezone: unknown key; write schedule="),
        ({"queue": "mail"}, "did you mean group"),
        ({"max_retries": 3}, "did you mean attempts"),
        ({"schedule": 30.0}, 'task nightly.schedule: .* such as "5 minutes"'),
    ],
)
def test_an_option_from_celery_gets_its_counterpart(options, words):
    @paceline.task(**options)
    def nightly(): ...

    with pytest.raises(paceline.ConfigError, match=words):
        parse_config({}, tasks=find_tasks([nightly]))
