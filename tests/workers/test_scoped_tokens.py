"""Every route, asked in several ways for the work of a group that the token is not for."""

import msgspec
import pytest
from msgspec import Raw
from msgspec.structs import replace
from sqlalchemy import select

from cron_service.app import create_app
from paceline.base.access import Access, Role
from paceline.base.errors import Forbidden
from paceline.config.settings import Settings
from paceline.jobs.runs import RunPlan
from paceline.jobs.submission import Submission
from paceline.operations import runs, schedules, tokens, workers
from paceline.operations.index import all_operations
from paceline.pipeline.services import Services
from paceline.replies import Outcome
from paceline.store.schema import metadata
from paceline.store.schema.fetches import fetches

THEIRS = ("billing", "invoice", "their-", "confidential")
NOT_THEIRS = ("tokens", "schedule_file")
OTHER_MEANINGS = {
    "take_permits": {"renew": ["permit"], "reports": [{"token": "permit"}]},
    "find_quotas": {"host": "127.0.0.1"},
    "register_worker": {"tasks": {"invoice": {}}},
    "estimate": {"jobs": 5},
    "set_budget": {"limit": 1},
}


def their_world(service):
    """Gives the group billing something of every kind, and returns each field's way to it."""
    service.register("their-lost-worker")
    service.now += 20
    service.register("their-worker", scheduled=["invoice"])
    service.submit("their-dead", "their-running", "their-waiting", payload='"confidential"')
    service.run_one(Outcome.FAIL, "their-worker")
    (claim,) = service.work("their-worker", slots=1).claims
    plan = RunPlan(
        target="invoice", source="confidential", content_digest="c", shape_digest="s", total=2
    )
    run = runs.open_run(service.backend, plan).id
    runs.record_rows(
        service.backend, run, 0, [Submission("invoice", Raw('"confidential"'), "their-row")]
    )
    hourly = {"cron": "@hourly", "target": "invoice", "payload": "confidential"}
    schedules.add_schedule(service.backend, "their-schedule", hourly)
    service.db.write(lambda tx: tx.insert_missing(fetches, [{"job": claim.job}]))
    service.look()
    service.register("our-worker", ["letter"], group="mail")
    service.now += 1
    job = {"target": "invoice", "payload": 1, "id": "new"}
    return msgspec.to_builtins(plan) | {
        "source": "file",
        "id": "their-running",
        "ids": ["their-dead", "their-running", "their-waiting"],
        "targets": ["invoice"],
        "lane": "invoice",
        "key": "",
        "lanes": ["invoice"],
        "quota": "invoice",
        "caller": "ours",
        "wants": [{}],
        "run": run,
        "root": claim.job,
        "payload": 1,
        "text": "their",
        "jobs": [job],
        "rows": [job],
        "start": 1,
        "digests": ["d", "d", "d"],
        "all": True,
        "limits": ["1/day"],
        "name": "their-schedule",
        "settings": {"cron": "@daily", "target": "invoice"},
        "when": "@daily",
        "role": "admin",
        "group": "billing",
        "worker": "their-worker",
        "slots": 4,
        "tasks": ["invoice"],
        "reports": msgspec.to_builtins([service.report(claim)]),
        "requests": [
            {"lane": "invoice", "slots": 4, "reports": msgspec.to_builtins([service.report(claim)])}
        ],
        "renew": [[claim.job, claim.token]],
    }


def requests_for(operation, values):
    fields = msgspec.structs.fields(operation.request_type)
    numbers = {field.name: 1 for field in fields if field.required and field.type in (int, float)}
    values = numbers | values | OTHER_MEANINGS.get(operation.name, {})
    # A KeyError here means that a new route names something in a new way: add it above.
    least = {field.name: values[field.name] for field in fields if field.required}
    most = least | {field.name: values[field.name] for field in fields if field.name in values}
    yield from (least | {name: value} for name, value in most.items() if name not in least)
    yield from (least, most)
    if "worker" in most and "tasks" in most:
        yield most | {"group": "mail"}


def everything(tx):
    tables = (table for table in metadata.sorted_tables if table.name not in NOT_THEIRS)
    return {table.name: sorted(map(repr, tx.execute(select(table)))) for table in tables}


@pytest.mark.parametrize("role", [Role.SUBMITTER, Role.ADMIN])
def test_no_route_shows_or_changes_another_groups_work(service, database_url, tmp_path, role):
    values = their_world(service)
    token = tokens.create_token(service.backend, "ours", Access(role, groups=("mail",)))
    services = Services(Settings(folder=tmp_path, database_url=database_url))
    client = create_app(services).test_client()
    before = service.db.read(everything)
    for operation in all_operations():
        for request in requests_for(operation, values):
            response = client.open(
                operation.path,
                method=operation.method,
                headers={"Authorization": f"Bearer {token}"},
                **{"json" if operation.method == "POST" else "query_string": request},
            )
            context = f"{operation.name} {request} {response.text}"
            assert response.status_code in (200, 400, 403, 404), context
            assert "cannot be read" not in response.text, context
            # A refusal may repeat what was asked, and names the group that has a task's name.
            secrets = THEIRS if response.status_code == 200 else THEIRS[-1:]
            assert not [word for word in secrets if word in response.text], context
        assert service.db.read(everything) == before, operation.name
    assert len(tokens.list_tokens(service.backend)) == 1
    ours = client.get("/api/groups", headers={"Authorization": f"Bearer {token}"}).json
    assert [group["name"] for group in ours] == ["mail"]
    services.db.close()


def test_leave_to_submit_anywhere_is_no_leave_to_work(service):
    anywhere = replace(service.backend, access=Access(Role.SUBMITTER))
    with pytest.raises(Forbidden, match="--group"):
        workers.work(anywhere, "billing", "a", ("invoice",), "invoice", slots=1)
