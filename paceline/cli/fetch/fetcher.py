"""`paceline fetch`: open the fetch, watch its pages arrive, and write its records."""

import dataclasses
import time
from contextlib import suppress

from msgspec import Raw
from msgspec.structs import replace

from paceline.base import logs
from paceline.base.durations import format_duration
from paceline.base.errors import Unavailable
from paceline.cli.fetch.progress import FetchProgress
from paceline.cli.send.report import reply_of
from paceline.cli.words import echo, one_line, plural
from paceline.config.settings import Settings
from paceline.fetching.options import FetchOptions
from paceline.fetching.output import keep_earlier, write_records
from paceline.fetching.source import as_send, payload_of, with_option_names, with_source
from paceline.files.options import STANDARD_STREAM
from paceline.jobs.fetches import UNDELIVERED, Fetch
from paceline.jobs.records import Job
from paceline.jobs.runs import Run, Standstill
from paceline.jobs.state import State
from paceline.operations import fetches, running, runs
from paceline.operations.connect import connect
from paceline.sending.delivery import Delivery, Stop
from paceline.sending.destination import target_name
from paceline.sending.own_engine import OwnEngine
from paceline.sending.results import check_destination
from paceline.sending.trial import Trial
from paceline.store.fetches.dead_ends import has_moved, may_be_outdated


class Fetcher:
    def __init__(self, options: FetchOptions) -> None:
        check_destination(options.output, STANDARD_STREAM, "the records")
        logs.configure()
        logs.tasks.disabled = True
        self._options, self._payload = options, payload_of(options)
        self._started = time.monotonic()
        self._settings = settings = with_source(Settings.from_env(), options)
        self._backend = connect(settings)
        self._target = runs.describe_target(self._backend, target_name(as_send(options))).name
        self._engine: OwnEngine | None = None
        if (local := self._backend.local) and (settings.overrides or not self._is_up()):
            self._engine = OwnEngine(settings, as_send(options), local.db, self._target)
            self._backend = replace(local, wake_dispatcher=self._engine.wake)

    def fetch(self) -> int:
        """Returns the exit code."""
        backend, options, private = self._backend, self._options, bool(self._engine)
        request = self._target, Raw(self._payload), options.key or "", str(options.output)
        opened_at = time.time()
        opened = fetches.open_fetch(backend, *request, private, options.again, options.full)
        if opened.is_resumed and (done := fetches.get_fetch(backend, opened.root).pages):
            self._say(f"Resuming after {plural(done, 'page')}; --again starts over.")
        delivery = Delivery(backend, opened.run, None, private)
        try:
            stop = self._drive(delivery, opened.root)
        except KeyboardInterrupt:
            with suppress(Unavailable):
                delivery.withhold()
                delivery.leave()
            echo("Interrupted. Nothing is lost, and the same command resumes.", err=True)
            raise
        if stop:
            delivery.withhold()
        delivery.leave()
        fetch = fetches.get_fetch(backend, opened.root)
        if opened.is_resumed and (page := fetch.failed) and _is_left_over(page, opened_at):
            self._say(f"Starting over, since it cannot go on from job {page.id}: {reply_of(page)}")
            return Fetcher(dataclasses.replace(options, again=True)).fetch()
        if not fetch.is_complete:
            self._say_why(fetch, delivery.run, stop)
            return 1
        kept = keep_earlier(options.output) if fetch.since is not None else None
        write_records(backend, lambda: [opened.root], options.output)
        fetches.note_written(backend, opened.root)
        self._say_written(fetch, delivery.run)
        if kept:
            self._say(f"The records that the file had before are now in {kept}.")
        return 0

    def _drive(self, delivery: Delivery, root: int) -> Stop | None:
        is_served = None if self._engine or self._settings.service_url else self._is_up
        try:
            if self._engine:
                self._engine.start(delivery.run.id)
            with FetchProgress(self._backend, root, is_served) as progress:
                return delivery.watch(Trial(delivery.run.counts, over=True), progress)
        finally:
            if self._engine:
                self._engine.stop()

    def _say_written(self, fetch: Fetch, run: Run) -> None:
        output, took = self._options.output, format_duration(time.monotonic() - self._started)
        throttled = plural(run.counts.rejected_calls + run.callbacks.rejected_calls, "call")
        self._say(
            f"Wrote {plural(fetch.records, 'record')} from {plural(fetch.pages, 'page')}"
            f"{'' if output == STANDARD_STREAM else f' to {output}'}; "
            f"{throttled} throttled; took {took} (run {run.id})"
        )
        if fetch.since is not None:
            self._say(f"Those are the changes since the mark {one_line(str(fetch.since), 200)}.")
        if (mark := fetch.since if fetch.mark is None else fetch.mark) is not None:
            self._say(f"The next fetch starts from the mark {one_line(str(mark), 200)}.")

    def _say_why(self, fetch: Fetch, run: Run, stop: Stop | None) -> None:
        so_far = f"{plural(fetch.pages, 'page')} and {plural(fetch.records, 'record')}"
        if stop and stop.standstill:
            self._say(f"Stopped after {so_far}.")
            self._say_standstill(run, stop.standstill)
        elif stop:
            self._say(f"Stopped, since it waits behind run {', '.join(stop.blockers)}.")
        elif fetch.job.state is State.CANCELLED:
            self._say(f"The fetch was cancelled after {so_far}.")
        else:
            cause = with_option_names(one_line(fetch.job.cause or "it did not finish"))
            self._say(f"Stopped after {so_far}: {cause}")
        if failed := fetch.failed:
            self._say(f"  The reply to job {failed.id}: {reply_of(failed)}")
            if fetch.job.cause == UNDELIVERED:
                self._say(
                    "The same command sends those again, and fetches nothing new until they are "
                    f"delivered. To go on without them: paceline cancel --run {run.id} "
                    f"--target {failed.target} --state dead"
                )
            elif failed.target != run.target and failed.status == 404:
                self._say("If some records have no children, add --success-status 404.")
            elif failed.target == run.target and fetch.pages and failed.status in (400, 422):
                self._say("The API may cap its results, or its cursor may have expired.")
        self._say(f"No file was written. The same command {_next_time(failed)}.")

    def _say_standstill(self, run: Run, standstill: Standstill) -> None:
        for lane, hold in standstill.holds.items():
            self._say(f"{lane} is held: {one_line(hold.reason)}.")
            if job := runs.waiting_reply(self._backend, run.id, lane):
                self._say(f"  A call replied: {reply_of(job)}")
        if job := standstill.example:
            self._say(f"Job {job.id} kept being throttled: {reply_of(job)}")

    def _say(self, text: str) -> None:
        echo(text, err=self._options.output == STANDARD_STREAM)

    def _is_up(self) -> bool:
        return running.find(self._settings.folder) is not None


def _is_left_over(failed: Job, opened_at: float) -> bool:
    """Whether a failed page dates from an earlier command, and may be too old to work."""
    return failed.created_at < opened_at and may_be_outdated(failed)


def _next_time(failed: Job | None) -> str:
    if failed and has_moved(failed):
        return "starts over"
    if failed and may_be_outdated(failed):
        return "tries that page once more, and starts over if it fails again"
    return "resumes, and --again starts over"
