"""Runs the README's examples against an API on loopback."""

import csv
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

README = (Path(__file__).parents[2] / "README.md").read_text()


@pytest.fixture
def example(api):
    """The code blocks under a heading, by language."""

    def blocks(heading):
        section = README.split(f"\n## {heading}\n")[1].split("\n## ")[0]
        section = section.replace("https://api.example.com", api.url)
        section = section.replace("api.example.com", api.url.removeprefix("http://"))
        return dict(re.findall(r"^```(\w+)\n(.*?)^```", section, re.DOTALL | re.MULTILINE))

    return blocks


def shell(project, command):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    env = os.environ | {"PATH": path, "API_TOKEN": "the-api-token"}
    done = subprocess.run(
        ["bash", "-ec", command], cwd=project.folder, env=env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_send_a_file(project, api, example):
    api.respond = lambda call: (201, {"id": call.json["name"].lower()})
    project.write("users.csv", "name\nAda\nGrace\n")
    shell(project, example("Send a file")["sh"])
    rows = csv.DictReader((project.folder / "out.csv").read_text("utf-8-sig").splitlines())
    assert [(row["name"], row["new_id"]) for row in rows] == [("Ada", "ada"), ("Grace", "grace")]
    assert {call.headers["Authorization"] for call in api.calls} == {"Bearer the-api-token"}


def test_fetch_every_page(project, api, example):
    pages = {
        "/users": {"results": [{"id": 1}, {"id": 2}], "next": f"{api.url}/users?page=2"},
        "/users?page=2": {"results": [{"id": 3}], "next": None},
    }
    api.respond = lambda call: (200, pages[call.path])
    shell(project, example("Fetch every page")["sh"])
    assert project.read_jsonl("users.jsonl") == [{"id": 1}, {"id": 2}, {"id": 3}]


def test_pace_code_that_you_already_have(project, api, example):
    api.respond = lambda call: (429, {}, {"Retry-After": 0}) if len(api.calls) == 1 else (200, {})
    project.write("my_script.py", f"import requests\nprint(requests.get('{api.url}').status_code)")
    assert shell(project, example("Pace code that you already have")["sh"]) == "200\n"
    assert [call.status for call in api.calls] == [429, 200]


def test_use_it_in_an_application(project, api, example):
    blocks = example("Use it in an application")
    api.respond = lambda call: (201, {"id": 7})
    project.configure(blocks["toml"])
    project.write("app.py", blocks["python"])
    project.env["API_TOKEN"] = "the-api-token"
    assert blocks["sh"].split("#")[0].split() == ["paceline", "up"]
    project.up()
    assert shell(project, "python app.py") == "{'id': 7}\n"
    assert [call.path for call in api.calls] == ["/teams/ops/users"]
