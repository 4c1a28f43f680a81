"""The link that `paceline up` prints may end up in a log, so it must not be a lasting login."""

import re

import requests

from paceline.base.access import dashboard_key, derive
from paceline.store import tokens
from paceline.store.transaction import Transaction
from tests.support.project import TOKEN
from tests.support.waiting import wait_until


def sign_in(service, key):
    return service.call("POST", "/signin", None, data={"token": key}).status_code


def test_a_link_signs_in_once_and_opens_nothing_else(any_service):
    key = any_service.db.write(tokens.create_link_key)
    assert any_service.get("/api/status", key).status_code == 401
    browser = any_service.browser(f"http://127.0.0.1:8080/signin#{key}")
    assert sign_in(any_service, key) == 401
    assert browser.get("/jobs").status_code == 200


def test_a_link_expires(service, monkeypatch):
    early, late = (service.db.write(tokens.create_link_key) for _ in range(2))
    now = service.db.read(lambda tx: tx.now)
    for key, share, status in ((early, 0.5, 303), (late, 1.01, 401)):
        monkeypatch.setattr(Transaction, "now", now + share * tokens.LINK_LASTS_S)
        assert sign_in(service, key) == status


def test_a_link_in_the_logs_of_the_first_release_opens_nothing(service):
    assert sign_in(service, derive(TOKEN, "dashboard")) == 401


def test_up_prints_a_link_that_works_once(project):
    up = project.up()
    page, key = wait_until(lambda: re.search(r"Dashboard: (\S+)#(\S+)\n", up.output())).groups()
    assert [requests.post(page, {"token": key}).status_code for _ in range(2)] == [200, 401]
    assert TOKEN not in up.output() and dashboard_key(TOKEN) not in up.output()
