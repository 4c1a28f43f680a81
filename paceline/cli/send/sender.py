"""`paceline send`: check the file, record it, watch it drain, and report."""

from contextlib import suppress
from dataclasses import replace as with_options
from typing import Final

from msgspec.structs import replace

from paceline.base import logs
from paceline.base.errors import InputError, Unavailable
from paceline.cli.send import questions
from paceline.cli.send.progress import Progress
from paceline.cli.send.report import Reporter
from paceline.config.settings import Settings
from paceline.files.options import STANDARD_STREAM
from paceline.files.read import open_records
from paceline.jobs.runs import Run, RunPlan
from paceline.jobs.spending import parse_budget
from paceline.operations import running, runs, spending
from paceline.operations.connect import connect
from paceline.sending import command
from paceline.sending.delivery import Delivery, Stop
from paceline.sending.destination import target_name, with_overrides
from paceline.sending.history import History, Overlap
from paceline.sending.options import Options
from paceline.sending.own_engine import OwnEngine
from paceline.sending.results import check_destination, read_picks
from paceline.sending.spool import Spool

_LAST_RECORDING_S: Final = 2.0


class Sender:
    """Sends a file, or resumes its run. `send` and `resume` return the exit code."""

    def __init__(self, options: Options) -> None:
        _check_options(options)
        self._options = options
        self._budget = None if options.budget is None else parse_budget(options.budget)
        logs.configure()
        logs.tasks.disabled = True  # The report lists the failures.
        self._settings = with_overrides(Settings.from_env(), options)
        self._backend = connect(self._settings)
        self._profile = runs.describe_target(self._backend, target_name(options))
        self._engine: OwnEngine | None = None
        if (local := self._backend.local) and self._delivers_itself():
            self._engine = OwnEngine(self._settings, options, local.db, self._profile.name)
            self._backend = replace(local, wake_dispatcher=self._engine.wake)
        self._report = Reporter(self._backend, options)

    def send(self) -> int:
        with Spool(self._backend, self._profile, self._options) as spool:
            self._fill(spool)
            if not spool.total:
                self._report.nothing_to_send(spool)
                return 1 if spool.unsent.invalid else 0
            related = runs.related_runs(
                self._backend, self._profile.name, command.source_of(self._options)
            )
            self._check_ids(spool, related)
            if self._options.dry_run:
                self._dry_run(spool, related)
                return 0
            self._settle_again(spool)
            if budgeted := self._budget_at_risk(spool, related):
                raise InputError(questions.lost_budget(budgeted))
            self._settle_overlaps(spool, related)
            plan, options = self._plan(spool), self._options
            run = runs.open_run(self._backend, plan, options.retrying, options.only_new)
            return self._deliver(run, spool)

    def resume(self, run: Run) -> int:
        if run.cancelled and not self._options.retrying:
            raise InputError(f"run {run.id} was cancelled; --retry-failed takes it up again")
        changed = run.shape_digest != self._profile.shape_digest
        if changed and (run.counts.succeeded or run.carried) and not self._options.only_new:
            raise InputError(
                f"{questions.CHANGED.format(run.target)}. Pass --only-new to send the rest as it "
                "now is, or send the file with --again"
            )
        partial = f"run {run.id} stopped before all its rows were recorded"
        if run.recorded == run.total:
            options = self._options
            if not (options.skip_invalid and (options.failed or options.results)):
                return self._resume_recorded(run)
            partial = f"the invalid rows of run {run.id} are only in its input"
        if self._options.file == STANDARD_STREAM:
            raise InputError(f"{partial}; pipe them to `paceline send` again")
        with Spool(self._backend, self._profile, self._options) as spool:
            self._fill(spool)
            if spool.content_digest != run.content_digest:
                raise InputError(f"{partial}, and its file has changed since; send the file")
            return self._deliver(run, spool)

    def _resume_recorded(self, run: Run) -> int:
        """Only the file has its numbers as they were typed, so it is read if it is unchanged."""
        options, has_numbers = self._options, run.tabular and self._profile.number_fields
        if not (has_numbers and (options.failed or options.results) and options.file.is_file()):
            return self._deliver(run, None)
        with Spool(self._backend, self._profile, options) as spool:
            unchanged = False
            with suppress(InputError):
                self._fill(spool)
                unchanged = spool.content_digest == run.content_digest
            return self._deliver(run, spool if unchanged else None)

    def _fill(self, spool: Spool) -> None:
        with open_records(
            self._options.file, self._options, spool.fields, bad_rows=True
        ) as records:
            spool.fill(records)
            if records.columns == ():  # Whatever was to write the table has probably failed.
                raise InputError("it has no records, and no header")
        self._report.checked(records.notes, spool)

    def _plan(self, spool: Spool) -> RunPlan:
        return RunPlan(
            target=self._profile.name,
            source=command.source_of(self._options),
            content_digest=spool.content_digest,
            shape_digest=self._profile.shape_digest,
            total=spool.total,
            again=self._options.again,
            partial=self._options.first is not None,
            columns=spool.columns,
            tabular=spool.tabular,
            command=command.remember(self._options),
        )

    def _history(self, spool: Spool) -> History:
        plan, options = self._plan(spool), self._options
        start = runs.find_start(self._backend, plan, options.retrying, options.only_new)
        return History(self._backend, spool, plan, start)

    def _check_ids(self, spool: Spool, related: list[Run]) -> None:
        """Raises InputError if rows would be mistaken for new ones, or for other rows."""
        options = self._options
        if not (options.again or self._profile.is_lookup):
            command.check_same_ids(options, related)
            if spool.to_fix:
                command.check_id_is_given(self._backend, options, related)
        if options.id_field and spool.has_keys and not (spool.to_fix or options.replace):
            self._history(spool).check_ids_are_own(related)

    def _dry_run(self, spool: Spool, related: list[Run]) -> None:
        questions_left = []
        if self._may_mean_again(spool):
            questions_left.append(questions.changed_request(self._profile.name))
        if (overlaps := self._overlaps(spool, related)) and not self._options.replace:
            questions_left.append(questions.lacking_rows(overlaps))
        if budgeted := self._budget_at_risk(spool, related):
            questions_left.append(questions.lost_budget(budgeted))
        split = self._history(spool).split(self._options.retrying)
        self._report.dry_run(spool, self._profile.name, split, questions_left)

    def _budget_at_risk(self, spool: Spool, related: list[Run]) -> Run | None:
        if self._options.budget is not None or not any(run.budget for run in related):
            return None
        return self._history(spool).budget_at_risk(related)

    def _may_mean_again(self, spool: Spool) -> bool:
        options = self._options
        return not (options.again or options.only_new) and self._history(spool).sent_otherwise()

    def _settle_again(self, spool: Spool) -> None:
        if self._may_mean_again(spool):
            again = questions.wants_all_again(self._options, self._profile.name)
            self._options = with_options(self._options, again=again)

    def _overlaps(self, spool: Spool, related: list[Run]) -> list[Overlap]:
        options = self._options
        # The rows that `--first` leaves out are not missing from the file.
        if options.add or (spool.skipped and not options.replace):
            return []
        return self._history(spool).overlaps(related, options.replace)

    def _settle_overlaps(self, spool: Spool, related: list[Run]) -> None:
        """Replacing cancels the whole of a run. The rows that this file has too go back in line."""
        overlaps, options = self._overlaps(spool, related), self._options
        if overlaps and (options.replace or questions.wants_to_replace(options, overlaps)):
            for overlap in overlaps:
                runs.cancel_run(self._backend, overlap.run.id, callbacks=False)
                self._report.replaced(overlap)

    def _deliver(self, run: Run, spool: Spool | None) -> int:
        options, report = self._options, self._report
        private = bool(self._engine) or options.overrides_target
        if self._budget:
            run = spending.set_budget(self._backend, run.id, *self._budget)
        elif kept := run.budget:  # Setting it again has its stopped jobs looked at afresh.
            limit = kept.limit if options.budget is None else None
            run = spending.set_budget(self._backend, run.id, limit, kept.unit)
        if confirmed := runs.confirm_held(self._backend, run.target):
            report.confirmed(confirmed)
            run = runs.get_run(self._backend, run.id)
        report.opened(run, spool)
        delivery = Delivery(self._backend, run, spool, private)
        try:
            stop = self._drive(delivery)
            if stop:
                delivery.withhold()
                delivery.record_rest()
            # Once a run has ended, the service may deliver its replays, if it has the settings.
            delivery.leave(share=not (stop or options.overrides_target))
        except KeyboardInterrupt:
            with suppress(Unavailable):
                delivery.withhold()
                delivery.record_rest(_LAST_RECORDING_S)
                delivery.leave()
                report.interrupted(delivery.run)
            raise
        if options.no_wait:
            settings = self._settings
            report.queued(delivery.run, spool, bool(settings.service_url or self._is_up()))
            return 1 if spool and spool.unsent.invalid else 0
        return report.ended(delivery.run, stop)

    def _drive(self, delivery: Delivery) -> Stop | None:
        options = self._options
        if options.retrying:
            self._report.retried(
                delivery.retry_failed(options.retry_uncertain, options.retry_out_of_order)
            )
        if options.no_wait:
            delivery.record_rest()
            delivery.restart_lanes()
            return None
        trial = delivery.start_trial(skip=options.keep_going)
        if delivery.has_ended():
            return None
        engine = self._engine
        is_served = None if engine or self._settings.service_url else self._is_up
        try:
            if engine:
                engine.start(delivery.run.id)
            with Progress(self._backend, self._report, is_served) as progress:
                return delivery.watch(trial, progress, engine.resting if engine else None)
        finally:
            if engine:
                engine.stop()

    def _delivers_itself(self) -> bool:
        """A running `up` delivers the run, unless options have changed its target."""
        options = self._options
        idle = options.no_wait or options.dry_run
        return not idle and (options.overrides_target or not self._is_up())

    def _is_up(self) -> bool:
        return running.find(self._settings.folder) is not None


def _check_options(options: Options) -> None:
    if options.again and options.only_new:
        raise InputError("--again and --only-new contradict each other; pass one")
    if options.replace and options.add:
        raise InputError("--replace and --add contradict each other; pass one")
    if options.duplicates and not options.id_field:
        raise InputError("--duplicates needs --id FIELD, to say which rows are the same one")
    if read_picks(options.picks) and not options.results:
        raise InputError("--pick needs --results FILE, to write its column to")
    if options.results:
        check_destination(options.results, options.file)
    if options.failed:
        check_destination(options.failed, options.file, "the failed rows")
        if options.results and options.results.resolve() == options.failed.resolve():
            raise InputError("--results and --failed name the same file; give each its own")
