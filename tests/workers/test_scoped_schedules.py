"""A scoped token can neither start another target's schedule nor read its history."""

import pytest
from msgspec.structs import replace

from paceline.base.access import Access, Role
from paceline.base.errors import Forbidden, InputError
from paceline.operations import schedules, workers
from paceline.replies import Outcome
from paceline.store.schedules.firing import Firer

TARGETS = """
[targets.crm]
url = "http://127.0.0.1/crm"
[targets.payroll]
url = "http://127.0.0.1/payroll"
"""


@pytest.fixture
def crm(service):
    service.deploy(TARGETS)
    return replace(service.backend, access=Access(Role.ADMIN, ("crm",)))


def add(backend, name, target, *depends_on):
    settings = {"cron": "@daily", "target": target, "depends_on": list(depends_on)}
    return schedules.add_schedule(backend, name, settings)


def test_it_cannot_start_a_foreign_dependency_however_far_away(service, crm):
    add(service.backend, "pay", "payroll")
    add(service.backend, "near", "crm", "pay")
    add(service.backend, "far", "crm", "near")
    add(crm, "own", "crm")
    for name in ("near", "far"):
        for start in (schedules.run_schedule, schedules.tick_schedule, schedules.resume_schedule):
            with pytest.raises(Forbidden, match="depends on"):
                start(crm, name)
        with pytest.raises(Forbidden, match="depends on"):
            add(crm, "new", "crm", name)
        with pytest.raises(Forbidden, match="depends on"):
            schedules.change_schedule(crm, "own", {"depends_on": [name]})
        assert schedules.schedule_history(service.backend, name) == []
    with pytest.raises(Forbidden, match="depends on"):
        schedules.change_schedule(crm, "far", {"cron": "* * * * *"})

    add(crm, "after-own", "crm", "own")
    assert schedules.run_schedule(crm, "after-own").state == "waiting"
    assert schedules.run_schedule(service.backend, "far").state == "waiting"


def test_it_cannot_take_the_name_of_a_removed_foreign_schedule(service, crm):
    for name, target in (("pay", "payroll"), ("sync", "crm")):
        add(service.backend, name, target)
        schedules.remove_schedule(service.backend, name)
    with pytest.raises(Forbidden, match="choose another"):
        add(crm, "pay", "crm")
    assert add(crm, "sync", "crm").state == "active"

    with pytest.raises(InputError, match="choose another"):
        service.register("a", scheduled={"pay": {"cron": "@daily", "target": "invoice"}})


@pytest.mark.parametrize("removed_first", [False, True])
def test_it_sees_no_history_from_when_a_name_had_another_target(service, crm, removed_first):
    add(service.backend, "nightly", "payroll")
    states = [schedules.run_schedule(service.backend, "nightly").state for _ in range(2)]
    assert states == ["running", "skipped"]
    if removed_first:
        schedules.remove_schedule(service.backend, "nightly")
        add(service.backend, "nightly", "crm")
    else:
        schedules.change_schedule(service.backend, "nightly", {"target": "crm"})

    assert schedules.schedule_history(crm, "nightly") == []
    assert [one.previous for one in schedules.list_schedules(crm)] == [None]
    assert schedules.show_schedule(crm, "nightly").previous is None
    schedules.run_schedule(crm, "nightly")
    assert [run.number for run in schedules.schedule_history(crm, "nightly")] == [3]
    assert len(schedules.schedule_history(service.backend, "nightly")) == 3


def test_it_is_not_told_why_a_dependency_failed(service, crm):
    service.register("a")
    add(service.backend, "bill", "invoice")
    add(service.backend, "sync", "crm", "bill")
    schedules.run_schedule(service.backend, "sync")
    advance = Firer(service.config).advance
    service.db.write(advance, ["bill"])
    service.run_one(Outcome.FAIL, cause="confidential")
    for name in ("bill", "sync"):
        service.db.write(advance, [name])
    service.look(alive=["a"])

    for backend in (service.backend, crm):
        for answer in (
            schedules.list_schedules(backend),
            schedules.show_schedule(backend, "sync"),
            schedules.schedule_history(backend, "sync"),
            workers.list_alerts(backend),
        ):
            assert "its dependency bill failed" in repr(answer)
            assert ("confidential" in repr(answer)) == (backend is service.backend)


def test_a_group_cannot_reach_outside_through_a_schedule_in_the_file(service):
    service.deploy(f"""{TARGETS}
[targets.invoice]
group = "billing"
[schedules]
pay = {{ cron = "@daily", target = "payroll" }}
near = {{ cron = "@daily", target = "invoice", depends_on = ["pay"] }}
far = {{ cron = "@daily", target = "invoice", depends_on = ["near"] }}
alone = {{ cron = "@daily", target = "invoice" }}
""")
    table = {"cron": "@daily", "target": "invoice"}
    with pytest.raises(InputError, match="runs only its own tasks"):
        service.register("a", scheduled={"ours": table | {"depends_on": ["far"]}})
    service.register("a", scheduled={"ours": table | {"depends_on": ["alone"]}})
    assert "ours" in service.schedules
