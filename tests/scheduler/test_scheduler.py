import subprocess
import sys
import threading
from datetime import timedelta

import pytest

import paceline
from paceline.scheduler import program
from tests.support.waiting import wait_until


def test_copies_of_a_program_share_the_runs(tmp_path, database_url):
    dues = []

    def note():
        dues.append(paceline.current_job().due)

    copies = [paceline.Scheduler(folder=tmp_path, database_url=database_url) for _ in range(2)]
    for copy in copies:
        copy.add(note, "* * * * * *", overlap="allow", missed="all")
    with copies[0], copies[1]:
        wait_until(lambda: len(dues) >= 3)
    assert len(set(dues)) == len(dues)


def test_functions_come_and_go_while_it_runs_and_stop_waits_for_them(tmp_path):
    class Soon:
        def next_after(self, instant):
            return instant + timedelta(seconds=1)

    class Broken:
        calls = 0

        def next_after(self, instant):
            self.calls += 1
            return Soon().next_after(instant) if self.calls == 1 else 1 / 0

    seen, release = [], threading.Event()
    scheduler = paceline.Scheduler(folder=tmp_path)
    scheduler.add(seen.append, Broken(), name="broken")
    blocking = threading.Thread(target=scheduler.run)
    blocking.start()
    scheduler.add(
        lambda payload: (seen.append(payload), release.wait()), Soon(), name="slow", payload=7
    )
    wait_until(lambda: seen)
    assert "raised ZeroDivisionError" in scheduler.schedules.get("broken").cause
    with pytest.raises(paceline.ConfigError, match="needs a name"):
        scheduler.add(lambda: None, "@daily")
    scheduler.remove("slow")
    threading.Timer(0.2, release.set).start()
    assert scheduler.stop()
    blocking.join()
    assert seen == [7]
    assert scheduler.schedules.history("slow")[-1].state == "succeeded"


def test_commands_know_that_a_scheduler_is_running(project):
    release = threading.Event()
    scheduler = paceline.Scheduler(folder=project.folder)
    scheduler.add(lambda: release.wait(), "@yearly", name="slow")
    scheduler.add(lambda: "swept", "@yearly", name="sweep")
    with scheduler:
        scheduler.schedules.run("slow")
        assert project.run("schedule", "run", "sweep").stdout == "swept\n"
        printed = project.run("status").stdout
        release.set()
    assert "1 running" in printed and "Nothing is running" not in printed
    assert "start its program" in project.run("schedule", "run", "sweep", expect=1).stderr


def test_an_addition_reads_only_itself_and_a_refused_one_changes_nothing(tmp_path, monkeypatch):
    read, task_target = [], program.task_target
    monkeypatch.setattr(program, "task_target", lambda task: read.append(task) or task_target(task))
    scheduler = paceline.Scheduler(folder=tmp_path)
    for name, needs in (("a", ["b"]), ("b", ["c"]), ("c", [])):
        scheduler.add(lambda: None, "@yearly", name=name, depends_on=needs)
    assert len(read) == 3
    with pytest.raises(paceline.ConfigError, match="circle"):
        scheduler.add("c", "@daily", depends_on=["a"])
    with scheduler:
        assert scheduler.schedules.get("c").settings["cron"] == "@yearly"


FORGETS_TO_STOP = """
import threading, time, paceline
began = threading.Event()
def work():
    began.set()
    time.sleep(0.3)
    print("finished")
scheduler = paceline.Scheduler()
scheduler.add(work, "* * * * * *")
scheduler.start()
began.wait()
"""


def test_a_program_that_ends_lets_its_running_job_finish(tmp_path):
    said = subprocess.check_output([sys.executable, "-c", FORGETS_TO_STOP], cwd=tmp_path, text=True)
    assert "finished" in said
    with paceline.Client(folder=tmp_path) as client:
        assert client.status().counts.succeeded
