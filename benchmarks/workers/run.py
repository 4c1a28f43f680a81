"""Three workers under kill -9, SIGSTOP, a rolling restart and a crash of the service."""

import signal
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from msgspec import Raw

from benchmarks.workers.fleet import Fleet, crash, wait_for
from benchmarks.workers.judge import failover_s, firings, missed, repeats
from paceline.jobs.membership import SLOTS
from paceline.jobs.submission import Submission
from paceline.operations.jobs import submit


class Findings(NamedTuple):
    jobs: int
    lost: int
    repeated: int
    """Runs beyond a job's first."""
    repeated_without_cause: int
    """Those that no run on a killed or frozen worker accounts for, at one per slot."""
    firings: int
    doubled_firings: int
    missed_firings: int
    failover_s: float
    """From the kill until the last of that worker's unfinished jobs started elsewhere."""
    alert_s: float
    alerts: list[str]
    """The states of the notices about the killed worker."""
    jobs_by_worker: list[int]


def fault_run(folder: Path, database_url: str, jobs: int, slots: int = SLOTS) -> Findings:
    with ExitStack() as cleanup:
        fleet = Fleet(folder, database_url, slots, cleanup)
        service = fleet.up()
        killed, frozen, spared = fleet.workers(3)
        submissions = [Submission("work", Raw(b"null"), f"job-{n}") for n in range(jobs)]
        # Some are kept back, so that work is in flight at the last fault on a machine of any speed.
        early = jobs * 3 // 4
        submit(fleet.backend, submissions[:early])
        wait_for(lambda: fleet.unfinished() < 0.9 * early, "the workers to get going")

        killed_at = fleet.catch_at_work(killed, signal.SIGKILL)
        fleet.catch_at_work(frozen, signal.SIGSTOP)
        wait_for(lambda: fleet.notices(killed.pid), "an alert")
        alert_s = time.time() - killed_at
        wait_for(lambda: fleet.notices(frozen.pid), "an alert")
        frozen.send_signal(signal.SIGCONT)
        wait_for(lambda: frozen.pid in fleet.live(), "the frozen worker to come back")

        fleet.workers(1)
        for old in (spared, frozen):
            fleet.workers(1)
            old.terminate()
            old.wait()
        wait_for(lambda: len(fleet.notices(killed.pid)) > 1, "the recovery notice")

        submit(fleet.backend, submissions[early:])
        backlog = fleet.unfinished()
        wait_for(lambda: fleet.unfinished() < backlog, "work to be under way")
        crash(service)
        restarted_at = time.time()
        fleet.up()
        wait_for(lambda: not fleet.unfinished(), "the jobs to finish")
        # A firing that was claimed as the service died waits for its lease, so let those catch up.
        wait_for(lambda: not missed(fleet.log(), restarted_at), "the schedule to catch up")
        log, victims = fleet.log(), {killed.pid, frozen.pid}
        return Findings(
            jobs,
            len({job.id for job in submissions} - {one.id for one in log if one.event == "end"}),
            *repeats(log, victims, slots),
            *firings(log, restarted_at),
            failover_s(log, killed.pid, killed_at),
            alert_s,
            fleet.notices(killed.pid),
            list(Counter(one.pid for one in log if one[:2] == ("end", "work")).values()),
        )
