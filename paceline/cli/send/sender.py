"""`paceline send`: check the file, record it, watch it drain, and report."""

import sys
from contextlib import suppress
from dataclasses import replace as with_options
from typing import Final

import click
from msgspec.structs import replace

from paceline.cli.send.progress import Progress
from paceline.cli.send.report import Report
from paceline.config.settings import LOCAL_PROJECT, Settings
from paceline.errors import InputError, Unavailable
from paceline.files.options import STANDARD_STREAM
from paceline.files.read import open_records
from paceline.files.results import check_destination
from paceline.local import running
from paceline.local.stack import Stack
from paceline.operations import runs
from paceline.operations.connect import connect
from paceline.operations.site import Site
from paceline.sending import command
from paceline.sending.delivery import Delivery, Stop
from paceline.sending.destination import check_deliverable, target_name, with_overrides
from paceline.sending.options import Options
from paceline.sending.spool import Spool
from paceline.store.runs.ownership import Run, RunPlan

_LAST_RECORDING_S: Final = 2.0
_RECENT_RUNS: Final = 100
_CHANGED: Final = "the URL or body of {} has changed since some of these rows were sent"


class Sender:
    """With a `stack`, that delivers the jobs; otherwise the service does.

    `send` and `resume` return the exit code.
    """

    def __init__(self, options: Options, stack: Stack | None) -> None:
        self._options = options
        self._stack = stack
        self._settings = with_overrides(Settings.from_env(), options)
        self._backend = connect(self._settings)
        if isinstance(self._backend, Site) and (stack or options.overrides_target):
            wake = stack.wake_dispatcher if stack else _nothing
            self._backend = replace(self._backend, wake_dispatcher=wake)
        self._profile = runs.describe_target(self._backend, target_name(options))
        self._report = Report(self._backend, options)
        if stack:
            check_deliverable(self._settings.load_config(), self._profile.name)
        if options.results:
            check_destination(options.results, options.file)

    def send(self) -> int:
        with Spool(self._backend, self._profile, self._options) as spool:
            self._fill(spool)
            if self._options.dry_run:
                self._report.dry_run(spool, self._profile.name)
                return 0
            plan = RunPlan(
                target=self._profile.name,
                source=command.source_of(self._options),
                content_digest=spool.content_digest,
                shape_digest=self._profile.shape_digest,
                total=spool.total,
                again=self._means_again(spool),
                columns=spool.columns,
                tabular=spool.tabular,
                command=command.remember(self._options),
            )
            return self._deliver(runs.open_run(self._backend, plan, self._options.retrying), spool)

    def resume(self, run: Run) -> int:
        if run.cancelled and not self._options.retrying:
            raise InputError(f"run {run.id} was cancelled; --retry-failed takes it up again")
        changed = run.shape_digest != self._profile.shape_digest
        if changed and (run.counts.succeeded or run.carried) and not self._options.only_new:
            raise InputError(
                f"{_CHANGED.format(run.target)}. Pass --only-new to send the rest as it now is, "
                "or send the file with --again"
            )
        if run.recorded == run.total:
            return self._deliver(run, None)
        partial = f"run {run.id} stopped before all its rows were recorded"
        if self._options.file == STANDARD_STREAM:
            raise InputError(f"{partial}; pipe them to `paceline send` again")
        with Spool(self._backend, self._profile, self._options) as spool:
            self._fill(spool)
            if spool.content_digest != run.content_digest:
                raise InputError(f"{partial}, and its file has changed since; send the file")
            return self._deliver(run, spool)

    def _fill(self, spool: Spool) -> None:
        with open_records(self._options.file, self._options) as records:
            spool.fill(records)
            if not spool.total:
                header = ", only a header" if records.columns else ""
                raise InputError(f"it has no records{header}")
        self._report.checked(records.notes, spool)

    def _means_again(self, spool: Spool) -> bool:
        backend, options, target = self._backend, self._options, self._profile.name
        if options.again and options.only_new:
            raise InputError("--again and --only-new contradict each other; pass one")
        if not options.again:
            command.check_same_ids(options, runs.list_runs(backend, _RECENT_RUNS))
        if options.again or options.only_new:
            return options.again
        if not runs.has_changed(backend, target, spool.content_digest) or not any(
            runs.sent_otherwise(
                backend, target, [job.submission.id for job in rows], [job.digest for job in rows]
            )
            for rows in spool.batches()
        ):
            return False
        if options.file == STANDARD_STREAM or not (sys.stdin.isatty() and sys.stderr.isatty()):
            raise InputError(
                f"{_CHANGED.format(target)}. Pass --again to send every row as it now is, or "
                "--only-new to skip those"
            )
        question = f"Since {_CHANGED.format(target)}, send which rows?"
        answer = click.prompt(question, type=click.Choice(["all", "new"]), err=True)
        self._options = with_options(options, again=answer == "all")
        return self._options.again

    def _deliver(self, run: Run, spool: Spool | None) -> int:
        options, report = self._options, self._report
        private = bool(self._stack) or options.overrides_target
        report.opened(run)
        delivery = Delivery(self._backend, run, spool, private)
        try:
            stop = self._drive(delivery)
            if stop:
                self._halt(delivery)
                delivery.record_rest()
            # Once a run has ended, the service may deliver its replays, if it has the settings.
            delivery.leave(share=not (stop or options.overrides_target))
        except KeyboardInterrupt:
            with suppress(Unavailable):
                self._halt(delivery)
                delivery.record_rest(_LAST_RECORDING_S)
                delivery.leave()
                report.interrupted(delivery.run)
            raise
        if options.no_wait:
            settings = self._settings
            report.queued(delivery.run, spool, bool(settings.service_url or self._is_up()))
            return 0
        return report.ended(delivery.run, stop)

    def _drive(self, delivery: Delivery) -> Stop | None:
        options = self._options
        if options.retrying:
            self._report.retried(delivery.retry_failed(options.retry_uncertain))
        if options.no_wait:
            delivery.record_rest()
            return None
        trial = delivery.start_trial(skip=options.keep_going)
        if delivery.has_ended():
            return None
        if self._stack:
            project = self._settings.project or LOCAL_PROJECT
            self._stack.start(
                replace(self._settings, run=delivery.run.id, project=project).to_env()
            )
        is_served = self._is_up if not (self._stack or self._settings.service_url) else None
        with Progress(self._backend, self._report, is_served) as progress:
            return delivery.watch(trial, progress, self._stack.check if self._stack else _nothing)

    def _halt(self, delivery: Delivery) -> None:
        """Starts no more calls. Our own stack finishes those in flight."""
        if self._stack:
            self._stack.__exit__()
        delivery.withhold()

    def _is_up(self) -> bool:
        return running.find(self._settings.folder) is not None


def _nothing() -> None:
    pass
