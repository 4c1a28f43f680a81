"""Each program runs in a process of its own, since forking pytest would copy other tests' state."""

import os
import subprocess
import sys

import pytest

PRELUDE = """
import ctypes, faulthandler, os, sys, threading, time, traceback
import paceline

def fork(work, *arguments, how=os.fork):
    if pid := how():
        return pid
    try:
        faulthandler.dump_traceback_later(60, exit=True)
        work(*arguments)
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)

def join(*pids):
    assert [os.waitpid(pid, 0)[1] for pid in pids] == [0] * len(pids)
"""

BUSY_PARENT = """
client = paceline.Client(url=sys.argv[1] or None)

def work(name, count=8):
    for number in range(count):
        payload = {"by": name, "n": number}
        assert client.submit("users", payload).result(60) == payload

done, rounds = threading.Event(), []
def keep_busy():
    while not done.is_set():
        work(f"parent-{len(rounds)}", 1)
        rounds.append(1)

client.submit("users", {"by": "nobody"})  # This starts loading gRPC in the background.
busy = threading.Thread(target=keep_busy, daemon=True)
busy.start()
children = [fork(work, f"child-{number}") for number in range(4)]
work("parent")
join(*children)
assert busy.is_alive()
done.set()
busy.join()
print(1 + 5 * 8 + len(rounds))
"""

PARENT_LEAVES = """
client = paceline.Client()
client.submit("users", "parent")
(child_began, began), (parent_left, left) = os.pipe(), os.pipe()

def work():
    client.submit("users", "child")
    os.write(began, b".")
    os.read(parent_left, 1)
    for number in range(20):
        client.submit("users", number)

for thread in threading.enumerate()[1:]:
    thread.join()
child = fork(work, how=os.fork if sys.argv[1] == "python" else ctypes.PyDLL(None).fork)
os.read(child_began, 1)
client.close()
os.write(left, b".")
join(child)
"""

FORKING_TASK = """
def wait_to_be_stopped(job_id):
    assert paceline.current_job().id == job_id
    client.cancel(job_id)
    while not paceline.current_job().stopped:
        time.sleep(0.01)

def task():
    join(fork(wait_to_be_stopped, paceline.current_job().id))
    stopped.set()

client, stopped, scheduler = paceline.Client(), threading.Event(), paceline.Scheduler()
scheduler.add(task, "0 0 1 1 *")
with scheduler:
    scheduler.schedules.run("task")
    assert stopped.wait(60)
"""

WORKERS = """
from paceline.operations.workers import list_groups

@paceline.task(group="app")
def whose():
    return os.getpid()

def live():
    members = (one for group in list_groups(client.backend) for one in group.workers)
    return {int(one.name.split(":")[1]) for one in members if one.state == "live"}

def work():
    with worker:
        os.read(parent_done, 1)

client, worker, (parent_done, done) = paceline.Client(), paceline.Worker("app", whose), os.pipe()
children = [fork(work) for _ in range(2)]
try:
    gives_up_at = time.monotonic() + 30
    while live() != set(children):
        assert time.monotonic() < gives_up_at, live()
        time.sleep(0.05)
    assert client.submit("whose", {}).result(30) in children
finally:
    os.write(done, b"..")
join(*children)
with worker:
    join(fork(worker.stop))
    assert client.submit("whose", {}).result(30) == os.getpid()
"""

SCHEDULERS = """
scheduler, ran = paceline.Scheduler(), threading.Event()

async def task():
    ran.set()

def fire():
    ran.clear()
    scheduler.schedules.run("task")
    assert ran.wait(60)

def work():
    assert scheduler.stop(), "the parent's scheduler is not this process's to stop"
    os.read(parent_stopped, 1)
    with scheduler:
        fire()

parent_stopped, stopped = os.pipe()
scheduler.add(task, "0 0 1 1 *", overlap="allow")
with scheduler:
    fire()
    child = fork(work)
os.write(stopped, b".")
join(child)
"""

LOGS_WHILE_A_FORK_WAITS = """
from paceline.base import forks
import concurrent.futures.thread, logging

def section():
    with forks.no_fork():
        entered.set()
        while not forks._sections.get().forking:
            time.sleep(0.01)
        with concurrent.futures.ThreadPoolExecutor() as pool:
            print(pool.submit(logging.getLogger, "logged").result().name, flush=True)

entered = threading.Event()
threading.Thread(target=section).start()
entered.wait()
join(fork(int))
"""

COMPUTES_DURING_A_FORK = """
from paceline.base.caching import cached_property

class Slow:
    @cached_property
    def value(self):
        if os.getpid() == parent:
            entered.set()
            time.sleep(100)
        return "computed"

parent, entered, slow = os.getpid(), threading.Event(), Slow()
threading.Thread(target=lambda: slow.value, daemon=True).start()
entered.wait()
join(fork(lambda: print(slow.value, flush=True)))
"""

CALLS_ON_BOTH_SIDES = """
from paceline.calls.credentials import secret_manager
from paceline.calls.http.connections import route_to

def work():
    route_to(sys.argv[1]).pool.request("GET", "/", timeout=30)
    secret_manager.read("token")

work()
join(fork(work))
"""


def run(project, program, *arguments):
    command = [sys.executable, "-c", PRELUDE + program, *arguments]
    env = os.environ | project.env
    done = subprocess.run(
        command, cwd=project.folder, env=env, capture_output=True, text=True, timeout=100
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_each_process_gets_its_own_replies(any_project, api):
    api.respond = lambda call: (200, call.json)
    any_project.configure(f'[targets.users]\nurl = "{api.url}"')
    any_project.up()
    submitted = sum(int(run(any_project, BUSY_PARENT, url)) for url in ("", any_project.url))
    assert any_project.client().status().counts.succeeded == len(api.calls) == submitted


@pytest.mark.parametrize("forked_by", ["python", "a server written in C"])
def test_a_childs_jobs_are_kept_when_its_parent_closes_the_client(any_project, forked_by):
    any_project.configure('[targets.users]\nurl = "http://127.0.0.1/"')
    run(any_project, PARENT_LEAVES, forked_by)
    assert any_project.client().status().counts.waiting == 22


def test_the_child_of_a_task_learns_that_its_job_is_cancelled(project):
    run(project, FORKING_TASK)


def test_a_worker_made_before_a_fork_is_a_worker_of_its_own_in_each_process(project):
    project.up()
    run(project, WORKERS)


def test_a_running_scheduler_is_stopped_in_a_child_and_can_start_there(any_project):
    run(any_project, SCHEDULERS)


def test_a_thread_that_a_fork_waits_for_can_still_log_and_use_a_pool(project):
    assert run(project, LOGS_WHILE_A_FORK_WAITS) == "logged\n"


def test_a_child_computes_what_another_thread_was_computing_at_the_fork(project):
    assert run(project, COMPUTES_DURING_A_FORK) == "computed\n"


def test_a_child_reads_no_reply_or_secret_from_its_parents_connections(project, api, vault):
    vault.values["token"] = "a-secret"
    run(project, CALLS_ON_BOTH_SIDES, api.url)
    for server in (api, vault):
        parents, childs = (call.handler.client_address for call in server.calls)
        assert parents != childs
