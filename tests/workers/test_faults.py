"""Workers whose connection goes silent, whose tasks hang, or that were frozen."""

import socket
import threading
import time
from contextlib import suppress
from random import Random
from socketserver import BaseRequestHandler, ThreadingTCPServer

import pytest
from click.testing import CliRunner

import paceline
from cron_service.app import create_app
from paceline.base.timings import LEASE_S, WORKER_LOST_AFTER_S
from paceline.cli import main
from paceline.config.settings import Settings
from paceline.operations import workers
from paceline.pipeline.services import Services
from paceline.store.jobs.leases import expire_leases
from paceline.workers.wake_ups import WakeUps
from tests.support.project import TOKEN
from tests.support.service import Service as WebService
from tests.support.waiting import wait_until

HANGS = """
import threading
import paceline

@paceline.task(group="billing", timeout=0.1, attempts=1)
def hang(number):
    with open("started", "a") as file:
        print(number, file=file)
    threading.Event().wait()
"""


class Proxy(ThreadingTCPServer):
    """Forwards to a port. `silence` makes the connections open so far swallow what they get."""

    daemon_threads = True

    def __init__(self, port):
        super().__init__(("127.0.0.1", 0), Forward)
        self.port, self.era = port, 0
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def silence(self):
        self.era += 1

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Forward(BaseRequestHandler):
    def handle(self):
        self.era = self.server.era
        with socket.create_connection(("127.0.0.1", self.server.port)) as service:
            threading.Thread(target=self.copy, args=(service, self.request), daemon=True).start()
            self.copy(self.request, service)

    def copy(self, source, sink):
        with suppress(OSError):
            while data := source.recv(65536):
                if self.era == self.server.era:
                    sink.sendall(data)


@pytest.mark.slow
def test_silent_connections_cost_a_worker_neither_its_jobs_nor_its_place(project):
    release, starts = threading.Event(), []

    @paceline.task(group="billing")
    def slow(number):
        starts.append(number)
        release.wait(100)

    up, client = project.up(), project.client()
    with (
        Proxy(int(project.url.rpartition(":")[2])) as proxy,
        paceline.Worker("billing", slow, folder=project.folder, url=proxy.url, token=TOKEN),
    ):
        jobs = [client.submit("slow", number, key=str(number % 2)) for number in range(4)]
        wait_until(lambda: len(starts) == 4)
        time.sleep(LEASE_S / 2)  # Until then, a new dispatcher lets no lease lapse.
        proxy.silence()
        time.sleep(WORKER_LOST_AFTER_S + 3)
        assert [client.show(job.id).job.state for job in jobs] == ["running"] * 4
        assert ": live" in project.run("workers").stdout
        release.set()
        assert not any(job.wait(60).uncertain for job in jobs)
    assert sorted(starts) == [0, 1, 2, 3]
    assert "leases.lapsed" not in up.output()


@pytest.mark.slow
def test_a_worker_claims_only_what_it_can_start_and_exits_when_that_is_nothing(project):
    project.write("app.py", HANGS)
    project.up()
    worker = project.start("worker", "--group", "billing", "--slots", 1, "app")
    wait_until(lambda: "runs: hang" in worker.output())
    client = project.client()
    client.submit_many("hang", range(5))
    assert worker.wait(90) == 1
    assert "hold all 2 threads" in worker.output()
    started = {int(line) for line in (project.folder / "started").read_text().split()}
    jobs = list(client.jobs())
    assert len(started) == 2
    assert {job.input for job in jobs if job.uncertain} == started
    assert [job.state for job in jobs if job.input not in started] == ["waiting"] * 3


def test_a_frozen_worker_that_wakes_and_renews_is_listed(
    service, database_url, tmp_path, monkeypatch
):
    service.register("frozen")
    service.submit("job")
    (claim,) = service.work("frozen", slots=1).claims
    service.now += LEASE_S + 1
    service.db.write(expire_leases, service.config, Random(1))
    assert service.work("frozen", renew=((claim.job, claim.token),)).stop == ()

    (group,) = workers.list_groups(service.backend)
    assert [job.id for job in group.workers[0].running] == ["job"]
    monkeypatch.chdir(tmp_path)
    listing = CliRunner().invoke(main, "workers", env={"PACELINE_DATABASE_URL": database_url})
    assert "invoice job: attempt 1\n" in listing.output
    services = Services(Settings(folder=tmp_path, database_url=database_url, token=TOKEN))
    browser = create_app(services).test_client()
    page = browser.post("/signin", data={"token": TOKEN, "back": "/workers"}, follow_redirects=True)
    assert "attempt 1</span>" in page.text
    services.db.close()


@pytest.mark.parametrize("noticed_by", ["heartbeat", "report"])
def test_a_worker_whose_token_is_revoked_stops_with_its_tasks(
    tmp_path, monkeypatch, caplog, noticed_by
):
    service, started, revoked, ended = WebService(tmp_path), *(threading.Event() for _ in range(3))
    monkeypatch.setattr(WakeUps, "follow", lambda *_: None)
    beat_s = 0.05 if noticed_by == "heartbeat" else 600
    monkeypatch.setattr("paceline.workers.worker.WORKER_HEARTBEAT_S", beat_s)

    @paceline.task(group="billing")
    def invoice(_):
        started.set()
        job = paceline.current_job()
        wait_until(lambda: job.stopped or (noticed_by == "report" and revoked.is_set()))
        ended.set()

    token = service.token("submitter", groups=("billing",))
    with (
        service.listening() as url,
        paceline.Worker("billing", invoice, folder=tmp_path, url=url, token=token) as worker,
    ):
        service.submit("invoice", "a")
        worker._run_lanes(["invoice"])
        assert started.wait(60)
        service.post("/api/tokens/revoke", name="submitter-billing")
        revoked.set()
        assert worker._closed.wait(60)
        with pytest.raises(paceline.Forbidden, match="may have been revoked"):
            worker.wait()
    assert ended.wait(60)
    assert service.get("/api/job", id="a").json["job"]["state"] == "running"
    assert "worker.refused" in caplog.text and "store.unavailable" not in caplog.text
    service.db.close()
