"""The local service under idle connections, oversized requests, few files and SIGTERM."""

import http.client
import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, closing

import pytest
import requests

from paceline.local.http_server import HttpServer
from paceline.local.part import bind
from tests.support.project import TOKEN
from tests.support.waiting import wait_until

HEAD = f"POST /api/job HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {TOKEN}\r\n"


@pytest.fixture
def port(service):
    service.app.add_url_rule("/nothing", "nothing", lambda: ("", 204))
    with bind(0) as bound:
        server = HttpServer(service.app, bound)
        yield bound.getsockname()[1]
        server.finish(5)
        server.task_dispatcher.shutdown()
        server.trigger.pull_trigger(lambda: server.asyncore.close_all(server._map))
        wait_until(lambda: not server._map)


def connect(port, text=""):
    connection = socket.create_connection(("127.0.0.1", port), timeout=30)
    connection.sendall(text.encode())
    return connection


def answer(connection):
    with closing(http.client.HTTPResponse(connection)) as response:
        response.begin()
        return response.status, json.loads(response.read())


def test_a_reply_with_no_body_ends_the_connection_only_if_asked_to(port):
    request = "GET /nothing HTTP/1.1\r\nHost: localhost\r\n"
    with connect(port, f"{request}\r\n{request}Connection: close\r\n\r\n") as connection:
        replies = b"".join(iter(lambda: connection.recv(4096), b""))
    assert replies.count(b"HTTP/1.1 204") == 2


@pytest.mark.parametrize("more", ["", "Expect: 100-continue\r\n"])
def test_too_large_a_request_is_refused_before_its_body(port, more):
    with connect(port, f"{HEAD}{more}Content-Length: 300000000\r\n\r\n") as connection:
        status, body = answer(connection)
        assert connection.recv(1) == b""
    assert (status, body["error"]) == (
        413,
        "the request is too large; the most is 30,000,000 bytes",
    )


def test_a_caller_that_sends_it_all_the_same_still_gets_the_reason(port):
    url, headers = f"http://127.0.0.1:{port}/api/job", {"Authorization": f"Bearer {TOKEN}"}
    for body in (b" " * 60_000_000, (b" " * 1_000_000 for _ in range(60))):
        assert "too large" in requests.post(url, body, headers=headers).json()["error"]


@pytest.mark.parametrize("sent", ["", "GET /hea"])
def test_idle_connections_make_room_for_a_request(port, sent):
    with ExitStack() as idle:
        for _ in range(1100):
            idle.enter_context(connect(port, sent))
        assert "status" in requests.get(f"http://127.0.0.1:{port}/health", timeout=30).json()


@pytest.mark.parametrize("send_signal", [os.kill, os.killpg])
def test_sigterm_lets_a_request_finish(project, api, send_signal):
    project.configure(f'[targets.api]\nurl = "{api.url}"')
    up = project.up()
    wait_until(lambda: "Targets:" in up.output() and requests.get(f"{project.url}/health").ok)
    port = int(project.url.rpartition(":")[2])
    body = json.dumps({"target": "api", "id": "late", "payload": {}})
    head = f"{HEAD}Expect: 100-continue\r\nContent-Length: {len(body)}\r\n\r\n"
    with connect(port) as idle, connect(port, head) as busy:
        assert b"100 Continue" in busy.recv(100)
        send_signal(up.pid, signal.SIGTERM)
        assert idle.recv(1) == b""  # So the service has begun to stop.
        busy.sendall(body.encode())
        assert answer(busy)[0] == 200
    assert up.wait(60) == 0
    assert [job.id for job in project.client().jobs()] == ["late"]


@pytest.mark.parametrize(("hard", "expected"), [(256, "256 32"), (4096, "4096 512")])
def test_the_limit_on_open_files_is_raised_and_caps_the_calls(tmp_path, hard, expected):
    program = f"""
import resource
resource.setrlimit(resource.RLIMIT_NOFILE, (256, {hard}))
from paceline.config.settings import Settings
from paceline.pipeline.function import Function
from paceline.pipeline.services import Services
slots = Function(Services(Settings.from_env())).runner.slots.size
print(resource.getrlimit(resource.RLIMIT_NOFILE)[0], slots)
"""
    printed = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)
    assert printed.strip() == expected
