"""Pages of jobs are bounded in bytes, and their readers still see every job."""

import json

import pytest

from paceline import InputError
from paceline.jobs import payloads
from paceline.jobs.records import JobFilter
from paceline.operations import jobs
from paceline.store.jobs.paging import PAGE_BYTES

TWO_TARGETS = '[targets.other]\nurl = "http://127.0.0.1/"\n'


def test_a_page_fits_app_engines_limit_even_when_every_byte_is_escaped(store):
    store.submit(*"abcdefgh")
    store.drain(respond=lambda claim: (200, {}, b"\x01" * (PAGE_BYTES // 3)))
    page = jobs.list_jobs(store.backend, JobFilter())
    assert [job.id for job in page] == ["h", "g"]
    assert PAGE_BYTES < len(payloads.encode(page)) < 32_000_000


def test_the_client_and_the_command_follow_short_pages(project):
    project.configure('[targets.api]\nurl = "http://127.0.0.1/"\n' + TWO_TARGETS)
    client = project.client()
    for id, size in zip("abcd", (10, PAGE_BYTES + 1, 10, PAGE_BYTES - 100), strict=True):
        client.submit("api", "x" * size, id=id)
    assert [job.id for job in client.jobs()] == list("dcba")
    listed = json.loads(project.run("jobs", "--json", "--limit", "3").stdout)
    assert [job["id"] for job in listed] == list("dcb")

    client.submit("other", "x" * PAGE_BYTES, id="a")
    for look in (lambda: client.show("a"), lambda: client.job("a").result(0)):
        with pytest.raises(InputError, match="api, other each have a job"):
            look()
