from contextlib import closing

import paceline
from paceline.config.settings import Settings
from paceline.store.database import Database
from paceline.store.schedules import presence
from tests.support.waiting import wait_until

TASKS = """
import paceline

@paceline.task
def fan_out(payload):
    with paceline.Client() as client:
        for n in range(3):
            client.submit("api", {"n": n})
"""


def test_a_run_says_what_its_task_left_waiting(project, api):
    project.write("tasks.py", TASKS)
    project.configure(
        f'tasks = ["tasks"]\n[targets.api]\nurl = "{api.url}/"\n'
        '[schedules.nightly]\nevery = "day"\ntarget = "fan_out"'
    )
    said = project.run("schedule", "run", "nightly").stderr
    assert "3 jobs are left waiting: 3 for api." in said
    assert "paceline up" in said
    assert not api.calls


def test_a_callback_counts_and_an_unrelated_backlog_does_not(project, api):
    project.configure(
        f'[targets.api]\nurl = "{api.url}/"\non_failure = "hook"\n'
        f'[targets.hook]\nurl = "{api.url}/hook"\n[targets.other]\nurl = "{api.url}/other"\n'
        '[schedules.nightly]\nevery = "day"\ntarget = "api"'
    )
    project.client().submit("other", {})
    assert "waiting" not in project.run("schedule", "run", "nightly").stderr
    api.respond = lambda call: (400, {})
    said = project.run("schedule", "run", "nightly", expect=1).stderr
    assert "1 job is left waiting: 1 for hook." in said


def test_a_run_stops_waiting_for_a_program_that_was_killed(project):
    with paceline.Scheduler(folder=project.folder) as scheduler:
        scheduler.add(lambda: None, "0 0 1 1 *", name="yearly")
        owner = scheduler.schedules.get("yearly").owner
    with closing(Database(Settings(folder=project.folder).store_url())) as db:
        db.write(presence.announce, owner, "killed")  # Its last heartbeat is still fresh.
        command = project.start("schedule", "run", "yearly")
        wait_until(lambda: project.client().schedules.history("yearly") or command.poll())
        db.write(presence.withdraw, owner, "killed")
    assert command.wait(60) == 1
    assert "program" in command.output()
