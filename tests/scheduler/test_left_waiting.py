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
