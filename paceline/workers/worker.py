"""One member of a group: it registers, sends heartbeats, and runs jobs as it is woken."""

import atexit
import os
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Final, Self

from msgspec.structs import replace

from paceline.base.errors import ConfigError, Forbidden, NotFound, PacelineError, Unavailable
from paceline.base.forks import reset_in_child
from paceline.base.logs import EventLog
from paceline.base.timings import WORKER_HEARTBEAT_S
from paceline.config.file import FILE_NAME
from paceline.config.settings import Settings
from paceline.config.targets import Target
from paceline.engine.runner import Runner, new_runner_name
from paceline.jobs.claims import MAX_LANES
from paceline.jobs.membership import GRACE_S, MAX_SLOTS, SLOTS
from paceline.operations import workers
from paceline.workers.claim_client import ClaimClient
from paceline.workers.link import links
from paceline.workers.task_registry import Source, load_tasks
from paceline.workers.wake_ups import WakeUps

_GOODBYE_S: Final = 1.5
_RETRY_S: Final = 0.5
_DEFER_S: Final = 0.1
"""A busy worker waits up to this long before it pulls again, so an idle one is ahead of it."""

log = EventLog(__name__)


class Worker:
    """Runs a group's tasks on background threads, from `start` to `stop` or in a `with` block.

    Besides the runner's threads it has one each to send heartbeats, pull wake-ups, and watch over
    the runner. `_reporting` keeps a heartbeat from registering again after the goodbye.
    """

    def __init__(
        self,
        group: str,
        *tasks: Source,
        slots: int = SLOTS,
        folder: str | os.PathLike[str] | None = None,
        url: str | None = None,
        token: str | None = None,
    ) -> None:
        """`tasks` are modules, their names, or functions. `slots` is how many jobs run at once."""
        if not 1 <= slots <= MAX_SLOTS:
            raise ConfigError(f"slots needs to be from 1 to {MAX_SLOTS}; it is {slots}")
        found = Settings.from_env(folder=None if folder is None else Path(folder))
        settings = replace(found, service_url=url or found.service_url, token=token or found.token)
        targets, self._manifest = load_tasks(group, tasks, settings)
        self._set_up(settings, group, targets, slots)
        reset_in_child(self, lambda copy: copy._set_up(settings, group, targets, slots))

    def _set_up(
        self, settings: Settings, group: str, targets: Mapping[str, Target], slots: int
    ) -> None:
        """Makes this a new worker that has not started. Also runs in every forked child."""
        self.group, self.name, self.tasks = group, new_runner_name(), sorted(targets)
        self._service, self._quick_service = links(settings, group, self.name)
        self._claim_client = ClaimClient(
            self._service, self._quick_service, group, self.name, targets, self._on_refused
        )
        # It hands nothing back over Pub/Sub, since a message could not prove who sent it.
        self._runner = Runner(targets, self._claim_client, lambda _: None, slots, self.name)
        long_poll = partial(
            workers.wait_for_work, self._service, group, self.name, tuple(self.tasks)
        )
        self._wake_ups = WakeUps(settings, group, long_poll)
        self._registered = False
        self._reporting = threading.Lock()
        self._stopping = threading.Event()
        self._stopped = threading.Event()
        self._closed = threading.Event()
        self._failure: PacelineError | None = None

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self) -> Self:
        """Raises if the service refuses this worker. If it is only down, keeps trying."""
        if self._stopping.is_set():
            raise ConfigError("a worker that has stopped cannot start again; create another")
        lanes = []
        try:
            self._beat()
            lanes = self._wake_ups.check()
        except Unavailable:
            pass  # The loops say so.
        except BaseException:
            self.stop(wait_s=0)
            raise
        self._run_lanes(lanes)
        for step, until in (
            (self._beat, self._stopped),
            (self._listen, self._stopping),
            (self._watch_runner, self._stopped),
        ):
            threading.Thread(target=self._repeat, args=(step, until), daemon=True).start()
        atexit.register(self.stop)
        return self

    def stop(self, wait_s: float = GRACE_S) -> bool:
        """Waits for the running jobs, and hands back those left. Says whether all had finished."""
        atexit.unregister(self.stop)
        self._stopping.set()
        finished = self._runner.stop(wait_s)
        if not self._stopped.is_set():
            self._stopped.set()
            goodbye = threading.Thread(target=self._leave, daemon=True)
            goodbye.start()
            goodbye.join(_GOODBYE_S)
            self._service.close()
            self._quick_service.close()
            self._closed.set()
        return finished

    def wait(self) -> None:
        """Blocks until it has stopped. Raises Unavailable or Forbidden if it stopped itself."""
        self._closed.wait()
        if self._failure:
            raise self._failure

    def _watch_runner(self) -> float:
        if self._stopping.is_set():
            return _RETRY_S
        if self._failure:
            log.warning("worker.refused", group=self.group, error=str(self._failure))
            self.stop(wait_s=0)  # It cannot renew their leases, so its jobs will run elsewhere.
        elif self._runner.is_stuck:
            log.warning("worker.stuck", group=self.group, hung_tasks=self._runner.threads)
            self._failure = Unavailable(
                f"tasks that outran their timeout hold all {self._runner.threads} threads of this "
                "worker, so it can start nothing; restart it, and have long tasks watch "
                "current_job().stopped"
            )
            self.stop()
        return _RETRY_S

    def _on_refused(self, error: Forbidden) -> None:
        """Any thread may call it. `_watch_runner` then stops the worker."""
        if not self._stopping.is_set():
            self._failure = Forbidden(
                f"the service no longer accepts this worker's token, which may have been revoked "
                f"({error}); start it again with a valid one"
            )

    def _beat(self) -> float:
        with self._reporting:
            if self._stopped.is_set():
                return 0.0
            standing = self._report()
        self._claim_client.has_peers = standing.live_workers > 1
        self._wake_ups.follow(standing)
        if standing.due_lanes is None:
            return WORKER_HEARTBEAT_S
        # Even when full, or one lane's backlog would take every slot that comes free.
        self._run_lanes(standing.due_lanes)
        return WORKER_HEARTBEAT_S / 2

    def _report(self) -> workers.Standing:
        if self._registered:
            with suppress(NotFound):
                return workers.heartbeat(self._quick_service, self.group, self.name, self._is_full)
        standing = workers.register_worker(
            self._service, self.group, self.name, self._runner.slots.size, self._manifest
        )
        self._registered = True
        log.info("worker.registered", group=self.group, worker=self.name, tasks=len(self.tasks))
        if standing.lacking:
            advice = f"to run them here, put them in this folder's {FILE_NAME} or modules"
            log.warning("worker.lacks_targets", targets=standing.lacking, advice=advice)
        return standing

    def _leave(self) -> None:
        with self._reporting, suppress(PacelineError):
            # One that failed says no goodbye, so that it raises an alert unless it is replaced.
            if self._registered and not self._failure:
                workers.leave_group(self._service, self.group, self.name)

    def _listen(self) -> float:
        if self._is_full or not self._wake_ups.is_found:
            return _DEFER_S / 2
        lanes = self._wake_ups.pull(workers.LONGEST_WAIT_S)
        # The pull may have begun while there was still room.
        if lanes and (self._is_full or self._stopping.is_set()):
            self._claim_client.pass_on(lanes[:MAX_LANES])
        self._run_lanes(lanes)
        return _DEFER_S * min(1.0, (1 + self._runner.in_flight) / (1 + self._runner.slots.size))

    def _run_lanes(self, lanes: list[str]) -> None:
        if lanes and not self._stopping.is_set():
            self._claim_client.note_wake_ups(lanes)
            threading.Thread(target=self._runner.run_lanes, args=(lanes,), daemon=True).start()

    @property
    def _is_full(self) -> bool:
        return self._runner.free == 0

    def _repeat(self, step: Callable[[], float], until: threading.Event) -> None:
        """`step` returns the seconds until its next go. Each new failure is logged once."""
        wait_s, last_failure = 0.0, None
        while not until.wait(wait_s):
            try:
                wait_s, last_failure = step(), None
            except Forbidden as error:
                self._on_refused(error)
                return
            except Exception as error:
                expected = isinstance(error, PacelineError)
                failure = str(error) if expected else type(error).__name__
                if failure != last_failure and not until.is_set():
                    (log.warning if expected else log.bug)("worker.retrying", error=failure)
                wait_s, last_failure = _RETRY_S, failure
