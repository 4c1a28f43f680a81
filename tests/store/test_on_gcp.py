"""What the store does for Cloud SQL's socket, its connection limit and App Engine's responses."""

import json
import select
import socket
import socketserver
import tempfile
import threading
from contextlib import closing, suppress

import pytest
from sqlalchemy import make_url, text

from paceline.base.errors import Unavailable
from paceline.jobs import payloads
from paceline.jobs.records import JobFilter
from paceline.operations import jobs
from paceline.store import database, silence
from paceline.store.database import Database
from paceline.store.jobs import paging
from paceline.store.jobs.callbacks import create_callbacks

LIMIT = 320_000
"""App Engine's 32 MB, and below the budgets, at a hundredth."""


@pytest.fixture
def limited(store, monkeypatch):
    monkeypatch.setattr(paging, "PAGE_BYTES", paging.PAGE_BYTES // 100)
    monkeypatch.setattr(paging, "LONE_JOB_BYTES", paging.LONE_JOB_BYTES // 100)
    store.db.limits_responses = True
    return store


def sent(value):
    body = payloads.encode(value)
    assert len(body) < LIMIT
    return json.loads(body)


@pytest.mark.parametrize(
    ("reply", "whole"),
    [(b'"%s"' % (b"x" * 200_000), True), (b"x" * 400_000, False), (b"\0" * 100_000, False)],
    ids=["fits", "too large", "too large once escaped"],
)
def test_a_large_job_blocks_no_list(limited, reply, whole):
    for name, body in (("old", b"1"), ("large", reply), ("new", b"2")):
        limited.submit(name)
        limited.drain(respond=lambda claim, body=body: (200, {}, body))

    def page(before):
        sent(found := jobs.list_jobs(limited.backend, JobFilter(), 100, before))
        return found

    new, large, old = map(sent, jobs.each_job(page, None))
    assert (new["response"], old["response"], old["truncated"]) == (2, 1, False)
    assert (large["input"], large["truncated"]) == ({"id": "large"}, not whole)
    assert (len(large["response"]) == 200_000) is whole
    assert sent(jobs.show_job(limited.backend, "large"))["job"] == large


def test_a_long_history_keeps_every_call(limited):
    limited.submit("a")
    for body in [b"x" * 90_000] * 4 + [b"short"]:
        limited.drain(respond=lambda claim, body=body: (400, {}, body))
        jobs.replay(limited.backend, JobFilter(ids=("a",)))
    calls = sent(jobs.show_job(limited.backend, "a"))["calls"]
    shown = [(call["response"], call["truncated"]) for call in calls]
    assert shown == [("x" * paging.EXCERPT_BYTES, True)] * 4 + [("short", False)]


def test_large_examples_hide_no_cause(limited):
    for status in (400, 409, 410, 422):
        limited.submit(str(status))
        limited.drain(respond=lambda claim, status=status: (status, {}, b"x" * 90_000))
    causes = sent(jobs.list_causes(limited.backend, JobFilter()))
    assert sorted(cause["example"]["status"] for cause in causes) == [400, 409, 410, 422]


def test_a_callback_still_gets_the_whole_reply(limited):
    limited.configure('on_success = "hook"', '[targets.hook]\nurl = "http://127.0.0.1/"')
    limited.submit("a")
    limited.drain(respond=lambda claim: (200, {}, b"x" * 400_000))
    limited.db.write(create_callbacks, limited.config, limited.scope)
    [claim] = limited.claim("hook")
    assert json.loads(claim.payload)["response"] == "x" * 400_000


def backend_pid(db):
    return db.read(lambda tx: tx.execute(text("SELECT pg_backend_pid()")).scalar_one())


def test_a_tasks_client_opens_no_connection_of_its_own(postgres, monkeypatch):
    monkeypatch.setattr(database, "_lent", {})
    with closing(Database(url := postgres.new_database())) as functions:
        functions.lend_connections()
        with closing(Database(url)) as tasks:
            used = backend_pid(tasks)
        assert backend_pid(functions) == used


def test_a_server_that_goes_silent_behind_a_unix_socket_is_given_up(postgres):
    url, muted = make_url(postgres.new_database()), threading.Event()

    class Proxy(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.create_connection((url.host, url.port)) as far:
                other = {far: self.request, self.request: far}
                while data := (end := select.select(list(other), [], [])[0][0]).recv(65536):
                    if not muted.is_set():
                        other[end].sendall(data)

    with (
        tempfile.TemporaryDirectory() as folder,  # A socket's path has to be short.
        socketserver.ThreadingUnixStreamServer(f"{folder}/.s.PGSQL.5432", Proxy) as proxy,
        closing(Database(f"postgresql://{url.username}@/{url.database}?host={folder}")) as db,
    ):
        threading.Thread(target=proxy.serve_forever, args=(0.02,), daemon=True).start()
        first = backend_pid(db)

        def unanswered(tx):
            if tx.execute(text("SELECT pg_backend_pid()")).scalar_one() != first:
                return  # A prompt failure is tried again, on a new connection.
            muted.set()
            token = silence.LONGEST_S.set(0.2)
            try:
                tx.execute(text("SELECT 1"))
            finally:
                silence.LONGEST_S.reset(token)
                muted.clear()

        try:
            with suppress(Unavailable):
                db.read(unanswered)
            assert backend_pid(db) != first
        finally:
            proxy.shutdown()
