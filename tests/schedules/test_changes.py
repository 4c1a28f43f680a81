from concurrent.futures import ThreadPoolExecutor

import pytest
from msgspec.structs import replace

from paceline import ConfigError, InputError, NotFound, every
from paceline.base.access import Access, Role
from paceline.base.errors import Forbidden
from paceline.client.schedules import Schedules
from paceline.operations.schedules import tick_schedule
from paceline.store.database import Database
from paceline.store.schedules import definitions
from paceline.store.schedules.firing import Firer
from tests.support.clockwork import START

HOURLY = '[schedules.job]\ncron = "@every 1h"\n'


def test_many_processes_define_and_fire_each_schedule_once(any_clock, database_url):
    tables = "".join(f'[schedules.s{n}]\nevery = "minute"\noverlap = "allow"\n' for n in range(20))
    any_clock.deploy("")
    defined, firer = any_clock.parse(tables), Firer(any_clock.config)
    others = [Database(database_url, lambda: any_clock.now) for _ in range(6)]
    with ThreadPoolExecutor(len(others)) as pool:
        list(pool.map(lambda db: db.write(definitions.sync, "group:a", defined), others))
        any_clock.now += 60
        list(pool.map(lambda db: db.write(firer.fire_due), others * 2))
    for db in others:
        db.close()
    assert any_clock.counts.waiting == 20
    assert all(len(any_clock.history(view.name)) == 1 for view in any_clock.schedules.list())


def test_a_deploy_keeps_the_next_run_a_pause_and_history(any_clock):
    any_clock.deploy(HOURLY)
    any_clock.schedules.run("job")
    any_clock.run_for(100)
    any_clock.deploy(f"{HOURLY}payload = 2")
    assert any_clock.schedules.get("job").next_at == START + 3600
    any_clock.schedules.pause("job")
    any_clock.deploy(f"{HOURLY}payload = 3")
    assert any_clock.schedules.get("job").state == "paused"
    any_clock.schedules.resume("job")
    any_clock.deploy("")
    any_clock.run_for(7200)
    assert any_clock.schedules.list() == []
    assert any_clock.story() == [(0, "succeeded")]


def test_two_owners_cannot_share_a_name(clock):
    clock.deploy(HOURLY)
    with pytest.raises(ConfigError, match=r"in paceline\.toml, so .* by the group billing"):
        clock.db.write(definitions.sync, "group:billing", clock.parse(HOURLY))


def test_in_a_rolling_deploy_the_file_that_stays_has_the_last_word(clock):
    clock.deploy("")
    old, new = clock.parse(HOURLY), clock.parse(HOURLY.replace("job", "newer"))

    def follow(defined, loaded_at):
        clock.db.write(
            definitions.follow_file, defined, definitions.file_digest(defined), loaded_at, True
        )
        return [view.name for view in clock.schedules.list()]

    assert follow(old, 1) == ["job"]
    assert follow(new, 2) == follow(old, 1) == ["newer"]
    assert follow(old, 3) == ["job"]  # An old instance that started late.
    clock.now += definitions.FILE_SEEN_S + 1
    assert follow(new, 2) == ["newer"]
    assert clock.schedules.get("newer").next_at == START + 3600


def test_add_change_and_remove_at_run_time(any_clock):
    any_clock.deploy(HOURLY)
    client = any_clock.schedules
    client.add("extra", every("10 seconds"), payload={"n": 1})
    client.add("extra", every("10 seconds"), payload={"n": 1})
    any_clock.deploy(HOURLY)
    any_clock.run_for(11)
    view = client.change("extra", "*/15 * * * * *", payload={"n": 2})
    assert (view.next_at, view.previous.due, view.outcome) == (START + 15, START + 10, "succeeded")
    any_clock.run_for(5)
    client.remove("extra")
    any_clock.run_for(60)
    assert [claim.payload for claim, _ in any_clock.started] == [b'{"n":1}', b'{"n":2}']


def test_changes_that_are_refused(clock):
    clock.deploy(HOURLY)
    client = clock.schedules
    client.add("a", "@daily")
    client.add("b", "@daily", depends_on=["a"])
    for attempt, message in [
        (lambda: client.add("a", "@hourly"), "already a schedule"),
        (lambda: client.add("job", "@hourly"), "defined in paceline.toml"),
        (lambda: client.change("job", "@hourly"), "change it there"),
        (lambda: client.remove("job"), "remove it there"),
        (lambda: client.change("a", depends_on=["b"]), "circle"),
        (lambda: client.add("c", "@daily", depends_on=["nothing"]), "no schedule 'nothing'"),
        (lambda: client.add("c", "@daily", target="rm"), "no target 'rm'"),
        (lambda: client.add("c", "@daily", command=["rm"]), "unknown key"),
        (lambda: client.add("c", year_first="2020 * * * * *"), "never fire"),
        (lambda: client.pause("c"), "no schedule 'c'"),
    ]:
        with pytest.raises((ConfigError, InputError, NotFound), match=message):
            attempt()
    assert [view.name for view in client.list()] == ["a", "b", "job"]


def test_a_scoped_token_reaches_only_its_own_targets(clock):
    clock.deploy(f'{HOURLY}target = "api"\n[targets.mine]\nurl = "http://127.0.0.1/"')
    client = Schedules(replace(clock.backend, access=Access(Role.ADMIN, ("mine",))))
    client.add("own", "@daily", target="mine")
    assert [view.name for view in client.list()] == ["own"]
    for attempt in (client.get, client.history, client.pause, client.run, client.remove):
        with pytest.raises(NotFound):
            attempt("job")
    with pytest.raises(NotFound):
        client.change("own", depends_on=["job"])
    with pytest.raises(Forbidden):
        client.change("own", target="api")


def test_crontab_lines_and_a_dispatcher_share_one_firing(clock):
    clock.now += 1
    clock.deploy('[schedules.job]\nevery = "5 minutes"')
    assert tick_schedule(clock.backend, "job").due == START
    assert tick_schedule(clock.backend, "job") is None
    clock.run_for(301)
    assert tick_schedule(clock.backend, "job") is None
    assert clock.dues == [0, 300]
