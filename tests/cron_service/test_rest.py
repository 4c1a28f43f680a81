import json
from concurrent.futures import ThreadPoolExecutor

import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from prometheus_client.parser import text_string_to_metric_families
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi import checks

from cron_service.site import MAX_REQUEST_BYTES
from paceline.operations.index import all_operations
from paceline.store.jobs import dispatch
from paceline.store.transaction import Transaction
from tests.support.project import TOKEN

CHECKS = [
    not_a_server_error,
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_schema_conformance,
]


@pytest.mark.slow
def test_the_api_keeps_to_its_openapi_document(service):
    service.submit("mine", "dead")
    service.answer("mine", 422)
    headers = {"Authorization": f"Bearer {TOKEN}"}
    schema = schemathesis.openapi.from_wsgi("/api/openapi.json", service.app, headers=headers)
    schema.validate()
    operations = [found.ok() for found in schema.get_all_operations()]
    assert len(operations) == len(all_operations())
    for operation in operations:

        @settings(max_examples=8, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
        @given(operation.as_strategy())
        def check(case):
            case.call_and_validate(headers=headers, checks=CHECKS)

        check()


def test_awkward_values_in_any_field_get_an_answer_in_json(any_service):
    any_service.submit("mine", "a")
    any_service.post("/api/schedules", name="a", settings={"every": "day", "target": "mine"})
    usual = {"target": "mine", "payload": {}, "lane": "mine", "id": "a", "name": "a", "run": "a"}
    usual |= {"limits": None, "role": "viewer", "group": "a", "worker": "a", "when": "day"}
    usual |= {"settings": {}, "tasks": [], "slots": 1}
    for operation in all_operations():
        fields = operation.request_type.__struct_fields__
        base = {name: usual[name] for name in fields if name in usual}
        for name in fields:
            for value in ("a\0b", ["a\0b"], "mine/\0", "\ud800", 10**30, 2**63 - 1, -1, 1e308):
                arguments = base | {name: value}
                if operation.method == "POST":
                    reply = any_service.call("POST", operation.path, data=json.dumps(arguments))
                elif value == "\ud800":
                    reply = any_service.get(f"{operation.path}?{name}=%ED%A0%80")
                else:
                    reply = any_service.get(operation.path, **arguments)
                assert reply.status_code < 500 and reply.is_json, (operation.name, name, value)


@pytest.mark.parametrize(
    ("payload", "status", "words"),
    [
        ("[" * 101 + "]" * 101, 400, "nested more than 100"),
        ("[" * 200_000, 400, "nested more than 100"),
        (f'"{"x" * 5_000_000}"', 400, "the most is 5,000,000"),
        (" " * MAX_REQUEST_BYTES, 413, "the most is 30,000,000"),
        ("{", 400, "cannot be read"),
    ],
    ids=["deep", "bottomless", "large payload", "large request", "broken"],
)
def test_a_request_past_a_limit_is_refused(service, payload, status, words):
    reply = service.call("POST", "/api/job", data=f'{{"target": "mine", "payload": {payload}}}')
    assert (reply.status_code, words in reply.json["error"]) == (status, True)


def test_unknown_routes_and_methods_answer_in_json(service):
    assert service.get("/api/nothing").json["error"]
    reply = service.call("DELETE", "/api/jobs")
    assert reply.status_code == 405 and reply.json["error"] and "POST" in reply.headers["Allow"]


def test_acting_on_everything_has_to_be_asked_for(service):
    service.submit("mine", "a")
    for path in ("/api/jobs/cancel", "/api/jobs/replay"):
        for body in ({}, {"state": "waiting"}, {"id": "a"}):
            assert service.post(path, **body).status_code == 400
    assert service.post("/api/jobs/cancel", ids=[]).json == 0
    assert service.post("/api/jobs/cancel?lane=theirs", all=True).status_code == 400
    assert service.post("/api/jobs/cancel", all=True).json == 1


def test_single_jobs_that_arrive_together_each_get_their_own_answer(any_service):
    any_service.submit("mine", "taken", {"first": 1})

    def submit(number):
        job_id = "taken" if number % 10 == 0 else str(number)
        return any_service.post("/api/job", target="mine", id=job_id, payload=number).status_code

    with ThreadPoolExecutor(8) as pool:
        statuses = list(pool.map(submit, range(60)))
    assert statuses == [400 if number % 10 == 0 else 200 for number in range(60)]
    assert any_service.get("/api/status").json["counts"]["waiting"] == 55


def test_health_follows_the_dispatcher(service, monkeypatch):
    assert service.get("/health", None).status_code == 503
    beat_at = service.db.write(lambda tx: dispatch.beat(tx) or tx.now)
    for later_s, status in ((6, 200), (60, 503)):
        monkeypatch.setattr(Transaction, "now", beat_at + later_s)
        assert service.get("/health", None).status_code == status


def test_metrics_do_not_grow_with_keys(service):
    def samples():
        families = text_string_to_metric_families(service.get("/metrics").text)
        return {(s.name, *s.labels.values()): s.value for f in families for s in f.samples}

    before = samples()
    for key in "abc":
        service.submit("mine", key, key=key)
    assert samples().keys() == before.keys()
    assert samples()["paceline_jobs", "waiting", "mine"] == 3


def test_an_unknown_argument_is_answered_with_the_known_ones(service):
    reply = service.get("/api/jobs", target="mine")
    assert reply.status_code == 400
    assert "targets" in reply.json["error"].partition("; it takes ")[2]
